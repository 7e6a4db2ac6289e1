"""Every part of a reply is checked, in every kind of request, and nothing is built from one that fails."""

from dataclasses import replace
from functools import cache

import pytest

from parity_runner.analysis.checker import Checker
from parity_runner.evidence_kinds import EVIDENCE_KINDS
from parity_runner.formats.records import WaveRecord
from parity_runner.model.datasets import Dataset
from parity_runner.model.output import Output
from parity_runner.plan import make_plan
from parity_runner.spec.experiment import Spec
from tests.support.workloads import EVERY_VARIETY, SUMS, small, trial
from tests.workloads import wire
from tests.workloads.wire import chat, tool_call

HOLIDAY = '{"city": "Lima", "season": "winter", "coastal": true}'
PROSE = "Try Lima in winter!"
CALL = tool_call(HOLIDAY)
SOUND = {
    **{kind: {"content": HOLIDAY} for kind in ("json", "streamedJson")},
    "reasoning": {"content": HOLIDAY, "reasoning": "Somewhere warm.", "reasoning_content": "Somewhere warm."},
    **{kind: {"content": PROSE} for kind in ("plain", "streamedPlain", "result", "item")},
    "toolCall": {"tool_calls": [CALL], "finish": "tool_calls"},
}


@cache
def requests():
    rows = [{"prompt": question, "answer": answer} for question, answer in SUMS.items()]
    spec = Spec.model_validate(trial([small("json"), small("sums"), small("rescore"), small("audio")])["spec"])
    plan = make_plan(spec, {"sums": Dataset(source="", sha256="", rows=rows)})
    keys = {kind: f"json/{kind}/{number}" for number, kind in enumerate(EVERY_VARIETY)}
    keys |= {"result": "json/toolCall/5/result", "item": "sums/item1"}
    keys |= {"scored": "rescore/in16/0/scored", "audio": "audio/body0"}
    planned = {each.key: each for workload in plan.workloads for wave in workload.waves for each in wave.requests}
    return {kind: planned[key] for kind, key in keys.items()}


def output_for(kind, **changes):
    request = requests()[kind]
    reply = chat(**SOUND[kind] | changes, streamed=request.streamed)
    return wire.read(request, request.input, reply, streamed=request.streamed)


def problem_of(kind, **changes):
    output = output_for(kind, **changes)
    assert output.error is None
    record = WaveRecord(workload="w", role="checked", number=0, requests=(requests()[kind],), outputs=[output])
    (checked,) = Checker().check(record)
    assert bool(checked.result.differing) == bool(checked.result.problem)
    return checked.result.problem


IN_ANY_REPLY = {
    "garbage as text": ({"content": "!" * 20}, ("garbage", "not JSON")),
    "text that turns to garbage": ({"content": "Try Li" + "!" * 20}, ("garbage", "not JSON")),
    "a loop": ({"content": "the " * 20}, ("garbage", "not JSON")),
    "garbage as reasoning": ({"reasoning": "!" * 20, "reasoning_content": None}, ("reasoning is garbage",)),
    "garbage in a second reasoning": ({"reasoning": "!" * 20, "reasoning_content": "Hm."}, ("two different",)),
    "a broken call of a tool that was not offered": ({"tool_calls": [tool_call('{"a', "x")]}, ("not offered: 'x'",)),
    "a call with no name": ({"tool_calls": [tool_call(HOLIDAY, None)]}, ("not offered",)),
    "a call in the old form": ({"function_call": {"name": "x", "arguments": "{"}}, ("not offered",)),
    "a finish for a call that is not there": ({"finish": "tool_calls", "tool_calls": None}, ("called no tool",)),
    "a second choice": ({"others": [{"index": 1, "message": {"content": "Hi"}}]}, ("second choice: 'Hi'",)),
    "the choice of another index": ({"index": 1}, ("second choice",)),
    "another role": ({"role": "user"}, ("another role",)),
    "a refusal": ({"refusal": "No."}, ("refusal",)),
    "no tokens": ({"tokens": 0}, ("counts 0 tokens",)),
}


@pytest.mark.parametrize("kind", SOUND)
@pytest.mark.parametrize(("changes", "phrases"), IN_ANY_REPLY.values(), ids=IN_ANY_REPLY)
def test_a_flaw_is_found_in_every_kind_of_request(kind, changes, phrases):
    assert problem_of(kind) is None

    problem = problem_of(kind, **changes)

    assert any(phrase in problem for phrase in phrases), problem


BROKEN_CALLS = {
    "cut short": ({"tool_calls": [tool_call('{"city": "Li')], "finish": "length", "tokens": 256}, "with 'length'"),
    "not JSON": ({"tool_calls": [tool_call('{"city": "Li')]}, "not JSON"),
    "no arguments": ({"tool_calls": [tool_call(None)]}, "not JSON"),
    "against the schema": ({"tool_calls": [tool_call("{}")]}, "breaks the schema"),
    "no ID": ({"tool_calls": [tool_call(HOLIDAY, id=None)]}, "no ID"),
    "an ID with a NUL": ({"tool_calls": [tool_call(HOLIDAY, id="a\0")]}, "no ID"),
    "one ID twice": ({"tool_calls": [CALL, CALL]}, "no ID"),
    "another type": ({"tool_calls": [tool_call(HOLIDAY, type="custom")]}, "not of a function"),
    "a broken second call": ({"tool_calls": [CALL, tool_call("{", id="call-2")]}, "not JSON"),
    "hidden behind its index": ({"tool_calls": [tool_call("", "x", index=0), CALL | {"index": 0}]}, "not offered"),
}


@pytest.mark.parametrize(("changes", "phrase"), BROKEN_CALLS.values(), ids=BROKEN_CALLS)
def test_a_broken_tool_call_is_invalid_and_is_not_sent_back(changes, phrase):
    result = requests()["result"]

    assert phrase in problem_of("toolCall", **changes)
    assert phrase in problem_of("result", **changes)
    assert result.follow_up.build(result.input, output_for("toolCall", **changes)) is None
    assert result.follow_up.build(result.input, output_for("toolCall")) is not None


@pytest.mark.parametrize(
    ("kind", "changes", "phrase"),
    [
        ("plain", {"finish": "length", "tokens": 3}, "after 3 of 256 tokens"),
        ("plain", {"content": "\n \n"}, "is empty"),
        ("plain", {"content": "", "reasoning": "Hm."}, "no answer"),
        ("plain", {"tool_calls": [CALL], "finish": "tool_calls"}, "not offered"),
        ("json", {"finish": "length", "tokens": 256}, "finished with 'length'"),
    ],
)
def test_a_finish_reason_must_fit_what_is_there(kind, changes, phrase):
    assert phrase in problem_of(kind, **changes)


@pytest.mark.parametrize(
    ("kind", "changes"),
    [
        ("plain", {"finish": "length", "tokens": 256}),
        ("plain", {"finish": "length", "tokens": 256, "content": None, "reasoning": "Let me think"}),
        ("plain", {"tokens": None, "role": None, "refusal": None, "function_call": None, "tool_calls": []}),
        ("plain", {"content": "Cities\n" + "-" * 40 + "\nLima, wow!!!"}),
        ("json", {"finish": "eos"}),
        ("json", {"content": HOLIDAY + " " * 40, "reasoning": "\n" * 12}),
        ("toolCall", {"finish": "stop", "content": "\n\n"}),
        ("toolCall", {"tool_calls": [CALL, CALL | {"id": "call-2", "type": None}], "content": "Noted."}),
        ("result", {"tool_calls": [CALL], "finish": "tool_calls", "content": None}),
        ("item", {"content": "", "finish": "length", "tokens": 3}),
    ],
)
def test_what_a_sound_server_may_do_is_valid(kind, changes):
    assert problem_of(kind, **changes) is None


@pytest.mark.parametrize(
    ("body", "is_error"),
    [
        (b'{"error": {"message": "no voice"}}', True),
        (b'{"object": "error", "message": "no voice"}', True),
        (b'{"detail": "no voice"}', True),
        (b'data: {"audio": "AAEC"}\n\ndata: {"error": "no voice"}\n\n', True),
        (b'{"error": null, "detail": "high", "audio": "AAEC"}', False),
        (b'data: {"text": "an \\"error\\"", "error": null}\n\n', False),
        (b"{\x00\xff" + b"[" * 5000, False),
    ],
)
def test_an_error_in_a_binary_reply_is_not_taken_for_data(body, is_error):
    request = requests()["audio"]

    assert wire.read(request, request.input, body).error == ("no voice" if is_error else None)


def rescored(decoded, prefilled):
    output = Output(request="r", input_sha256="", sent=0, ended=1, logprobs=decoded, prompt_logprobs=[None, *prefilled])
    return requests()["scored"].check.check(output, output)


def test_a_rescored_sequence_shows_its_first_and_its_largest_gap():
    result = rescored([-1.0, -0.5, -2.0, -3.0], [-1.0, -0.500006, -2.14, -3.01])

    assert (result.token, result.largest_gap) == (1, (pytest.approx(0.14), 2))
    assert "token 1 scored -0.5" in result.problem
    assert "largest gap is 0.14, at token 2" in result.problem


def test_rescoring_is_compared_bit_by_bit():
    assert rescored([-1.0, 0.0], [-1.0, -0.0]).token == 1
    assert rescored([-1.0, -0.0], [-1.0, -0.0]).differing == ()


@pytest.mark.parametrize(
    ("samples", "is_degenerate"),
    [(bytes(800), True), (b"\0\0\xc0\x7f" * 200, True), (bytes(400) + bytes(range(200)) + bytes(400), False)],
    ids=["silence", "NaN", "a sound between pauses"],
)
def test_each_binary_reply_is_judged_by_itself_and_without_its_header(samples, is_degenerate):
    request, header = requests()["audio"], b"RIFF" + bytes(range(40))
    replies = [
        wire.read(request, replace(request.input, body=str(number)), header + each)
        for number, each in enumerate([bytes(range(256)) * 3, samples])
    ]

    assert bool(EVIDENCE_KINDS["bytes"].why_degenerate(replies)) == is_degenerate
