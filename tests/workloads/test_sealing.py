"""No reply stops a seal. A sound run gets strange replies, and is sealed, verified and reported again."""

import copy
import io
import json
import os
import random
import shutil
from contextlib import redirect_stdout
from functools import cache, partial
from xml.etree import ElementTree

import pytest

from parity_runner import api
from parity_runner.base.errors import StoreUnavailable
from parity_runner.bundle.reader import read_header
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.records import Inputs
from parity_runner.report.answer import Report
from parity_runner.report.csv import csv_lines
from parity_runner.report.junit import render_junit
from parity_runner.report.markdown import render_markdown
from parity_runner.report.screen import print_answer
from parity_runner.request_kinds.chat import Chat
from parity_runner.request_kinds.scoring import Scoring
from parity_runner.sealing import seal as sealing
from parity_runner.workloads import time_limit
from tests.report.samples import details
from tests.support.lab import Lab
from tests.support.specs import arm, experiment, matrix
from tests.support.workloads import SUMS_CSV, small
from tests.workloads import wire
from tests.workloads.wire import replace_outputs

SCHEMA = {
    "type": "object",
    "properties": {
        "price": {"type": "number", "multipleOf": 0.01},
        "name": {"type": "string", "pattern": "^([a-z]+)+$"},
        "parts": {"type": "array", "items": {"$ref": "#"}, "uniqueItems": True},
    },
    "additionalProperties": False,
}
TRAP = "a" * 60 + "?"
JSON_TEXTS = [
    *(f'{{"price": {each}}}' for each in ("19.99", "1e999", "-1e-999", "NaN", "9" * 5000, "1e" + "9" * 30)),
    *('{"parts": [' * depth + "]}" * depth for depth in (30, 400, 5000)),
    *(f'{{"name": "{TRAP}"}}', '{"name": "\\ud800"}', '{"\\udc00\\u0000": 1}', '{"price": 1, "price": 2}'),
]
TEXTS = [*JSON_TEXTS, "", " ", "\0", "\x1b[2J", "\ufffe\u202e", "]]></a>```{{[/]", "!" * 9000, TRAP, "\U0010ffff", "=1"]
INTEGERS = [0, -1, 1, 2**31, 2**53, 2**63, 2**64, 10**308, 10**400, -(10**400)]
FLOATS = [0.0, -0.0, 5e-324, -5e-324, 1.7e308, -1.7e308, -9999.0, 1.0]
OTHERS = [None, True, [], {}, [[]], "\ud800", float("nan"), float("inf"), 10**400]


@pytest.fixture(scope="module")
def sound(tmp_path_factory):
    """Two arms, so that the comparisons between arms are reached too."""
    workloads = [
        matrix(outputs=(10,)),
        small("rescore", sequences=1),
        small("cache"),
        small("json", schema=json.dumps(SCHEMA)),
        small("sums", pattern=r"(?:\w+,? ?)+ is (\d+)\.", concurrency=[2]),
        small("audio"),
    ]
    document = experiment(
        arm("a"),
        arm("b"),
        engine="vllm",
        workloads=workloads,
        compare=["tokens", "text", "logprobs"],
        shrink=True,
    )
    with Lab(tmp_path_factory.mktemp("sound")) as lab:
        (lab.directory / "sums.csv").write_text(SUMS_CSV)
        lab.run(document).assert_verdict("Pass")
    return lab.bundle


@pytest.fixture
def unsealed(sound, tmp_path, monkeypatch):
    monkeypatch.setattr(time_limit, "_SECONDS", 0.2)
    monkeypatch.setattr(time_limit, "_SECONDS_AFTER_AN_OVERRUN", 0.02)
    bundle = shutil.copytree(sound, tmp_path / "bundle")
    (bundle / layout.MANIFEST).unlink()
    return bundle


def reply_for(output, payload, streamed, engine):
    """About what the engine would have sent for that output."""
    if isinstance(payload, Chat):
        calls = [wire.tool_call(each.arguments) for each in output.tool_calls or ()]
        said = {"reasoning": output.reasoning or "", "tool_calls": calls, "streamed": streamed}
        return wire.chat(output.text or "", finish=output.finish_reason, tokens=output.token_count, **said)
    tokens, logprobs = output.tokens or [], output.logprobs or []
    counts = {"prompt_tokens": len(payload.prompt), "completion_tokens": output.token_count}
    cached = {"cached_tokens": output.cached_tokens or 0}
    scored = list(zip(output.prompt_logprobs or (), payload.prompt, strict=False))
    if engine == "sglang":
        own = [[value, token, None] for value, token in zip(logprobs, tokens, strict=False)]
        info = {
            "finish_reason": {"type": "length"},
            "output_token_logprobs": own,
            "output_top_logprobs": [[each[:], [-9.0, 1, "b"]] for each in own],
            "input_token_logprobs": [[value, token, None] for value, token in scored],
        }
        return {"text": output.text, "output_ids": tokens, "meta_info": counts | cached | info}
    choice = {
        "text": output.text,
        "token_ids": tokens,
        "finish_reason": "length",
        "logprobs": {"token_logprobs": logprobs, "top_logprobs": [{"a": value, "b": -9.0} for value in logprobs]},
        "prompt_logprobs": [{str(token): {"logprob": value}} for value, token in scored],
    }
    return {"choices": [choice], "usage": counts | {"prompt_tokens_details": cached}, "timings": {"draft_n": 0}}


def make_strange(value, chance):
    """Changes one value, mostly for another of its type, since a wrong type never gets past the client."""
    step = chance.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if isinstance(inner := value[step], dict | list) and inner and chance.random() < 0.95:
        make_strange(inner, chance)
    else:
        alike = {str: TEXTS, int: INTEGERS, float: FLOATS}.get(type(inner), OTHERS)
        value[step] = copy.deepcopy(chance.choice(alike if chance.random() < 0.9 else OTHERS))


def with_field(value, names, new, inside=False):
    """With `new` for every value of its type under one of the names."""
    if isinstance(value, dict):
        return {key: with_field(each, names, new, inside or key in names) for key, each in value.items()}
    if isinstance(value, list):
        return [with_field(each, names, new, inside) for each in value]
    return new if inside and type(value) is type(new) else value


def resent(bundle, record, output, change, engine="vllm", status=200):
    """The output as the client reads it once `change` has been applied to its reply."""
    request = next(each for each in record.requests if each.key == output.request)
    payload, streamed = request.input.payload(prompts_of(bundle)), record.streamed or request.streamed
    if output.prompt_logprobs:
        payload = Scoring((1,) * len(output.prompt_logprobs))
    if payload.is_binary:
        reply = str(change({"text": output.data}).get("text")).encode(errors="surrogatepass")
    else:
        reply = change(reply_for(output, payload, streamed, engine))
    new = wire.read(request, payload, reply, engine=engine, streamed=streamed, status=status)
    times = {name: getattr(output, name) for name in ("sent", "ended", "event_times")}
    counts = new.event_tokens and output.event_tokens and [*output.event_tokens[:-1], *new.event_tokens]
    return new.model_copy(update=times | {"event_tokens": counts})


@cache
def prompts_of(bundle):
    return Inputs.model_validate_json((bundle / layout.inputs("a")).read_bytes()).prompts


def assert_sealed_and_shown(bundle):
    store = Store(str(bundle))
    summary = sealing.seal(store, None).summary

    checked = api.verify(bundle)
    assert (checked.problems, checked.confirmed) == ([], True)
    assert "could not be rendered" not in (bundle / layout.REPORT).read_text()
    assert "could not be rendered" not in (bundle / layout.NOT_SHRUNK).read_text()
    report = Report(read_header(store), summary, store.paths())
    with redirect_stdout(terminal := io.StringIO()):
        print_answer(report)
    ElementTree.fromstring(render_junit(summary).encode())
    for shown in (terminal.getvalue(), details(report, 80), render_markdown(report), "".join(csv_lines(store))):
        assert {0, 0x1B}.isdisjoint(shown.encode())
    json.loads((bundle / layout.SUMMARY).read_bytes(), parse_constant=pytest.fail)
    return summary


@pytest.mark.parametrize("seed", range(int(os.environ.get("FUZZ_EXAMPLES", "4"))))
@pytest.mark.thorough(but=["[0]"])
def test_strange_replies_get_a_sealed_verdict(unsealed, sound, seed):
    chance, share = random.Random(seed), (1, 0.5, 0.2, 0.1)[seed % 4]

    def change(reply):
        for _ in range(chance.choice([1, 1, 2, 8])):
            make_strange(reply, chance)
        return reply

    def strange(record, output):
        how = chance.choice(["vllm", "sglang", "openai"]), chance.choice([200] * 19 + [500])
        return resent(sound, record, output, change, *how) if chance.random() < share else output

    replace_outputs(unsealed, strange)

    assert assert_sealed_and_shown(unsealed).verdict != "Pass"
    assert api.compare([sound, unsealed]).bundles[1].verdict != "Pass"


FIELDS = {
    "token counts": (["completion_tokens"], [-(10**400), 10**400]),
    "other counts": (["prompt_tokens", "cached_tokens", "draft_n"], [-(10**400), 10**400]),
    "token IDs": (["token_ids"], [-1, 10**400]),
    "log-probs": (["logprobs", "prompt_logprobs"], [1.7e308, -1.7e308]),
    "texts": (["text", "content", "reasoning", "arguments", "name", "id"], ["\0\x1b[2J]]></a>\ufffe", TRAP]),
}


@pytest.mark.parametrize(("names", "values"), FIELDS.values(), ids=FIELDS)
@pytest.mark.thorough(but=["log-probs", "token counts"])
def test_a_field_that_is_extreme_in_every_reply_gets_a_sealed_verdict(unsealed, sound, names, values):
    """The references get one extreme and the load the other, so that sums and differences overflow too."""

    def extreme(record, output):
        return resent(sound, record, output, partial(with_field, names=names, new=values[bool(record.cell)]))

    replace_outputs(unsealed, extreme)

    assert assert_sealed_and_shown(unsealed).verdict != "Pass"


def test_the_made_up_replies_are_sound_until_they_are_changed(unsealed, sound):
    replace_outputs(unsealed, lambda record, output: resent(sound, record, output, lambda reply: reply))

    assert [each for each in assert_sealed_and_shown(unsealed).findings if each.gating] == []


@pytest.mark.parametrize(("texts", "reasons"), [(JSON_TEXTS[:2], []), (JSON_TEXTS, ["InvalidOutput"])])
def test_every_strange_json_reply_is_judged(unsealed, texts, reasons):
    left = texts[:]

    def change(record, output):
        is_json = record.cell and left and (output.text or "").startswith("{")
        return output.model_copy(update={"text": left.pop()}) if is_json else output

    replace_outputs(unsealed, change)

    assert (left, assert_sealed_and_shown(unsealed).reasons) == ([], reasons)


def failing_with(error):
    def render(*_):
        raise error

    return render


@pytest.mark.parametrize(("renderer", "file"), [("render_html", layout.REPORT), ("repro_files", layout.NOT_SHRUNK)])
def test_a_report_that_cannot_be_rendered_does_not_cost_the_verdict(unsealed, monkeypatch, renderer, file):
    monkeypatch.setattr(sealing, renderer, failing_with(OverflowError()))

    assert sealing.seal(Store(str(unsealed)), None).summary.verdict == "Pass"
    assert api.verify(unsealed).confirmed
    assert "could not be rendered (OverflowError)" in (unsealed / file).read_text()
    assert "Pass" in (unsealed / layout.REPORT).read_text()


def test_a_store_that_fails_in_rendering_leaves_the_bundle_to_be_sealed_later(unsealed, monkeypatch):
    monkeypatch.setattr(sealing, "repro_files", failing_with(StoreUnavailable("no answer")))

    with pytest.raises(StoreUnavailable):
        sealing.seal(Store(str(unsealed)), None)

    assert not (unsealed / layout.MANIFEST).exists()
