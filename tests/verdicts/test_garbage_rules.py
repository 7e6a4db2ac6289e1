"""Which references are garbage, which mismatches are damage, and their sound twins."""

import pytest

from parity_runner.analysis.evidence.damage import looks_damaged, why_damaged
from parity_runner.analysis.evidence.degeneracy import why_degenerate
from parity_runner.model.garbage import why_garbage_text
from parity_runner.model.output import Output
from parity_runner.plan import make_plan
from parity_runner.spec.experiment import ParityExperiment
from tests.support.specs import experiment, matrix


def output(tokens, logprobs=None, *, key="r", text=None):
    text = "".join(f" w{token}" for token in tokens) if text is None else text
    fields = {"tokens": tokens, "token_count": len(tokens), "text": text, "logprobs": logprobs}
    return Output(request=key, input_sha256=key, sent=0, ended=1, **fields)


def own(slot, count=24):
    return [*range(100 * slot + 1, 100 * slot + 1 + count)]


def moving(slot):
    return [-token / 997 for token in own(slot)]


REFERENCES = {
    "sound": (own, None, None),
    "one loop among four": (lambda slot: own(slot) if slot else [7] * 24, None, None),
    "a late loop": (lambda slot: own(slot, 12) + [7] * 12, None, None),
    "a weak model's loops": (lambda slot: [slot + 1] * 24, moving, None),
    "three tokens and then one for ever": (lambda slot: own(slot, 3) + [7] * 21, None, "the same output"),
    "the same, with a token for each prompt": (lambda slot: own(slot, 3) + [slot + 7] * 21, None, "4 of 4 references"),
    "two loops among four": (lambda slot: own(slot) if slot > 1 else [7 + slot] * 24, None, "2 of 4 references looped"),
    "a cycle of four for each prompt": (lambda slot: own(slot, 4) * 6, None, "4 of 4 references looped"),
    "only the first token is the prompt's": (lambda slot: own(slot, 1) + own(9, 23), None, "apart from a few tokens"),
    "one log-prob for each loop": (
        lambda slot: [slot + 1] * 24,
        lambda slot: [-slot - 0.5] * 24,
        "so do its log-probs",
    ),
    "one text whatever the prompt": (lambda slot: own(9), moving, "all 4 different prompts"),
}


def why(tokens, logprobs, **fields):
    compare = ["tokens", "text", *["logprobs"] * bool(logprobs)]
    document = experiment(workloads=[matrix(outputs=(24,), concurrency=(4,), **fields)], compare=compare)
    (workload,) = make_plan(ParityExperiment.model_validate(document).spec, {}).workloads
    keys = [request.key for request in workload.references]
    references = {key: output(tokens(slot), logprobs and logprobs(slot), key=key) for slot, key in enumerate(keys)}
    return why_degenerate(workload, references)


@pytest.mark.parametrize(("tokens", "logprobs", "said"), REFERENCES.values(), ids=REFERENCES)
def test_references(tokens, logprobs, said):
    cause = why(tokens, logprobs)

    assert said in cause if said else cause is None


def test_the_users_prompts_may_share_a_reply_whose_log_probs_depend_on_them():
    prompts = {"texts": [f"Think step by step about question {number}." for number in range(4)]}

    assert why(lambda slot: own(9), moving, prompts=prompts) is None
    assert "the same output" in why(lambda slot: own(9), None, prompts=prompts)


@pytest.mark.parametrize(
    ("text", "is_garbage"),
    [
        ("!!!!", True),
        ("Lima is!!!!!!!!", True),
        ("The city is " + "the " * 40, True),
        ("I am a model and I am. " * 20, True),
        ("\n" * 12, True),
        ("Lima is wonderful in spring!!!!!!!! You should go.", False),
        ("No, no, no, no, that is not it.", False),
        ("Yes!!!", False),
    ],
)
def test_texts(text, is_garbage):
    assert bool(why_garbage_text(text)) == is_garbage


MISMATCHES = {
    "a flip": (output(own(0, 5) + own(3, 19)), False, False),
    "a log-prob that rounding moved": (output(own(0), [value - 0.01 for value in moving(0)]), False, False),
    "a loop from the flip on": (output(own(0, 12) + [7] * 12), False, True),
    "nothing": (output([3], text=" "), False, True),
    "log-probs that are far off": (output(own(0), [-50.0] * 24), False, True),
    "NaN logits": (output(own(0, 12) + [0] * 12), True, True),
    "a neighbour's reply": (output(own(1)), True, False),
}


@pytest.mark.parametrize(("under_load", "is_damaged", "looks_so"), MISMATCHES.values(), ids=MISMATCHES)
def test_mismatches(under_load, is_damaged, looks_so):
    reference = output(own(0), moving(0))

    assert bool(why_damaged(under_load, reference, [reference, output(own(1))])) == is_damaged
    assert looks_damaged(under_load, reference) == looks_so
