"""RequestErrors and ServerCrashed. HTTP 200 is not success."""

import pytest

from tests.support import bundles
from tests.support.cli import parity
from tests.support.specs import ENGINES, arm, experiment, fault

# Which replies each fault strikes; a stream and a whole reply are decoded by different code.
ERRORS = [
    "error-in-200:stream=0",
    "error-in-200:stream=1",
    "no-finish:stream=0",
    "no-finish:stream=1",
    "short-output:at=11,stream=0",
    "short-output:at=11,stream=1",
]
TRANSPORT_ERRORS = [
    "http-error:status=500,stream=0",
    "http-error:status=429,stream=1",
    "http-error:status=400,stream=0",
    "cut:stream=0",
    "cut:stream=1",
    "garbage:stream=0",
    "garbage:stream=1",
    "long-output:stream=0",
]
CASES = [(engine, error) for engine in ENGINES for error in ERRORS] + [
    (ENGINES[index % 2], error) for index, error in enumerate(TRANSPORT_ERRORS)
]


@pytest.mark.parametrize(("engine", "error"), CASES)
def test_a_failed_request_under_load_is_an_error_and_not_a_mismatch(lab, engine, error):
    result = lab.run(experiment(arm("a", fault(f"{error},batch=2,start=2")), engine=engine))

    result.assert_verdict("Fail", "RequestErrors")
    assert result.cell()["errors"] == 2
    assert result.cell()["text"]["mismatches"] == 0


@pytest.mark.parametrize("stream", [0, 1])
def test_a_request_that_never_ends_times_out(lab, stream):
    hanging = arm("a", fault(f"hang:batch=2,start=2,stream={stream}"))
    result = lab.run(experiment(hanging, timeouts={"request": "1s"}))

    result.assert_verdict("Fail", "RequestErrors")


def test_one_failed_warm_up_fails_the_experiment_and_is_kept(lab):
    result = lab.run(experiment(arm("a", fault("http-error:request=1,start=1"))))

    result.assert_verdict("Fail", "RequestErrors")
    assert "the planted error" in str(bundles.records(lab.bundle))


@pytest.mark.parametrize("error", ["http-error", "short-output:at=8"])
def test_two_failures_never_match(lab, error):
    result = lab.run(experiment(arm("a", fault(error))))

    assert (result.status, result.json["reasons"]) == (1, ["RequestErrors"])
    tokens = result.cell()["tokens"]
    assert tokens is None or tokens["checks"] == tokens["mismatches"]


@pytest.mark.parametrize(
    ("engine", "death"),
    [
        ("llama.cpp", "exit:status=1,stream=0"),
        ("vllm", "exit:status=0,stream=1"),
        ("llama.cpp", "exit:status=-9,stream=1"),
        ("vllm", "unhealthy"),
    ],
)
def test_a_server_that_dies_under_load_has_crashed(lab, engine, death):
    dying = arm("a", fault(f"{death}{',' if ':' in death else ':'}batch=2,start=1"))
    result = lab.run(experiment(dying, engine=engine, timeouts={"unhealthy": "500ms"}))

    result.assert_verdict("Fail", "ServerCrashed")
    assert lab.starts() == ["a", "a"], "the crashed block is not retried, and the next one runs"
    assert parity("verify", lab.bundle).status == 0


def test_a_crash_at_the_first_request_is_a_finding_and_its_message_is_kept(lab):
    result = lab.run(experiment(arm("a", fault("exit:request=1,start=2,at=0"))))

    result.assert_verdict("Fail", "ServerCrashed")
    assert "the planted crash" in (lab.bundle / "blocks/001-a/attempt-0/server.log").read_text()


def test_errors_before_a_crash_are_reported_beside_it(lab):
    dying = arm("a", fault("http-error:request=1,start=1"), fault("exit:stream=1,batch=2,start=1"))

    lab.run(experiment(dying)).assert_verdict("Fail", "RequestErrors", "ServerCrashed")
