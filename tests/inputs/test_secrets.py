"""No secret reaches a bundle or a message, though the server tells them all."""

import json
from datetime import UTC, datetime
from urllib.parse import quote

import pytest

from parity_operator.decision.observed import Observed
from parity_operator.experiments.admission import admit
from parity_operator.experiments.manifests.jobs import runner_job
from parity_operator.resources.status import BlockStatus, ExperimentStatus
from parity_runner.base.redaction import Redactor
from parity_runner.base.variables import expand
from parity_runner.formats.jobs import API_KEY_VARIABLE, Turn
from parity_runner.model.calls import http_error_text
from tests.operator.world import SETTINGS
from tests.support import bundles
from tests.support.cli import FAIL, PASS
from tests.support.specs import BATCH_DEPENDENT, arm, experiment, fault, server

AWKWARD = "sesame\"\\<&/é'-0123456789"


def test_a_server_that_tells_its_environment_leaves_no_secret_behind(lab):
    env = [
        {"name": "WORD", "value": "sesame-of-the-key"},
        {"name": "GREETING", "value": "$(WORD)"},
        {"name": "PLAIN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}},
    ]
    inherited = {"PLAIN": AWKWARD, "HF_TOKEN": "sesame-of-the-hub", "MIRROR": "http://me:sesame-of-a-url@127.0.0.1"}
    telling = ("tell-error:batch=2,stream=1,start=1", "tell-text:request=3", "tell-text:batch=2,stream=1,start=2")
    settings = server("vllm", apiKeyEnv="GREETING", env=env)
    document = experiment(arm("a", BATCH_DEPENDENT, *map(fault, telling)), server=settings, shrink=True)

    result = lab.run(document, env=inherited)

    files = bundles.contents(lab.bundle)
    assert result.status == FAIL and {"repro/repro.py", "mismatches.jsonl"} <= files.keys()
    assert [name for name, data in files.items() if b"sesame" in data] == []
    assert "sesame" not in result.output
    assert b"'PLAIN': '[redacted]'" in files["blocks/000-a/attempt-0/server.log"]
    assert "holds the value of a secret" in str(bundles.records(lab.bundle))


@pytest.mark.parametrize(
    "spell", [str, repr, json.dumps, lambda text: json.dumps(repr(text)), lambda text: quote(text, safe="")]
)
def test_a_secret_is_masked_however_it_is_quoted(spell):
    assert Redactor([AWKWARD])(spell(AWKWARD)).strip("\"'") == "[redacted]"


def test_no_cut_leaves_half_of_a_secret():
    secret = "sesame-0123456789"
    for lead in range(60):
        assert "ses" not in Redactor([secret]).start_of(b"." * lead + secret.encode() * 9, 30)
        assert "ses" not in Redactor([secret])(http_error_text(b" " * (1950 + lead) + secret.encode()))


def test_a_common_word_that_is_also_a_key_does_not_fail_a_reply():
    assert not Redactor(["password"]).finds("Choose a password.")


@pytest.mark.parametrize(
    "value",
    [
        *("true", "test", "admin", "minioadmin", "administrator", "Password12345", "P@ssw0rd1234", "ap-northeast-2"),
        *("your-api-key-here", "YOUR_API_KEY_HERE", "admin@example.com", "http://localhost:8000/v1", "0" * 32),
        *("meta-llama/Llama-3.1-8B-Instruct", "once upon a time", "안녕하세요", "-----BEGIN PRIVATE KEY-----"),
        '{\n  "type": "service_account",\n  "id": "f3a9c1e07b5d42a8"\n}',
    ],
)
def test_a_value_that_a_model_could_write_by_chance_does_not_fail_a_reply(value):
    assert not Redactor([value]).finds(f"{value} {json.dumps(value)}")


@pytest.mark.parametrize(
    "value",
    [
        *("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", "3f9a1c7e0b5d42a8", "qzvkxjwpmtrbnghdlsfcyeau", "k7#Vq2!xR9$m"),
        *("9b1deb4d-3b7d-4bad-9bdd-2b0d7b3dcb6d", "postgres://me:x7Kq92LmZp4w@db/main", AWKWARD),
    ],
)
def test_a_random_value_fails_a_reply_however_it_is_quoted(value):
    assert all(Redactor([value]).finds(f"It is {spell(value)}.") for spell in (str, repr, json.dumps))


def test_a_secret_that_is_part_of_a_finish_reason_does_not_make_replies_invalid(lab):
    env = [{"name": "PLAIN", "valueFrom": {"secretKeyRef": {"name": "s", "key": "k"}}}]
    workloads = [{"name": "json", "structured": {"mix": ["json"], "concurrency": [1], "repeats": 1}}]

    result = lab.run(experiment(server=server("vllm", env=env), workloads=workloads), env={"PLAIN": "stop"})

    assert result.status == PASS


def as_the_kubelet_would(container, secrets):
    variables = {
        source.get("prefix", "") + key: value
        for source in container.get("envFrom", ())
        for key, value in secrets.get(source["secretRef"]["name"], {}).items()
    }
    for each in container["env"]:
        if reference := each.get("valueFrom", {}).get("secretKeyRef"):
            variables[each["name"]] = secrets[reference["name"]][reference["key"]]
        else:
            variables[each["name"]] = expand(each.get("value", ""), variables)
    return variables


def test_in_a_cluster_a_key_is_built_from_other_variables_as_the_servers_is():
    env = [
        {"name": "OTHER", "valueFrom": {"secretKeyRef": {"name": "one", "key": "k"}}},
        {"name": "AWS_REGION", "value": "$(OTHER)-$$(OTHER)"},
        {"name": "KEY", "value": "$(AWS_REGION)-$(MY_WHOLE)"},
    ]
    container = {"name": "server", "envFrom": [{"prefix": "MY_", "secretRef": {"name": "all"}}]}
    settings = server(image="engine:1", apiKeyEnv="KEY", env=env, podTemplate={"spec": {"containers": [container]}})
    resource = experiment(server=settings)
    resource["metadata"] |= {"namespace": "default", "uid": "0123456789"}
    status = ExperimentStatus(node="n", blocks=[BlockStatus(index=0, round=0, arm="a", attempt=0)])
    run = admit(resource, status, Observed(), SETTINGS, datetime.now(UTC))

    job = runner_job(run, "measure", Turn(index=0, attempt=0, pod="p", container="server"))

    (runner,) = job["spec"]["template"]["spec"]["containers"]
    variables = as_the_kubelet_would(runner, {"one": {"k": "first"}, "all": {"WHOLE": "second"}})
    assert variables[API_KEY_VARIABLE] == "first-$(OTHER)-second"
    assert "AWS_REGION" not in variables
