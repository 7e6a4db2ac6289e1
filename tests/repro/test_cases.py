"""The parts of shrinking that need no server, and the script's own copy of the rules."""

import ast
import asyncio
import json
from dataclasses import asdict, replace

import pytest

from parity_runner.formats.shrink import Reduction
from parity_runner.measure.shrink import bodies
from parity_runner.measure.shrink.case import Case, CaseStep, Slot
from parity_runner.measure.shrink.history import History
from parity_runner.measure.shrink.search import Search
from parity_runner.measure.shrink.symptom import Symptom
from parity_runner.measure.shrink.tester import Reproduction
from parity_runner.model.output import CheckResult
from parity_runner.model.recurrence import tries_to_recur
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Timing, Wave
from parity_runner.plan import WorkloadPlan
from parity_runner.replay.failing import FailingWave
from parity_runner.replay.history import chosen_from
from parity_runner.report.repro.rendering import as_reply, render_script
from parity_runner.request_kinds.api import user
from parity_runner.request_kinds.completion import Completion
from tests.traffic import test_promises
from tests.traffic.replies import asking, reply

WIRE = {"path": "/v1/completions", "body": "{}", "contentType": "a/b", "streamed": False, "outputTokens": 2}
SIZE = {"requests": 2, "promptLength": 4, "outputTokens": 4}
OF_THE_FIRST_RELEASE = {
    "reason": "CacheDependent",
    "cell": None,
    "was": SIZE,
    "now": SIZE,
    "promptUnit": "token",
    "fills": [WIRE],
    "members": [{"request": "r", "together": WIRE, "alone": WIRE, "releaseAt": None}],
    "width": 1,
    "compare": ["text"],
    "salt": None,
    "sharesSalt": True,
    "resetsCache": False,
    "parting": {"member": 0, "differing": ["text"], "place": "token 0"}
    | dict.fromkeys(("margin", "expected", "actual", "expectedTokens", "actualTokens", "logprobs")),
    "reproduced": 5,
    "tries": 5,
}


@pytest.fixture(scope="module")
def script():
    source, names = render_script(Reduction.model_validate(OF_THE_FIRST_RELEASE), "vllm"), {"__name__": "repro"}
    exec(compile(ast.parse(source, feature_version=(3, 9)), "repro.py", "exec"), names)
    assert "parity_runner" not in source
    return names


def as_the_script_has_it(script, request, output, *, streamed=False):
    body = json.dumps(request.input.body | {"max_tokens": request.output_tokens})
    found = script["Reply"]({"path": f"/v1/{request.input.route}", "body": body, "streamed": streamed, "isApi": True})
    found.add(as_reply(output))
    return found


def test_a_reduction_of_the_first_release_becomes_steps(script):
    steps = [(each["cache"], each["members"][0].get("isWatched")) for each in script["CASE"]["steps"]]

    assert steps == [("Fill", None), ("Hit", True)]


def over_the_table_of(test):
    return pytest.mark.parametrize(*test.pytestmark[0].args)


@over_the_table_of(test_promises.test_a_reply_is_held_to_its_request)
def test_the_script_knows_the_rules_of_the_api(script, request_, output, words):
    if words == "NaN":
        found = script["embedding_flaws"]([[1, float("nan")]], 1, None)
    else:
        counted = output.model_copy(update={"prompt_tokens": 4, "token_count": 4}) if output.extra else output
        found = script["flaws"](as_the_script_has_it(script, request_, counted))

    assert any(found) == (words is not None)


@over_the_table_of(test_promises.test_a_relation_holds_or_says_how_it_does_not)
def test_the_script_knows_the_relations(script, relation, request_, output, sources, words):
    own, *others = (as_the_script_has_it(script, request_, each) for each in (output, *sources))

    assert any(script["broken_relation"](asdict(relation) | {"name": relation.name}, own, others)) == bool(words)


@over_the_table_of(test_promises.test_every_part_of_a_reply_is_compared_but_its_ids)
def test_the_script_compares_whole_replies(script, monkeypatch, reference, output, streamed, words):
    monkeypatch.setitem(script["CASE"], "compare", ["reply"])
    monkeypatch.setitem(script["CASE"], "differing", ["logprobs"])
    alone = as_the_script_has_it(script, asking(), reference)

    assert bool(script["divergence"](alone, as_the_script_has_it(script, asking(), output, streamed=streamed))) == bool(
        words
    )


def said(key, text, **body):
    return replace(asking(messages=[user(text)], **body), key=key)


def step(*requests, cache="Kept"):
    return CaseStep(Wave("checked", (), cache=cache), tuple(map(Slot, requests)))


def test_the_search_keeps_only_the_steps_timings_fields_and_words_that_a_fault_needs():
    def has_the_fault(case):
        earlier = [slot for each in case.steps[:-1] for slot in each.slots]
        is_cancelled = any(slot.request.timing.hangs_up and slot.prompt_length >= 3 for slot in earlier)
        return is_cancelled and any("b" in slot.payload.stops and slot.output_length > 4 for slot in case.last.slots)

    async def attempt(case):
        return Reproduction(case, 0, None, CheckResult((), ())) if has_the_fault(case) else None

    others = [said(f"other{at}", "some more words") for at in range(20)]
    cancelled = replace(said("cancelled", "one two three four five"), timing=Timing(0.5, hang_up_after=0.1))
    last = step(*others, said("victim", "six seven", stop=["a", "b", "c"], n=2))
    crash, search = Symptom(Reason.SERVER_CRASHED, "crash"), Search(attempt, 1000)
    whole = Case(crash, (step(*others), step(others[0], cancelled), step(others[1]), last))
    asyncio.run(search.run([Case(crash, (last,)), whole]))
    first, second = (slot.request for slot in search.kept[-1][0].slots)

    assert (first.timing, first.input.body) == (Timing(hang_up_after=0.1), {"messages": [user("one two three")]})
    assert (second.output_tokens, second.input.body) == (5, {"messages": [user("six")], "stop": ["b"]})


def test_a_later_turn_takes_the_place_of_a_first_that_is_dropped():
    timings = (Timing(), Timing(0.5), Timing(follows=True), Timing(follows=True))
    left = step(*(replace(said("r", "a"), timing=each) for each in timings)).without(1, 1)

    assert [slot.request.timing for slot in left.slots] == [Timing(), Timing(0.5), Timing(follows=True)]


@pytest.mark.parametrize("prompts", [("a b c d e f g h i", "a b c d e f g h j"), ((*range(12),), (*range(11), 0))])
def test_a_new_opening_keeps_lengths_and_what_prompts_share(prompts):
    one, other = (bodies.reopened(Completion(each), 1) for each in prompts)

    assert one.prompt[:-1] == other.prompt[:-1] != prompts[0][:-1]
    assert bodies.length_of(one.prompt) == bodies.length_of(prompts[0])


def test_cutting_leaves_images_and_roles_alone():
    image = {"type": "image_url", "image_url": {"url": "a b c"}}
    cut = bodies.cut_to(asking(messages=[user([image, {"type": "text", "text": "d e f"}])]).input, 1)

    assert cut.body == {"messages": [user([image, {"type": "text", "text": "d"}])]}


@pytest.mark.parametrize(
    ("other", "same"),
    [("HTTP 500: no room for 12 tokens: 'b'", True), ("HTTP 500: no template", False), ("timed out after 9 s", False)],
)
def test_an_error_is_the_same_whatever_its_numbers_and_quotations(other, same):
    symptom = Symptom.of_error(reply(status=500, error="HTTP 500: no room for 1 token: 'a'"))

    assert symptom.is_error(reply(status=500, error=other)) == same


@pytest.mark.parametrize(
    ("tokens", "logprobs", "is_damage"),
    [
        ([1, 9], [-0.1, -0.7], False),
        ([9, 9], [-0.1, -0.7], True),
        ([1, 2], [-0.1, -0.9], False),
        ([1, 2], [-3, -0.7], True),
    ],
    ids=["a near tie turns", "a confident token turns", "a log-prob moves a little", "a log-prob moves far"],
)
def test_damage_is_what_rounding_cannot_do(tokens, logprobs, is_damage):
    reference = reply(tokens=[1, 2], token_count=2, logprobs=[-0.1, -0.7], margins=[4, 0.1])
    output, differed = reply(tokens=tokens, token_count=2, logprobs=logprobs), CheckResult((), ("reply",))

    assert Symptom(Reason.CORRUPTED, "damaged").is_shown_by(differed, asking(), reference, output) == is_damage


def workload_of(*waves):
    return WorkloadPlan("w", ("reply",), (), (), waves, None)


def test_what_may_have_led_up_to_a_wave():
    own, relative, stranger = (said(f"r{at}", text) for at, text in enumerate(("a " * 9, "a " * 9 + "b", "c")))
    kept = [Wave("checked", (each,), cell="cache", cache="Kept") for each in (relative, stranger, own)]
    loads = [Wave("checked", (stranger,) * width, cell="load") for width in (40, 20, 20, 2, 2)]
    history = History(workload_of(*kept[:2], *loads, kept[2]))

    assert [[at for at, _ in each] for each in history.growing(7)] == [[], [0], [0, 2], [0, 2, 4, 5, 6]]
    assert history.likely(7, Reason.SERVER_CRASHED) == ((0, 1), (5, 1), (6, 1))
    assert history.likely(7, Reason.NOT_REPEATABLE) == ((0, 2), (2, 3))
    assert history.likely(6, Reason.BATCH_DEPENDENT) == ()


def test_of_thousands_of_failing_waves_a_few_of_each_reason_are_replayed():
    waves = [Wave("checked", (asking(),) * (2 + at % 5), cell="wide" if at == 4 else "any") for at in range(3000)]
    workload = workload_of(*waves)
    reasons = [Reason.REQUEST_ERRORS if at == 2999 else Reason.BATCH_DEPENDENT for at in range(3000)]
    every = [FailingWave("a", workload, at, None, 1, {reason: None}) for at, reason in enumerate(reasons)]

    assert [each.number for each in chosen_from(every)] == [0, 4, 5, 2999]


@pytest.mark.parametrize(
    ("one_in", "requests", "tokens", "tries"),
    [(2, 100, 10, 1), (50, 10, 10, 35), (300, 100, 10, 150), (10**6, 100, 10, 500), (300, 100, 10**6, 5)],
)
def test_a_rarer_fault_gets_more_tries_within_limits(one_in, requests, tokens, tries):
    assert tries_to_recur(one_in, requests, tokens) == tries
