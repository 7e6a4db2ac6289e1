"""A report names the requests that killed the server, and says how sure that is."""

import json
import shutil

import pytest

from parity_runner.bundle.store import Store
from parity_runner.formats.shrink import Reduction, ShrinkResult, ShrunkRequest, ShrunkStep, Size, WireRequest
from parity_runner.formats.summary import Finding
from parity_runner.model.output import Output
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import Timing
from parity_runner.report.answer import Report
from parity_runner.report.crash import crash_of
from parity_runner.report.html import render_html
from parity_runner.report.markdown import render_markdown
from parity_runner.report.screen import print_answer
from tests.report.samples import HOSTILE, MARKUP, STEERING, changed, markup_in, words
from tests.support.bundles import edit

USUAL = {"model": "m", "temperature": 0, "top_k": -1, "repetition_penalty": 1, "cache_salt": "s", "n": 1}


def request(path="/v1/completions", *, hangs_up=False, **fields):
    body = json.dumps(USUAL | fields)
    wire = WireRequest(path=path, body=body, content_type="application/json", streamed=hangs_up, output_tokens=None)
    timing = Timing(hang_up_at=4 if hangs_up else None)
    return ShrunkRequest(request="r", together=wire, alone=None, release_at=None, timing=timing)


def reduction(*steps, **fields):
    size = Size(requests=sum(map(len, steps)), prompt_length=0, output_tokens=0)
    unknown = dict.fromkeys(("margin", "expected", "actual", "expectedTokens", "actualTokens", "logprobs"))
    found = Reduction(
        reason=Reason.SERVER_CRASHED,
        symptom="crash",
        cell=None,
        was=size,
        now=size,
        prompt_unit="word",
        fills=[],
        earlier=[ShrunkStep(members=each, width=len(each), cache="Kept") for each in steps[:-1]],
        members=steps[-1],
        width=len(steps[-1]),
        compare=(),
        salt=None,
        shares_salt=False,
        resets_cache=False,
        parting={"member": 0, "differing": (), "place": "", **unknown},
        reproduced=3,
        tries=4,
        model="m",
    )
    return changed(found, **fields)


@pytest.mark.parametrize(
    ("fields", "heading"),
    [
        ({}, "This request killed the server in 3 of 4 tries:"),
        ({"reproduced": 0, "tries": 0}, "This request killed the server once more, which no further try confirmed:"),
        ({"reproduced": 0, "tries": 2}, "This request killed the server once more, which no further try confirmed:"),
        ({"is_recorded": True}, "This request came just before the server died. The cause is not confirmed:"),
    ],
)
def test_a_request_is_blamed_only_if_it_killed_the_server_again(fields, heading):
    assert crash_of(reduction([request()], **fields), "the server").heading == heading


@pytest.mark.parametrize(
    ("steps", "lines"),
    [
        (
            [[request()], [request(echo=True, prompt_logprobs=0), request("/b")]],
            ["POST /v1/completions", "then POST /v1/completions, with prompt_logprobs and echo", "and POST /b"],
        ),
        (
            [[request(model="lora", response_format={"type": "json_schema"}, temperature=0.7)] * 2],
            ["2 x POST /v1/completions, with model=lora, response_format and temperature=0.7"],
        ),
        (
            [[request("/a")], [*(request(n=n) for n in range(2, 6)), request(hangs_up=True, stop="x")]],
            ["5 x POST /v1/completions: 1 cancelled by the client, 4 with n and 1 with stop", "1 x POST /a"],
        ),
    ],
)
def test_a_request_is_named_by_its_route_and_what_is_unusual_in_it(steps, lines):
    assert crash_of(reduction(*steps), "it").lines == lines


@pytest.mark.parametrize(
    ("errors", "heading", "lines"),
    [
        ([None, "reset", "refused"], "This request had not finished", ["POST /b"]),
        (["refused"] * 3, "These 3 requests came just before", ["POST /a", "POST /b", "POST /c"]),
        ([None, "reset"], "These 3 requests came just before", ["POST /a", "POST /b", "POST /c"]),
    ],
)
def test_a_crash_that_was_not_shrunk_is_narrowed_to_the_requests_in_flight(errors, heading, lines):
    outputs = [Output(request="r", input_sha256="", sent=n, ended=n + 0.5, error=each) for n, each in enumerate(errors)]

    crash = crash_of(reduction([*map(request, ("/a", "/b", "/c"))], is_recorded=True), "it", outputs)

    assert (crash.heading.startswith(heading), crash.lines) == (True, lines)


def test_a_request_that_was_turned_away_is_not_taken_for_the_death():
    ends = [{}, {"status": 429, "error": "HTTP 429"}, {"error": "reset"}]
    outputs = [Output(request="r", input_sha256="", sent=n, ended=n + 0.5, **each) for n, each in enumerate(ends)]

    crash = crash_of(reduction([*map(request, ("/a", "/b", "/c"))], is_recorded=True), "it", outputs)

    assert crash.lines == ["POST /c"]


@pytest.fixture
def crashed(two_arms, tmp_path):
    """An attempt's directory, and a way to report on the bundle as if that attempt had crashed."""
    bundle = shutil.copytree(two_arms.bundle, tmp_path / "bundle")
    findings = [Finding(reason=Reason.SERVER_CRASHED, arm="broken", message="it exited")]
    summary = changed(two_arms.summary, reasons=[Reason.SERVER_CRASHED], findings=findings)
    return min(bundle.glob("blocks/*-broken/*")), lambda: Report.of(Store(str(bundle)), summary)


def test_every_format_shows_the_requests_as_plain_text(crashed, capsys, monkeypatch):
    attempt, report = crashed
    wave = [request(echo=True), *(request(f"/{n}{HOSTILE}" * 3) for n in range(5))]
    (attempt / "shrink.json").write_bytes(ShrinkResult(reduction=reduction(wave)).encoded())
    monkeypatch.setenv("COLUMNS", "80")

    print_answer(shown := report())

    screen, markdown, page = capsys.readouterr().out, render_markdown(shown), render_html(shown, [])
    for text in (screen, markdown, words(page)):
        assert "These 6 requests killed arm broken in 3 of 4 tries:" in text and "completions: 1 with echo" in text
        assert not STEERING.search(text)
    assert len(screen.splitlines()) <= 38 and max(map(len, screen.splitlines())) <= 80
    assert not markup_in(markdown) and MARKUP not in page


def test_without_shrinking_the_wave_that_found_it_dead_is_named(crashed):
    attempt, report = crashed
    assert report().crash is None
    lines = (line for file in attempt.glob("records-*.jsonl") for line in file.read_text().splitlines())
    wave = next(each for each in map(json.loads, lines) if each["role"] == "checked" and len(each["outputs"]) == 4)
    wave["outputs"][1]["error"] = "connection reset"
    (attempt / "records-00999.jsonl").write_text(json.dumps(wave | {"errorsExplainedBy": "Crashed"}) + "\n")
    edit(attempt / "end.json", outcome="Crashed")

    crash = report().crash

    assert f"during a wave of 4 requests in {wave['cell']}." in crash.heading
    assert crash.lines == [wave["outputs"][1]["request"]]
