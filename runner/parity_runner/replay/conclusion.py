"""Sums the waves up. "Not reproduced" is said only on evidence."""

from parity_runner.base.wording import counted
from parity_runner.formats.replay import Outcome, Replay, WaveResult
from parity_runner.replay.recorded import Recorded


def conclude(recorded: Recorded, waves: list[WaveResult], error: str | None, notes: list[str]) -> Replay:
    tries, reproduced = sum(each.tries for each in waves), sum(each.reproduced for each in waves)
    total, doubtful = counted(len(waves), "failing wave"), sum(bool(each.doubts) for each in waves)
    outcome: Outcome
    if reproduced:
        again, same = sum(bool(each.reproduced) for each in waves), sum(each.same_as_recorded for each in waves)
        outcome = "Reproduced"
        statement = f"{again} of {total} failed again, in {reproduced} of {tries} tries; {same} just as recorded."
    elif error:
        outcome, statement = "CouldNotRun", f"The replay ended after {tries} tries."
    elif doubtful:
        outcome, statement = "Inconclusive", f"Nothing reproduced, but {doubtful} of {total} had no fair try."
    elif recorded.not_replayable:
        failures = counted(len(recorded.not_replayable), "failure")
        outcome, statement = "Inconclusive", f"Nothing reproduced, but no wave can replay {failures} of the bundle."
    elif waves:
        outcome, statement = "NotReproduced", f"0 of {total} failed again, in 0 of {tries} tries."
    else:
        outcome = "NothingToReplay"
        statement = f"The bundle holds no failure{recorded.scope}. Its verdict is {recorded.summary.verdict}."
    return Replay(
        outcome=outcome,
        statement=statement,
        tries=tries,
        reproduced=reproduced,
        waves=waves,
        not_replayable=recorded.not_replayable,
        notes=[*recorded.notes, *notes],
        error=error,
    )
