"""gates.noWorse: an arm's mismatch rate under load against the baseline's."""

from collections.abc import Iterator

from parity_runner.analysis.evidence.series import Pair, Series
from parity_runner.analysis.stats import Waves, mean_share, missed_rise, rate_change
from parity_runner.base.wording import percent_bound
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import Reason

_TOO_LARGE_TO_PASS = 0.25


def _gated(series: Series) -> Iterator[tuple[Pair, Waves, Waves]]:
    """Only a workload with references can be batch-dependent."""
    for pair in series.pairs if series.spec.gates.no_worse else ():
        workload = pair.workload
        if pair.earlier == series.spec.arm_names[0] and workload.references:
            yield pair, series.loaded_waves(pair.earlier, workload.name), series.loaded_waves(pair.later, workload.name)


def findings_of_more_mismatches(series: Series) -> Iterator[Finding]:
    for pair, old, new in _gated(series):
        if (change := rate_change(old, new)) and change.low > 0:
            yield Finding(
                reason=Reason.MORE_MISMATCHES,
                arm=pair.later,
                workload=pair.workload.name,
                message=f"{_rates(pair, old, new)}: a rise of {change.low * 100:.1f} to {change.high * 100:.1f} "
                "points (95% interval)",
            )


def findings_of_open_rates(series: Series) -> Iterator[Finding]:
    """BatchDependent does not gate here, so a rate that could not be compared well must not pass."""
    for pair, old, new in _gated(series):
        if not series.ran_fully(pair.earlier, pair.later) or series.spec.arm(pair.later).expect != "Exact":
            continue
        if cells := new.keys() - old.keys():
            message = f"its mismatch rate in {min(cells)} was compared with nothing, since {pair.earlier} has none"
        elif (change := rate_change(old, new)) and change.low <= 0 and change.estimate > _TOO_LARGE_TO_PASS:
            message = f"{_rates(pair, old, new)}, and there were too few waves to tell that from chance; raise repeats"
        else:
            continue
        yield Finding(reason=Reason.MISSING_EVIDENCE, arm=pair.later, workload=pair.workload.name, message=message)


def no_worse_statements(series: Series) -> Iterator[str]:
    """What a Pass has shown."""
    for pair, old, new in _gated(series):
        if series.spec.arm(pair.later).expect == "Exact" and (missed := missed_rise(old, new)) is not None:
            bound = f"a rise of up to {percent_bound(missed)} points could have been missed (95% confidence)"
            if mean_share(old) == 1:
                bound = f"every output of {pair.earlier} differed, so no rise could have shown"
            yield f"{pair.later} was not shown to be worse in {pair.workload.name}: {_rates(pair, old, new)}; {bound}."


def _rates(pair: Pair, old: Waves, new: Waves) -> str:
    return f"{mean_share(new):.1%} of a wave's outputs differed, against {mean_share(old):.1%} with {pair.earlier}"
