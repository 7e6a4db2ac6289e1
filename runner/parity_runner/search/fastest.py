"""Finds the fastest set of changes that passes the gates.

Single starts sift the sets, one round ranks the best few, and fresh blocks give the winner's figure. The best of many
owes part of its lead to luck, so no figure that chose it is reported for it.
"""

from collections.abc import Iterator
from itertools import combinations

from parity_runner.analysis.timing import NOTICEABLE
from parity_runner.base.wording import listed
from parity_runner.formats.search import ArmOutcome
from parity_runner.model.verdict import Reason
from parity_runner.search.trials import Conclusion, GaveUp, Trials
from parity_runner.spec.rounds import Rounds
from parity_runner.spec.search import Candidate, label

_KEPT_FOR_THE_END = 20
"""Starts, for one round of five arms, two long probes and two rounds of two arms."""
_FINALISTS = 4
_AS_FAST_ONCE = 0.15
_WITHIN_REACH = 0.5
"""A set whose one start was slower than the best by no more than this may have been unlucky."""


def fastest(trials: Trials) -> Conclusion:
    trials.standing = "No set has been confirmed."
    if trials.judge(()) not in ("Good", "Bad"):
        raise trials.without_a_baseline()
    if trials.state(()) == "Bad":
        _require_references(trials)
        trials.measure(())
    kept = min(_KEPT_FOR_THE_END, trials.spec.budget.starts // 2)
    for candidate in _to_try(trials, trials.starts_left - kept):
        if trials.starts_left <= kept:
            break
        trials.judge(candidate)
    while times := _passing(trials):
        trials.standing = (
            f"The fastest set so far is {label(min(times, key=times.__getitem__))}, which is not confirmed."
        )
        if conclusion := _confirmed(trials, _winner(trials, times)):
            return conclusion
        _require_references(trials)
    skipped = sum(trials.state(each) == "Skipped" for each in trials.seen)
    statement = f"None of the {len(trials.seen):,} sets that were tried passes the gates"
    fix = f", but {skipped:,} could not be tested; see their rows" if skipped else "; offer other changes"
    return Conclusion(f"{statement}{fix}.")


def _require_references(trials: Trials) -> None:
    if trials.spec.compares_references and Reason.NOT_REPEATABLE in trials.assessment(()).reasons:
        raise GaveUp(
            "The bare server is NotRepeatable, so no set can be shown to give its outputs. "
            "To find one that is repeatable, write gates.armsAgree: [] in the template."
        )


def _passing(trials: Trials, step: int | None = None) -> dict[Candidate, float]:
    """With their latencies, relative to one of them."""
    good = [each for each in trials.seen if trials.state(each) == "Good" and trials.times(each, step=step)]
    return {each: ratio for each in good if (ratio := trials.latency_ratio(each, good[0], step))}


def _to_try(trials: Trials, starts: int) -> Iterator[Candidate]:
    """Every set if the starts allow. Otherwise each change alone, and then what lies one change from the best."""
    names = trials.spec.names
    every = (each for size in range(1, len(names) + 1) for each in combinations(names, size))
    if (2 ** len(names) - 1) * (1 + trials.spec.needs_pairs) <= starts:
        yield from every
        return
    yield from [*((name,) for name in names), names]
    yield tuple(n for n in names if trials.state((n,)) == "Good" and (trials.latency_ratio((n,), ()) or 1) < 1)
    while True:
        times = _passing(trials)
        centre = _within(times, NOTICEABLE)[0] if times else names
        flips = (tuple(name for name in names if (name in centre) != (name == flipped)) for flipped in names)
        nearby = sorted(flips, key=len)
        untried = next((each for each in nearby if trials.state(each) == "Untested"), None)
        if untried is None and (times or (untried := next(every, None)) is None):
            return
        yield untried or ()


def _within(times: dict[Candidate, float], share: float) -> list[Candidate]:
    """Of sets that are as fast, the smallest comes first: a change that gains nothing is only a risk."""
    best = min(times.values())
    return sorted((each for each in times if times[each] <= best * (1 + share)), key=lambda c: (len(c), times[c]))


def _winner(trials: Trials, times: dict[Candidate, float]) -> Candidate:
    leaders = sorted(_within(times, _WITHIN_REACH), key=times.__getitem__)
    finalists = [*dict.fromkeys([*leaders[:2], *_within(times, _AS_FAST_ONCE), *leaders])][:_FINALISTS]
    arms = [*dict.fromkeys([(), *finalists])]
    has_run = any(each.step.purpose == "compare" and len(each.step.arms) > 2 for each in trials.steps)
    if len(arms) > 2 and not has_run and trials.starts_left >= 2 * len(arms) + 8:
        trials.run("compare", arms, 1, expect=_expect(trials, len(arms)))
        times = _passing(trials, len(trials.steps)) or times
    return _within(times, NOTICEABLE)[0]


def _expect(trials: Trials, arms: int) -> tuple[str, ...]:
    """A bare server that is bad still gives the references and the times to compare with."""
    return ("Observe", *["Exact"] * (arms - 1)) if trials.state(()) == "Bad" else ()


def _confirmed(trials: Trials, winner: Candidate) -> Conclusion | None:
    if not trials.holds_up(winner):
        return None
    if not winner:
        trials.run("confirm", [()], 1)
        statement = "Keep the bare server: it passes the gates, and no set of changes that does was faster."
        return Conclusion(statement, ()) if trials.state(()) == "Good" else None
    rounds: Rounds = "Auto" if trials.rounds == "Auto" else max(int(trials.rounds), min(2, trials.starts_left // 4))
    latency = (arm := trials.run("confirm", [(), winner], rounds, expect=_expect(trials, 2)).arms[1]).latency
    is_open = latency and latency.estimate < 1 - NOTICEABLE and latency.high >= 1 and trials.state(()) == "Good"
    if is_open and trials.state(winner) == "Good" and trials.starts_left >= 16:
        latency = (arm := trials.run("confirm", [(), winner], 4).arms[1]).latency
    if trials.state(winner) != "Good":
        return None
    changes, speed, is_faster = listed(winner, limit=16), _speed(arm), latency and latency.high < 1
    if trials.state(()) != "Good" or not (is_faster or trials.holds_up(())):
        reasons = ", ".join(trials.assessment(()).reasons)
        statement = f"Use {changes}: it was the fastest set that passes the gates, which the bare server does not"
        return Conclusion(f"{statement} ({reasons}).{f' It {speed}.' * bool(latency)}", winner)
    if is_faster:
        return Conclusion(f"Use {changes}: it was the fastest set that passes the gates. It {speed}.", winner)
    shown = f"The best, {label(winner)}, {speed}." if latency else ""
    return Conclusion(
        f"Keep the bare server: it passes the gates, and no set was shown to be faster. {shown}".strip(), ()
    )


def _speed(arm: ArmOutcome) -> str:
    if arm.latency is None:
        return ""
    interval = f" (95% interval {bounds[0]:.2f} to {bounds[1]:.2f})" if (bounds := arm.shown_latency_bounds) else ""
    return f"took {arm.latency.estimate:.2f} times as long as the bare server on fresh blocks{interval}"
