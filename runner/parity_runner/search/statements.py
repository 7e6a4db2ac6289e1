"""Phrases that the strategies' results share."""

from parity_runner.analysis.stats import missed_fault_rate
from parity_runner.base.wording import counted, percent_bound
from parity_runner.search.trials import Trials
from parity_runner.spec.search import Candidate, label


def failure(trials: Trials, bad: Candidate) -> str:
    reasons = ", ".join(trials.assessment(bad).reasons)
    tallies = [tally for each in trials.seen[bad] for tally in each.arm.cells.values()]
    failed, waves = sum(each.failed for each in tallies), sum(each.waves for each in tallies)
    return f"{reasons}, in {failed:,} of {counted(max(waves, failed), 'wave')}" if failed else reasons


def no_culprit(trials: Trials, candidate: Candidate) -> str:
    if candidate == trials.spec.baseline:
        return f"Nothing but {label(candidate)} could be tested; the rows say why."
    own = trials.seen[candidate]
    if candidate in trials.cleared and (once := [each.arm for each in own if each.arm.reasons]):
        return (
            f"No culprit: {label(candidate)} failed ({', '.join(once[0].reasons)}), and did not again. "
            "The fault may come with some starts only; raise the template's rounds."
        )
    return (
        f"No culprit: {passing(trials, candidate)}. Check that the template has the workload and the gates that failed."
    )


def passing(trials: Trials, candidate: Candidate) -> str:
    own = trials.seen[candidate]
    starts, waves = sum(each.arm.finished for each in own), sum(t.waves for e in own for t in e.arm.cells.values())
    missed = missed_fault_rate(waves)
    bound = f", which could have missed a fault in up to {percent_bound(missed)}% of waves" if missed else ""
    return f"{label(candidate)} passed in {counted(starts, 'start')}{bound}"
