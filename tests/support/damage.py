"""Records a sound run with the bytes of every reply, damages one field at a time, and judges the run again.

The damaged bytes go through the product's own decoding and analysis. No server is needed for that, so every field of
every kind of reply can be tried.
"""

import copy
import json
import math
import os
import random
from collections.abc import Iterator
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from functools import partial
from unittest import mock

from parity_runner import api
from parity_runner.analysis import analyse
from parity_runner.bundle.reader import read_attempts, read_header, read_plan
from parity_runner.bundle.store import Store
from parity_runner.client import driver
from parity_runner.client.replies import output_of
from parity_runner.client.sse import events
from parity_runner.formats.records import ExperimentEnd

_GONE = object()

# Fields whose damage may leave a Pass, by the reason. `*` stands for any text, and `#` for a place in a list.
EXEMPT = {
    "they name the reply or the server, or tell the time, and say nothing of the output": [
        *("id", "object", "created", "model", "system_fingerprint", "service_tier", "index", "id_slot", "timings*"),
        *("meta_info.id", "meta_info.weight_version*", "meta_info.dp_rank", "meta_info.*_ts", "meta_info.*latency"),
        *("meta_info.*_time", "meta_info.*throughput", "kv_transfer_params", "ec_transfer_params", "metrics"),
    ],
    "they repeat the request, or what another field says, which is checked": [
        *("usage.total_tokens", "prompt", "generation_settings*", "stop", "stopping_word", "has_new_line"),
        *("choices.#.stop_reason", "meta_info.finish_reason.length", "meta_info.*_length", "tokens_cached"),
        *("choices.#.logprobs.tokens*", "choices.#.logprobs.text_offset*", "meta_info.reasoning_tokens"),
        *("completion_probabilities.#.token", "completion_probabilities.#.bytes*"),
        *("meta_info.output_token_logprobs.#.1", "meta_info.output_token_logprobs.#.2"),
    ],
    "the runners-up explain a mismatch and never decide: engines order ties as they like": ["*top_logprobs*"],
    "they were not asked for": ["meta_info.input_token_logprobs*", "choices.#.prompt_logprobs", "*routed_experts"],
    "they say what was exercised": ["meta_info.num_retractions", "meta_info.cached_tokens_details*"],
}
# The reply may lack these. It must not get them wrong.
MAY_BE_ABSENT = [
    *("usage", "usage.prompt_tokens", "usage.completion_tokens", "usage.prompt_tokens_details*", "truncated"),
    *("choices.#.index", "choices.#.prompt_token_ids", "tokens_evaluated", "tokens_predicted"),
    *("meta_info.prompt_tokens", "meta_info.completion_tokens", "meta_info.cached_tokens"),
]
# In a stream, the last event that has one of these counts. The earlier ones serve the timing alone.
RUNNING_COUNTS = ["tokens_evaluated", "tokens_predicted", "meta_info", "meta_info.*_tokens"]
# Each is exempt where the spec's `compare` leaves it out. A timed stream has no log-probs, and may drop IDs if its
# text is compared.
EVIDENCE = {
    "tokens": ["tokens", "tokens.#", "output_ids*", "choices.#.token_ids*"],
    "text": ["content", "text", "choices.#.text"],
}


def _matches(field: str, patterns) -> bool:
    return any(fnmatchcase(field, pattern) for pattern in patterns)


@dataclass(frozen=True)
class Damage:
    setting: str
    """Alone or under load, whole or streamed."""
    field: str
    how: str
    verdict: str
    is_repeated: bool
    """Whether a later event has the field too."""
    is_cumulative: bool

    def is_exempt(self, compare) -> bool:
        absent = self.how in ("left out", "null", "emptied", "shortened")
        dropped = absent and "stream" in self.setting and _matches(self.field, EVIDENCE["tokens"])
        return (
            any(_matches(self.field, patterns) for patterns in EXEMPT.values())
            or (absent and _matches(self.field, MAY_BE_ABSENT))
            or (self.is_repeated and _matches(self.field, RUNNING_COUNTS))
            or (self.is_repeated and self.is_cumulative and absent)
            or (absent and "stream" in self.setting and compare == ["logprobs"] and self.field.startswith("choices"))
            or (dropped and "text" in compare)
            or any(_matches(self.field, patterns) for kind, patterns in EVIDENCE.items() if kind not in compare)
        )


def _fields(value, path=()) -> Iterator[tuple]:
    children = value.items() if isinstance(value, dict) else enumerate(value) if isinstance(value, list) else ()
    for key, child in children:
        yield (*path, key)
        yield from _fields(child, (*path, key))


def _name(path: tuple) -> str:
    """A place in a list is `#`, but that in a row such as SGLang's [log-prob, ID, text] is kept."""
    steps = zip((None, *path), path, strict=False)
    return ".".join("#" if isinstance(step, int) and not isinstance(last, int) else str(step) for last, step in steps)


def _damages(value, chance: random.Random) -> dict[str, object]:
    if isinstance(value, bool):
        wrong = {"flipped": not value}
    elif isinstance(value, int):
        wrong = {"raised": value + chance.randint(1, 9), "negative": -1 - value}
    elif isinstance(value, float):
        wrong = {"moved by a bit": math.nextafter(value, chance.choice((-1e9, 1e9))), "not a number": math.nan}
    elif isinstance(value, str):
        at = chance.randrange(len(value) + 1)
        wrong = {"changed": value[:at] + "§" + value[at:], "emptied": ""}
    elif isinstance(value, list):
        wrong = {"shortened": value[:-1], "lengthened": value + value[-1:], "reversed": value[::-1], "emptied": []}
    else:
        wrong = {}
    wrong["of another type"] = [[7]] if isinstance(value, str) else "seven"
    if value not in (None, "", []):
        wrong |= {"null": None, "left out": _GONE}
    return {how: each for how, each in wrong.items() if each != value or how == "not a number"}


def _at(document, path):
    return _at(document[path[0]], path[1:]) if path else document


class Recording:
    def __init__(self, spec_file, bundle) -> None:
        self._exchanges = {}

        def noting(exchange, *rest):
            output = output_of(exchange, *rest)
            self._exchanges[output.request, output.sent] = (exchange, *rest)
            return output

        with mock.patch.object(driver, "output_of", noting):
            self.summary = api.run(api.load(spec_file), str(bundle))
        store = Store(str(bundle))
        self._header = read_header(store)
        self._plan = read_plan(store, self._header)
        self._attempts = read_attempts(store, self._plan)
        self._records = [[*attempt.waves()] for attempt in self._attempts]

    def damaged(self, seed: str) -> Iterator[Damage]:
        """Every field, in every way, in a reply of each setting. The seed picks the reply and the place in it."""
        chance, settings = random.Random(seed), {}
        for block, records in enumerate(self._records):
            for number, record in enumerate(records):
                for slot, request in enumerate(record.requests):
                    if request.check == "reference" and record.number is not None:
                        setting = "under load" if record.wave.width > 1 else "alone"
                        setting += ", streamed" * record.streamed + ", as a reference" * (record.role == "before")
                        settings.setdefault(setting, []).append((block, number, slot))
        for setting, places in settings.items():
            yield from self._in_one_reply(setting, chance.choice(places), chance)

    def _in_one_reply(self, setting, place, chance) -> Iterator[Damage]:
        block, number, slot = place
        record = self._records[block][number]
        exchange, engine, *rest = self._exchanges[record.outputs[slot].request, record.outputs[slot].sent]
        trace, streamed = exchange.trace, exchange.call.streamed
        framed = [*events(trace.chunks, json_lines=True)] if streamed else [(0, b"".join(trace.chunks))]
        documents = [None if data == b"[DONE]" else json.loads(data) for _, data in framed]
        cumulative = streamed and engine.decode(framed[1][1], exchange.call).cumulative
        by_name = {}
        for event, document in enumerate(documents):
            for path in _fields(document):
                by_name.setdefault(_name(path), []).append((event, path))
        for field, paths in by_name.items():
            filled = [(event, path) for event, path in paths if _at(documents[event], path) not in (None, "", [])]
            event, path = chance.choice(filled or paths)
            for how, wrong in _damages(_at(documents[event], path), chance).items():
                parent = _at(damaged := copy.deepcopy(documents[event]), path[:-1])
                if wrong is _GONE:
                    del parent[path[-1]]
                else:
                    parent[path[-1]] = wrong
                parts = [json.dumps(damaged).encode() if at == event else data for at, (_, data) in enumerate(framed)]
                chunks = [b"data: %b\n\n" % part for part in parts] if streamed else parts
                again = replace(trace, chunks=chunks, arrivals=[trace.arrivals[chunk] for chunk, _ in framed])
                output = output_of(replace(exchange, trace=again), engine, *rest)
                yield Damage(setting, field, how, self._verdict_with(place, output), event < paths[-1][0], cumulative)

    def _verdict_with(self, place, output) -> str:
        block, number, slot = place
        records = [*self._records]
        records[block] = [*records[block]]
        outputs = [output if at == slot else each for at, each in enumerate(records[block][number].outputs)]
        if outputs == records[block][number].outputs:
            return self.summary.verdict
        records[block][number] = records[block][number].model_copy(update={"outputs": outputs})
        attempts = [replace(a, waves=partial(iter, own)) for a, own in zip(self._attempts, records, strict=True)]
        return analyse(self._header, self._plan, attempts, ExperimentEnd(sealed_at="")).summary.verdict


def assert_no_damage_passes(lab, document) -> None:
    """Set DAMAGE_SEED to try other replies and other places in them."""
    recording = Recording(lab.write(document), lab.bundle)
    assert recording.summary.verdict == "Pass", recording.summary.statement
    compare = document["spec"]["compare"]
    tried = [*recording.damaged(f"{os.environ.get('DAMAGE_SEED', 0)}/{compare}")]

    passed = {(d.field, d.how, d.setting) for d in tried if d.verdict == "Pass" and not d.is_exempt(compare)}
    assert not passed, "\n".join(map(", ".join, sorted(passed)))
    assert {each.setting for each in tried if each.verdict == "Fail"} == {
        *("alone", "alone, as a reference", "alone, streamed", "under load", "under load, streamed")
    }
