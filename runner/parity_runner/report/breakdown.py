"""The table that a study publishes: each workload's totals by the factor that it varies, with the arms side by side."""

from collections.abc import Iterator, Sequence

from parity_runner.base.wording import listed, literal
from parity_runner.formats.header import StoredSpec
from parity_runner.formats.summary import CellResult, Summary
from parity_runner.report.arms import ArmEvidence, evidence_by_arm, share, total
from parity_runner.report.distance import with_interval
from parity_runner.report.ratios import ABOUT_INTERVALS, with_bounds
from parity_runner.report.tables import NOT_MEASURED, Table, Value

_MAX_GROUPS = 8
_MAX_REQUESTS = 32
_LONG_OUTPUT = 200
"""In tokens. A shorter output is too short to show that the time per token grows."""
_NOTE = (
    "Counts are over all starts of an arm. An output differs if it is not that of the same request run alone; a "
    f"request is sent unstreamed and streamed, and both count. Latency: {ABOUT_INTERVALS}"
)

_Figure = tuple[str, Value]
"""A row's label, and one arm's value in that row."""


def breakdown_table(spec: StoredSpec, summary: Summary) -> Table:
    arms = evidence_by_arm(spec, summary)
    rows: list[list[Value]] = []
    for workload in dict.fromkeys(cell.workload for cell in summary.cells):
        figures = [dict(_figures(arm, workload, summary)) for arm in arms]
        # The arm with the most rows sets their order.
        labels = max(figures, key=len) | {label: None for each in figures for label in each}
        rows += (
            [Value(workload), Value(label), *(each.get(label, Value(NOT_MEASURED)) for each in figures)]
            for label in labels
        )
    crashes = [(sum(each.outcome == "Crashed" for each in arm.blocks), len(arm.blocks)) for arm in arms]
    if any(crashed for crashed, _ in crashes):
        rows.append([Value("all"), Value("starts that crashed"), *(Value(f"{n} of {m}", n > 0) for n, m in crashes)])
    return Table("Results", _NOTE, ["workload", "", *(arm.name for arm in arms)], rows, 2)


def _figures(arm: ArmEvidence, workload: str, summary: Summary) -> Iterator[_Figure]:
    cells = [cell for cell in arm.cells if cell.workload == workload]
    yield from _differences(cells)
    yield from _where_outputs_differ(cells)
    for cell in cells:
        setting = "alone" if cell.concurrency == 1 else f"at concurrency {cell.concurrency}"
        for mark, score in (cell.scores or {}).items():
            yield f"{mark}, {setting}", Value(f"{score.passed:,} of {score.total:,}")
    if any(cell.errors for cell in summary.cells if cell.workload == workload):
        errors = sum(cell.errors for cell in cells)
        yield "failed requests", Value(f"{errors:,}", errors > 0)
    for each in arm.against(arm.baseline):
        if each.workload == workload and (text := share(each.references)):
            yield f"lone outputs unlike those of {arm.baseline}", Value(text, each.references.mismatches > 0)
    for each in summary.comparisons:
        if (each.arm, each.workload) == (arm.name, workload) and (distance := each.distance) and distance.kl:
            yield f"KL from {each.against}", Value(with_interval(distance.kl), distance.outcome == "TooFar")
            yield "top-1 disagreement", Value(with_interval(distance.top1_disagreement, "top1Disagreement"))
    yield from _speed(arm, workload, cells)


def _differences(cells: Sequence[CellResult]) -> Iterator[_Figure]:
    groups = _groups([cell for cell in cells if cell.outputs.checks])
    for label, own in [*groups.items(), *([("in all", cells)] if len(groups) > 1 else [])]:
        if not (count := total(cell.outputs for cell in own)).checks:
            continue
        kinds = {kind for cell in own for kind in cell.counts}
        what = "invalid replies" if kinds == {"validity"} else "outputs that differ"
        yield f"{what}, {label}".removesuffix(", "), Value(share(count) or "", count.mismatches > 0)
    if any(cell.logprobs for cell in cells):
        for kind, label in (("tokens", "in tokens"), ("text", "in text"), ("logprobs", "in log-probs")):
            count = total(cell.counts.get(kind) for cell in cells)
            if count.checks and (kind != "text" or not any(cell.tokens for cell in cells)):
                yield f"outputs that differ, {label}", Value(share(count) or "", count.mismatches > 0)


def _groups(cells: Sequence[CellResult]) -> dict[str, list[CellResult]]:
    """Keyed by row label: on or off the grid, a concurrency, or a cell's name. Too many groups are merged."""
    widths = sorted({cell.params["concurrency"] for cell in cells if "concurrency" in cell.params})
    groups: dict[str, list[CellResult]] = {}
    for cell in sorted(cells, key=lambda cell: cell.params.get("concurrency", 0)):
        if "onGrid" in cell.params:
            label = "split on the grid" if cell.params["onGrid"] else "split off the grid"
        elif (width := cell.params.get("concurrency")) is None:
            label = "" if len(cells) > _MAX_GROUPS or len(cells) == 1 else cell.id.removeprefix(f"{cell.workload}/")
        elif len(widths) > _MAX_GROUPS and width != widths[0]:
            label = f"concurrency {widths[1]} to {widths[-1]}"
        else:
            label = f"concurrency {width}"
        groups.setdefault(label, []).append(cell)
    return groups


def _where_outputs_differ(cells: Sequence[CellResult]) -> Iterator[_Figure]:
    starts: dict[tuple[int, int], bool] = {}
    for block in (block for cell in cells for block in cell.per_block if block.outputs.checks):
        key = block.index, block.attempt
        starts[key] = starts.get(key, False) or block.outputs.mismatches > 0
    if any(starts.values()):
        yield "starts with a difference", Value(f"{sum(starts.values())} of {len(starts)}", True)
    if firsts := [cell.first_divergence for cell in cells if cell.first_divergence]:
        first = min((each for each in firsts if each.unit == firsts[0].unit), key=lambda each: each.min)
        yield "earliest difference", Value(f"{first.unit} {first.min:,}")
    if landings := sorted({at for cell in cells for at in cell.landed_at or () if at is not None}):
        yield "intruder came at token", Value(" to ".join(dict.fromkeys(map(str, (landings[0], landings[-1])))))
    distinct: dict[str, int] = {}
    for cell in cells:
        for request, number in (cell.distinct_outputs or {}).items():
            name = literal(request.removeprefix(f"{cell.workload}/"))
            distinct[name] = max(number, distinct.get(name, 0))
    if any(isinstance(cell.params.get("prefixTokens"), list) for cell in cells):
        yield from ((f"distinct outputs, {name}", Value(str(n), n > 1)) for name, n in distinct.items())
    elif differing := [name for name, number in distinct.items() if number > 1]:
        yield "requests that differ", Value(listed(differing, limit=_MAX_REQUESTS))


def _speed(arm: ArmEvidence, workload: str, cells: Sequence[CellResult]) -> Iterator[_Figure]:
    timed = [cell for cell in cells if cell.output_tokens_per_second]
    if widest := max(timed, key=lambda cell: cell.concurrency, default=None):
        label = f"tokens/s in {widest.id.removeprefix(f'{workload}/')}"
        yield label, Value(f"{widest.output_tokens_per_second:,.0f}")
        if (paces := widest.seconds_per_token) and paces[0].p50 and paces[-1].last >= _LONG_OUTPUT:
            yield "time per token, last quarter over first", Value(f"{paces[-1].p50 / paces[0].p50:.2f}")
    for each in arm.timings:
        if each.workload == workload and each.latency_ratio:
            text = with_bounds(each.latency_ratio, each.shown_latency_bounds)
            yield f"latency over that of {each.against}", Value(text, any(r.outcome == "Slower" for r in each.timing))
