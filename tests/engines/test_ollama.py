"""Ollama's adapter, on replies that tests/real cannot make the real server give at will."""

import asyncio
import json

import pytest

from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.client.replies import Exchange, output_of
from parity_runner.client.transport import Trace
from parity_runner.engines import ENGINES, ollama
from parity_runner.engines.engine import NoJson
from parity_runner.evidence_kinds import EVIDENCE_KINDS
from parity_runner.model.calls import Call
from parity_runner.model.sampling import Sampling
from parity_runner.request_kinds.completion import Completion

OLLAMA = ENGINES["ollama"]
LOGPROBS = EVIDENCE_KINDS["logprobs"]


def call(*, streamed=False, limit=8):
    return Call(Completion("Once"), limit, False, streamed, True, Sampling(), 0, "m", None, "Isolated")


def said(*words, **fields):
    scores = [{"token": word, "logprob": -0.5} for word in words]
    return {"response": "".join(words), "done": False, **({"logprobs": scores} if scores else {}), **fields}


def ended(reason, count, *words):
    return said(*words, done=True, done_reason=reason, eval_count=count, prompt_eval_count=1)


def output(*replies, streamed=False, limit=8):
    """The bytes arrive three at a time, so that reads end inside lines and characters."""
    data = b"".join(json.dumps(each, ensure_ascii=False).encode() + b"\n" for each in replies)
    trace = Trace()
    trace.status, trace.chunks = 200, [data[at : at + 3] for at in range(0, len(data), 3)]
    trace.arrivals = [float(at) for at in range(len(trace.chunks))]
    exchange = Exchange("r", "", call(streamed=streamed, limit=limit), trace, 0, failure=None)
    return output_of(exchange, OLLAMA, 0, Redactor([]))


def test_a_stream_is_read_line_by_line():
    found = output(said("한"), said("\u2028a"), ended("length", 2), streamed=True, limit=2)

    assert (found.error, found.text, found.token_count, len(found.event_times)) == (None, "한\u2028a", 2, 2)


@pytest.mark.parametrize(
    ("reply", "count", "scored"),
    [
        (ended("stop", 3, "a", "b"), 2, True),
        (ended("stop", 1), 0, True),
        (ended("length", 8, *"abcdef"), 8, True),
        (ended("length", 8, *"abcd"), 8, False),
        (ended("stop", 3) | {"response": "ab"}, 2, False),
    ],
    ids=["early end", "end at once", "cut character", "many unscored", "none scored"],
)
def test_only_tokens_that_ollama_never_scores_may_lack_a_log_prob(reply, count, scored):
    found = output(reply)

    assert (found.error, found.token_count, LOGPROBS.is_present(found)) == (None, count, scored)


def test_outputs_that_all_end_at_once_are_no_evidence():
    assert LOGPROBS.why_empty([output(ended("stop", 1))])


@pytest.mark.parametrize(
    ("replies", "streamed", "words"),
    [
        ([said("a", "a")], False, "no finish reason"),
        ([said(" a")] * 20, True, "cut before its finish reason"),
        ([said("a")], True, "cut before its finish reason"),
        ([said("a"), {"error": "the runner stopped"}], True, "the runner stopped"),
        ([ended("length", 2, "a", "b")], False, "OLLAMA_CONTEXT_LENGTH"),
        ([ended("load", 0)], False, "'load'"),
    ],
)
def test_a_reply_that_is_not_whole_is_an_error(replies, streamed, words):
    assert words in output(*replies, streamed=streamed).error


@pytest.mark.parametrize("words", [["So", *[" on"] * 30, "on"], ["\n"] * 30])
def test_a_loop_that_ollama_breaks_off_has_ended_and_is_no_error(words):
    whole, streamed = output(said(*words), limit=64), output(*map(said, words), streamed=True, limit=64)

    assert {(each.error, each.ending, each.text) for each in (whole, streamed)} == {(None, "length", "".join(words))}


def test_a_request_overrides_the_models_sampling_and_never_reloads_or_truncates():
    _, body = OLLAMA.encode(call())

    assert (body["raw"], body["truncate"], body["shift"]) == (True, False, False)
    assert {"temperature": 0, "repeat_penalty": 1, "stop": []}.items() <= body["options"].items()
    assert not body["options"].keys() & {"num_ctx", "num_batch", "num_gpu", "num_thread"}


class Server:
    """Its models are named for what they are."""

    def __init__(self, *names, loaded=(), unloads=True):
        self.names, self.loaded, self.unloads = names, list(loaded), unloads

    async def ask(self, method, path, body):
        if path == "/api/generate":
            if "broken" in body["model"]:
                raise NoJson("HTTP 500: out of memory", 500)
            if "keep_alive" in body:
                self.loaded = [] if self.unloads else self.loaded
            else:
                self.loaded = self.loaded or [self.names[0]]
        remote = {"remote_host": "elsewhere"}
        return {
            "/api/version": {"version": "1"},
            "/api/tags": {"models": [{"name": n, "digest": n} | (remote if "cloud" in n else {}) for n in self.names]},
            "/api/ps": {"models": [{"name": name} for name in self.loaded]},
            "/api/show": {"capabilities": ["embedding" if "embeds" in str(body) else "completion"]},
        }.get(path)


@pytest.mark.parametrize(
    ("server", "named", "chosen"),
    [
        (Server("new:latest", "old:latest"), None, "new:latest"),
        (Server("new:latest", "old:latest", loaded=["old:latest"]), None, "old:latest"),
        (Server("a:cloud", "embeds:latest", "b:1", loaded=["embeds:latest"]), None, "b:1"),
        (Server("a:1", "B:latest"), "registry.ollama.ai/library/b", "B:latest"),
        (Server("host:5000/me/a:latest"), "host:5000/me/a", "host:5000/me/a:latest"),
    ],
)
def test_the_model_is_the_named_one_or_a_local_one_that_generates(server, named, chosen):
    assert asyncio.run(OLLAMA.identify(server.ask, named)).build == {"model digest": chosen}


@pytest.mark.parametrize(
    ("server", "named", "words"),
    [
        (Server(), None, "ollama pull"),
        (Server("a:1", "b:cloud"), "b:cloud", "a:1"),
        (Server("broken:1"), None, "could not load broken:1.*out of memory"),
    ],
)
def test_a_model_that_cannot_run_here_is_refused_before_any_prompt(server, named, words):
    with pytest.raises(CouldNotRun, match=words):
        asyncio.run(OLLAMA.identify(server.ask, named))


def test_a_reset_counts_only_if_the_model_went_and_came_back(monkeypatch):
    monkeypatch.setattr(ollama, "_UNLOAD_SECONDS", 0)

    def reset(**state):
        return asyncio.run(OLLAMA.reset_cache(Server("a:latest", **state).ask, "a"))

    assert reset(loaded=["a:latest"])
    assert not reset(loaded=["its-alias:latest"], unloads=False)
    with pytest.raises(CouldNotRun, match="another client"):
        reset(loaded=["a:latest"], unloads=False)
