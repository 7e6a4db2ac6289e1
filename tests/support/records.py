"""Makes up the records of a run and analyses them, so that a verdict rule can be tested without a process.

The records are those of a sound server, unless an arm's `args` plant a fault. The flags are the scripted server's (see
`tests/scripted/plants.py`), as far as they concern what a reply says. Whatever depends on the wire, an engine or the
order of arrival needs a real run, and is refused here.
"""

import random
import re
from collections.abc import Iterator
from functools import partial
from math import nextafter

from parity_runner.analysis import analyse
from parity_runner.bundle.reader import Attempt
from parity_runner.engines.config import EngineConfig
from parity_runner.formats.header import Header
from parity_runner.formats.records import AttemptClaim, AttemptEnd, ExperimentEnd, Provenance, WaveRecord
from parity_runner.model.datasets import Dataset
from parity_runner.model.output import Output
from parity_runner.model.verdict import exit_status
from parity_runner.plan import make_plan
from parity_runner.spec.experiment import ParityExperiment
from tests.scripted import model
from tests.scripted.plants import Plants, parser_of
from tests.support.cli import Result
from tests.support.specs import Json
from tests.support.workloads import SUMS

_NOW = "2030-01-01T00:00:00Z"
_PLANTS = (
    *("flip-token", "flip-id", "flip-text", "nudge-logprob", "degenerate", "short-output"),
    *("ignore-seed", "ignore-temperature", "wrong-answer", "never-stop"),
    *("http-error", "exit", "exit-at-start", "serialize", "sticky-cache", "slow", "group-tokens"),
)
_SETTINGS = ("start", "request", "batch", "late", "stream", "cached", "sampled", "sum", "at", "distinct", "size")


def analysed(document: Json) -> Result:
    """What `parity run --json` would give. Every dataset holds SUMS."""
    experiment = ParityExperiment.model_validate(document)
    rows = [{"prompt": question, "answer": answer} for question, answer in SUMS.items()]
    sums = Dataset(source="sums.csv", sha256="0" * 64, rows=rows)
    datasets = {each.name: sums for each in experiment.spec.workloads if each.source}
    plan = make_plan(experiment.spec, datasets)
    assert not plan.workloads_of(1), "only a real run decides on a second stage"

    attempts, error = [], None
    for block in plan.blocks:
        attempts.append(attempt := _attempt(experiment.spec, plan, block))
        if attempt.end.outcome == "CouldNotRun":
            error = f"block {block.index} ({block.arm}): {attempt.end.message}"
            break
    header = Header(
        generator="tests", created_at=_NOW, plan_sha256="", experiment=experiment.plain(), datasets=datasets
    )
    summary = analyse(header, plan, attempts, ExperimentEnd(error=error, sealed_at=_NOW)).summary
    return Result(exit_status(summary.verdict, ended_early=error is not None), summary.model_dump_json(), "")


def _attempt(spec, plan, block) -> Attempt:
    settings = spec.server_for(block.arm)
    (arm,) = (each for each in spec.arms if each.name == block.arm)
    server = _Server(arm.args, start=block.index + 1)
    records = [] if server.plants.find("exit-at-start") else list(server.records(plan.workloads))
    outcome = "CouldNotRun" if not records else records[-1].errors_explained_by or "Complete"
    message = "" if outcome == "Complete" else "the server exited with status 1"
    # As on a machine with no accelerator, only its CPU can be identified.
    devices = [{"id": "cpu"}] if spec.accelerator.type == "cpu" else []
    provenance = Provenance(
        command=settings.argv,
        env={},
        file_hashes={},
        node="node",
        devices=devices,
        engine=settings.engine,
        client="",
        engine_config=EngineConfig(cache_block=server.cache_block),
    )
    return Attempt(
        claim=AttemptClaim(index=block.index, round=block.round, arm=block.arm, attempt=0, started_at=_NOW),
        provenance=provenance,
        end=AttemptEnd(outcome=outcome, message=message, waves=len(records), ended_at=_NOW),
        waves=partial(iter, records),
        reruns=partial(iter, ()),
        directory="",
    )


class _Server:
    """One start of a server."""

    def __init__(self, flags: tuple[str, ...], start: int) -> None:
        numbers, plants = {"--slots": 256, "--step-ms": 4, "--cache-block": 4}, []
        for name, _, value in (flag.partition("=") for flag in flags):
            if name in ("--fault", "--quirk"):
                assert set(re.findall(r"(\w+)=", value)) <= set(_SETTINGS), f"{value} needs a real run"
                plants.append(parser_of(_PLANTS)(value))
            elif name != "--label":
                assert name in numbers, f"{name} needs a real run"
                numbers[name] = int(value)
        self.plants = Plants(plants, start)
        self._slots, self._step_ms, self.cache_block = numbers.values()
        self._chance = random.Random(start)
        self._requests = self._late = 0

    def records(self, workloads) -> Iterator[WaveRecord]:
        for workload in workloads:
            for number, wave in enumerate(workload.waves):
                hit = wave.cache == "Hit" and workload.waves[number - 1].requests[0].input.tokens >= self.cache_block
                facts = {"stream": int(wave.streamed), "late": self._late, "cached": int(hit)}
                batch = 1 if self.plants.find("serialize", facts) else min(wave.width, self._slots)
                outputs = [
                    self._output(request, facts | {"batch": batch}, turn=slot // batch)
                    for slot, request in enumerate(wave.requests)
                ]
                self._late |= wave.streamed and batch > 1
                crashed = any(output.error and not output.status for output in outputs)
                yield WaveRecord.of(
                    workload,
                    wave,
                    number,
                    running=[batch] * 5 if wave.width > 1 and not wave.streamed else [],
                    errors_explained_by="Crashed" if crashed else None,
                    outputs=outputs,
                )
                if crashed:
                    return

    def _output(self, request, facts: Json, turn: int) -> Output:
        """It is decoded after `turn` earlier batches of its wave."""
        self._requests += 1
        facts = facts | {"request": self._requests, "sampled": int(bool(request.sampling.temperature))}
        answer = next((int(answer) for question, answer in SUMS.items() if question in repr(request.input)), None)
        planted = partial(self.plants.find, facts=facts | {"sum": answer})
        sent = {"request": request.key, "input_sha256": request.key, "sent": 0}
        if planted("exit"):
            return Output(**sent, ended=0.1, error="the connection was closed")
        if planted("http-error"):
            return Output(**sent, ended=0.1, status=500, error="the planted error")

        if answer is None:
            reply = self._completion(request, planted)
        else:
            text = f"The answer is {answer + bool(planted('wrong-answer'))}."
            reply = {"text": text, "token_count": 8, "finish_reason": "length" if planted("never-stop") else "stop"}
        count = reply["token_count"]
        step_ms = slow.get("size") if (slow := planted("slow")) else self._step_ms
        step = step_ms / 1000 * self._chance.uniform(0.99, 1.01)
        if facts["stream"]:
            size = grouping.get("size", 3) if (grouping := planted("group-tokens")) else 1
            counts = [*range(size, count, size), count]
            times = [step * (turn * count + each) for each in counts]
            reply |= {"event_times": times, "event_tokens": counts, "first_event_tokens": counts[0], "logprobs": None}
        cached = 4 if facts["cached"] or planted("sticky-cache") else 0
        return Output(**sent, **reply, ended=step * (turn + 1) * count, status=200, cached_tokens=cached)

    def _completion(self, request, planted) -> Json:
        context, seed = model.Context(model.tokenize(repr(request.input))), None
        if request.sampling.temperature and not planted("ignore-temperature"):
            seed = self._chance.getrandbits(32) if planted("ignore-seed") else 0
        tokens, text, logprobs = [], "", []
        for index in range(request.output_tokens):
            strikes = partial(planted, index=index)
            if strikes("short-output"):
                break
            cycle = planted("degenerate")
            token = model.word(index % cycle.get("distinct", 1)) if cycle else context.next_token(seed)
            token = model.other_than(token) if strikes("flip-token") else token
            piece = model.detokenize([token])
            tokens.append(model.other_than(token) if strikes("flip-id") else token)
            text += piece.upper() if strikes("flip-text") else piece
            logprobs.append(nextafter(context.logprob(), 0) if strikes("nudge-logprob") else context.logprob())
            context.append(token)
        reply = {"tokens": tokens, "text": text, "logprobs": logprobs}
        return reply | {"token_count": len(tokens), "finish_reason": "length"}
