"""The raw records as CSV, a row per request. Only one attempt's references are held at a time."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping

from parity_runner.analysis.compare import compare_outputs
from parity_runner.analysis.evidence.attempt import attempt_evidence
from parity_runner.analysis.evidence.streams import stream_timing
from parity_runner.analysis.evidence.workload import WorkloadEvidence
from parity_runner.base.wording import literal
from parity_runner.bundle.reader import Attempt, read_attempts, read_header, read_mismatches
from parity_runner.bundle.store import Store
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import WaveRecord
from parity_runner.model.output import Output
from parity_runner.model.waves import Grader, Validator
from parity_runner.plan import ExperimentPlan, make_plan

COLUMNS = (
    *("block", "attempt", "round", "series", "arm", "outcome"),
    *("workload", "cell", "role", "wave", "repeat", "streamed", "slot", "request"),
    *("sent_s", "ended_s", "ttft_s", "tpot_s", "latency_s"),
    *("prompt_tokens", "output_tokens", "cached_tokens", "status", "finish_reason", "error"),
    *("mismatch", "reason", "differing", "first_token", "first_character", "first_byte", "margin", "kind"),
    *("input_sha256", "data_sha256", "text"),
)

# The full-width signs start a formula in some locales. A quote gets one too, so that removing it is always right.
_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|'")

_Row = dict[str, object]
_BetweenBlocks = Mapping[tuple[int, int, str, str], Mismatch]


def csv_lines(store: Store) -> Iterator[str]:
    header = read_header(store)
    plan, attempts = make_plan(header.experiment.spec, header.datasets), read_attempts(store)
    between = {
        (each.output.block, each.output.attempt, each.workload, each.request): each
        for each in read_mismatches(store)
        if each.wave is None
    }
    yield _line(COLUMNS)
    for attempt in attempts:
        for row in _rows(plan, attempt, between):
            yield _line(map(row.get, COLUMNS))


def _rows(plan: ExperimentPlan, attempt: Attempt, between: _BetweenBlocks) -> Iterator[_Row]:
    claim, studied = attempt.claim, attempt_evidence(plan, attempt, owed=(), known={})
    within = {(m.workload, m.wave, m.slot): m for seen in studied.workloads.values() for m in seen.accounts()}
    block = {"block": claim.index, "attempt": claim.attempt, "round": claim.round, "series": claim.series}
    for wave in attempt.waves():
        seen = studied.workloads.get(wave.workload)
        for slot, output in enumerate(wave.outputs):
            found = within.get((wave.workload, wave.number, slot))
            if seen and output == seen.references.get(output.request):
                found = between.get((claim.index, claim.attempt, wave.workload, output.request))
            yield {
                **block,
                "arm": claim.arm,
                "outcome": studied.outcome,
                "slot": slot,
                **_of_request(wave, output),
                **(_of_mismatch(found) if found else {"mismatch": seen and _differed(seen, wave, output)}),
            }


def _of_request(wave: WaveRecord, output: Output) -> _Row:
    timing = stream_timing(output)
    return {
        "workload": wave.workload,
        "cell": wave.cell,
        "role": wave.role,
        "wave": wave.number,
        "repeat": wave.repeat,
        "streamed": wave.streamed,
        "request": output.request,
        "sent_s": output.sent,
        "ended_s": output.ended,
        "ttft_s": timing and timing.ttft,
        "tpot_s": timing and timing.tpot,
        "latency_s": timing and timing.latency,
        "prompt_tokens": output.prompt_tokens,
        "output_tokens": output.token_count,
        "cached_tokens": output.cached_tokens,
        "status": output.status,
        "finish_reason": output.finish_reason,
        "error": output.error,
        "input_sha256": output.input_sha256,
        "data_sha256": output.data_sha256,
        "text": output.text,
    }


def _of_mismatch(found: Mismatch) -> _Row:
    return {
        "mismatch": True,
        "reason": found.reason,
        "differing": " ".join(found.differing),
        "first_token": found.token,
        "first_character": found.character,
        "first_byte": found.byte,
        "margin": found.margin,
        "kind": found.kind,
    }


def _differed(seen: WorkloadEvidence, record: WaveRecord, output: Output) -> bool | None:
    """For an output that has no account of a mismatch. None if it was held against nothing, which is not a match."""
    if output.error or record.number is None or not 0 <= record.number < len(seen.plan.waves):
        return None
    wave = seen.plan.waves[record.number]
    request = next((each for each in wave.requests if each.key == output.request), None)
    if request is None or wave.role in ("warmup", "setup"):
        return None
    if isinstance(request.check, Grader):
        alone = seen.marks_alone.get(output.request)
        return request.check.marks(output) != alone if alone and wave.width > 1 else None
    if isinstance(request.check, Validator):
        result = request.check.check(
            output, seen.references.get(request.follow_up.source) if request.follow_up else None
        )
    elif request.check == "reference" and (reference := seen.references.get(output.request, output)) != output:
        result = compare_outputs(reference, output, seen.plan.compare, streamed=wave.streamed, timed=wave.as_timed)
    else:
        return None
    return bool(result.differing) if result.compared else None


def _line(values: Iterable[object]) -> str:
    line = io.StringIO()
    csv.writer(line, lineterminator="\n").writerow(map(_field, values))
    return line.getvalue()


def _field(value: object) -> object:
    if isinstance(value, str):
        text = literal(value)
        return f"'{text}" if _FORMULA.match(text) else text
    if isinstance(value, bool):
        return int(value)
    return round(value, 9) if isinstance(value, float) else value
