"""An API key reaches the server, and nothing else."""

from pathlib import Path

import pytest

from tests.support.bundles import contents
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, PASS, Result, parity
from tests.support.lab import Lab
from tests.support.specs import Json, experiment, quirk, server

KEY = "open-sesame-4711"
DOOR = {"SCRIPTED_DOOR": KEY}


def guarded(*env: Json) -> Json:
    """A server that wants the key on every route, and prints the client's into its log."""
    flags = "--enable-prompt-tokens-details", quirk("print-env:name=GREETING")
    return experiment(server=server("openai", *flags, apiKeyEnv="GREETING", env=list(env)))


def assert_hidden(key: str, bundle: Path, *results: Result) -> None:
    files = contents(bundle)
    assert [name for name, data in files.items() if key.encode() in data] == []
    assert any(b"[redacted]" in data for data in files.values())
    assert not any(key in result.stdout + result.stderr for result in results)


@pytest.mark.parametrize(
    ("env", "inherited"),
    [
        ([], {"GREETING": KEY}),
        ([{"name": "GREETING", "value": KEY}], {}),
        ([{"name": "WORD", "value": KEY}, {"name": "GREETING", "value": "$(WORD)"}], {}),
    ],
    ids=["inherited", "literal", "through another variable"],
)
def test_the_key_is_sent_as_a_bearer_token_and_kept_nowhere(
    lab: Lab, env: list[Json], inherited: dict[str, str]
) -> None:
    result = lab.run(guarded(*env), env=DOOR | inherited)
    assert result.status == PASS, result
    assert_hidden(KEY, lab.bundle, result)


def test_plan_hides_a_key_in_which_arms_differ(lab: Lab) -> None:
    document = guarded()
    document["spec"]["arms"].append({"name": "b", "env": [{"name": "GREETING", "value": KEY}]})
    result = parity("plan", lab.write(document))
    assert "[redacted]" in result.stdout, result
    assert KEY not in result.output


def test_a_wrong_key_could_not_run_without_waiting_for_the_startup_timeout(lab: Lab) -> None:
    wrong = "closed-sesame-0815"
    result = lab.run(guarded({"name": "GREETING", "value": wrong}), env=DOOR)
    result.assert_error(COULD_NOT_RUN, "HTTP 401", "server.apiKeyEnv")
    assert_hidden(wrong, lab.bundle, result)


def test_a_missing_key_is_bad_input_before_any_server_starts(lab: Lab) -> None:
    lab.run(guarded(), env=DOOR).assert_error(BAD_INPUT, "GREETING is not set")
    assert lab.starts() == []
