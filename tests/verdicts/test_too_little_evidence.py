"""Equal outputs that prove too little are Inconclusive, never a Pass."""

from tests.support.records import analysed
from tests.support.specs import SERIALIZED, arm, experiment, fault, matrix
from tests.verdicts.table import Case, table

SEVEN_TOKENS = arm("a", fault("degenerate:distinct=7"))
EIGHT_TOKENS = arm("a", fault("degenerate:distinct=8"))

CASES = {
    "one arm reaching concurrency does not vouch for another": Case(
        experiment(arm("a"), arm("b", SERIALIZED)), "Inconclusive ConcurrencyNotReached", findings=[{"arm": "b"}]
    ),
    "seven distinct tokens are degenerate": Case(
        experiment(SEVEN_TOKENS, compare=["tokens", "text"]), "Inconclusive DegenerateOutput"
    ),
    "so they are where only text is compared": Case(
        experiment(SEVEN_TOKENS, compare=["text"]), "Inconclusive DegenerateOutput"
    ),
    "eight distinct tokens are enough": Case(experiment(EIGHT_TOKENS, workloads=[matrix(concurrency=(1,))]), "Pass"),
    "but not if every prompt gets them": Case(
        experiment(EIGHT_TOKENS), "Inconclusive DegenerateOutput", says="all 2 different prompts got the same output"
    ),
    "log-probs do not excuse one token for every prompt": Case(
        experiment(arm("a", fault("degenerate")), compare=["tokens", "logprobs"]), "Inconclusive DegenerateOutput"
    ),
    "references too short for eight tokens are not degenerate": Case(
        experiment(workloads=[matrix(outputs=(4,), concurrency=(1,))]), "Pass"
    ),
}


@table(CASES)
def test_too_little_evidence(case):
    case.check()


def test_only_waves_that_really_ran_in_a_batch_count_towards_confidence():
    result = analysed(experiment(arm("a", fault("serialize:stream=1")), workloads=[matrix(repeats=2)]))

    assert result.json["arms"][0]["loadedWaves"] == 4


def test_repeats_add_a_checked_and_a_timed_wave_each():
    cell = analysed(experiment(workloads=[matrix(repeats=3)])).cell()

    assert (cell["tokens"]["checks"], cell["text"]["checks"]) == (12, 24)
