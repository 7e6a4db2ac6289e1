"""Turns a bundle's raw records into its summary. It is a pure function, so `verify` can do it again."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from parity_runner.analysis.caveats import caveats_of
from parity_runner.analysis.distance.paths import ArmDistance, distances_of
from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.evidence.stages import series_of
from parity_runner.analysis.findings.device_use import with_use_of_cards
from parity_runner.analysis.findings.distance import distance_statements, gated
from parity_runner.analysis.findings.no_worse import no_worse_statements
from parity_runner.analysis.findings.rounding import rounding_statements
from parity_runner.analysis.findings.scores import failing_replies, pairings, score_clauses, score_tests
from parity_runner.analysis.forensics import best_examples, forensics_of
from parity_runner.analysis.gating import Judgement, Measured, judge
from parity_runner.analysis.mismatches import mismatches_of
from parity_runner.analysis.results import arm_result, block_result, cell_result, comparison, comparisons_without_a_pair
from parity_runner.analysis.timing import pair_timing
from parity_runner.base.wording import listed
from parity_runner.bundle.reader import Attempt
from parity_runner.formats.header import Header
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import ExperimentEnd, WaveRecord
from parity_runner.formats.summary import ArmResult, ScoreTest, Summary, Totals
from parity_runner.model.verdict import Verdict
from parity_runner.plan import ExperimentPlan


@dataclass(frozen=True)
class Analysis:
    summary: Summary
    mismatches: list[Mismatch]
    series: Series
    distances: list[ArmDistance]


def analyse(header: Header, plan: ExperimentPlan, attempts: Sequence[Attempt], ending: ExperimentEnd) -> Analysis:
    if ending.error:
        attempts = [_without_unsettled_errors(attempt) for attempt in attempts]
    spec = header.experiment.spec
    *earlier, last = (
        [attempt for attempt in attempts if attempt.claim.series == number]
        for number in sorted({ending.series, *(attempt.claim.series for attempt in attempts)})
    )
    series = series_of(spec, plan, last, [series_of(spec, plan, each) for each in earlier])
    skipped = [each for each in plan.workloads if each.name not in {due.name for due in series.plan.workloads}]
    cells = [
        cell_result(series, arm, workload.name, cell)
        for arm in spec.arm_names
        for workload in series.plan.workloads
        for cell in workload.cells
    ]
    tests = score_tests(paired := pairings(series))
    arms = [arm_result(series, arm, cells, tests) for arm in spec.arm_names]
    timings = [(pair, pair_timing(series, pair)) for pair in series.pairs]
    measured = [
        Measured(each, [*mismatches_of(each)], gated(each, distances_of(each, header.datasets)))
        for each in (*series.earlier, series)
    ]
    mismatches, distances = [mismatch for each in measured for mismatch in each.mismatches], measured[-1].distances
    judgement = judge(measured, cells, timings, ending.error)
    tolerated = [*distance_statements(series, distances), *rounding_statements(series, mismatches)]
    summary = Summary(
        name=header.experiment.metadata.name,
        verdict=judgement.verdict,
        reasons=judgement.reasons,
        statement=with_use_of_cards(_statement(series, judgement, arms, tolerated, tests), series),
        error=ending.error,
        totals=Totals(
            checks=sum(arm.checks for arm in arms),
            mismatches=sum(arm.mismatches for arm in arms),
            errors=sum(arm.errors for arm in arms),
        ),
        findings=judgement.findings,
        caveats=[
            *caveats_of(series, judgement.findings, cells),
            *(_why_skipped(each.name, each.only_if_effect, tests) for each in skipped),
            *dict.fromkeys(warning for dataset in header.datasets.values() for warning in dataset.warnings),
        ],
        skipped=[each.name for each in skipped],
        datasets={name: dataset.sha256 for name, dataset in header.datasets.items()},
        arms=arms,
        blocks=[block_result(attempt) for attempt in series.all_attempts()],
        cells=cells,
        comparisons=[
            *comparisons_without_a_pair(series, distances),
            *(comparison(series, pair, timing, cells, distances, tests) for pair, timing in timings),
        ],
        score_tests=tests,
        failing_replies=failing_replies(series, paired),
        forensics=list(forensics_of(mismatches)),
        mismatches=best_examples(mismatches),
    )
    return Analysis(summary, mismatches, series, distances)


def _without_unsettled_errors(attempt: Attempt) -> Attempt:
    """A dying node takes the server and the runner with it. After an early end this cannot lead to a Pass."""

    def waves() -> Iterator[WaveRecord]:
        for wave in attempt.waves():
            yield wave.model_copy(update={"errors_explained_by": "Interrupted"}) if wave.unsettled else wave

    return replace(attempt, waves=waves)


def _statement(
    series: Series,
    judgement: Judgement,
    arms: Sequence[ArmResult],
    tolerated: Sequence[str],
    tests: Sequence[ScoreTest],
) -> str:
    if judgement.verdict is Verdict.PASS:
        sentences = [arm.statement for arm in sorted(arms, key=lambda arm: not arm.gating)]
        for arm in arms:
            if clauses := "; ".join(score_clauses([each for each in tests if each.arm == arm.name and each.against])):
                sentences.append(f"{arm.name}: {clauses}.")
        if gate := series.spec.gates.max_slowdown:
            sentences.append(
                f"No gated arm was slower than {arms[0].name} by more than {gate.in_words} in any timed cell."
            )
        allowed = series.spec.gates.tolerances
        disclaimer = [f"This is not parity: {listed(allowed)} are allowed."] if allowed else []
        return " ".join([*disclaimer, *no_worse_statements(series), *tolerated, *sentences])
    first = next(f for f in judgement.findings if f.gating and f.reason is judgement.reasons[0])
    where = ", ".join(filter(None, [first.arm, first.cell or first.workload]))
    return f"{where}: {first.message}" if where else first.message


def _why_skipped(name: str, screen: str | None, tests: Sequence[ScoreTest]) -> str:
    why = f"{name} was skipped, since the arms were not shown to differ in references or mismatch rate in {screen}"
    if any(each.workload == screen and each.against and (each.lost or each.gained) for each in tests):
        return f"{why}; their scores did differ there, which does not start a second stage"
    return why
