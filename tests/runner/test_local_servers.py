"""How a local run starts a server, and what it records of it."""

import hashlib
import socket

from tests.support import bundles
from tests.support.specs import arm, experiment, fault, quirk, server

SECRET = "hf_0123456789abcdefSECRET"
FROM_A_SECRET = {"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub", "key": "token"}}}


def variables(**values):
    return [{"name": name, "value": value} for name, value in values.items()]


def test_variables_expand_as_in_kubernetes_and_an_arms_own_win(lab):
    shared = server(env=variables(ONE="1", TWO="shared"), image="example.invalid/ignored")
    own = arm("a", "--label=$(ONE) $(TWO) $$(ONE) $(UNSET) $ONE", env=variables(TWO="$(ONE)+1"))

    lab.run(experiment(own, server=shared)).assert_verdict("Pass")

    assert lab.starts() == ["1 1+1 $(ONE) $(UNSET) $ONE"] * 2


def test_provenance_has_the_command_the_version_and_the_hashes(lab):
    weights = lab.directory / "weights.bin"
    weights.write_bytes(b"weights")

    lab.run(experiment(server=server("vllm", hashPaths=[str(weights)]))).assert_verdict("Pass")

    provenance = (lab.bundle / "blocks/000-a/attempt-0/provenance.json").read_text()
    assert hashlib.sha256(b"weights").hexdigest() in provenance
    assert "0.35.0+scripted" in provenance
    assert all(f'"{word}"' in provenance for word in lab.journal("start")[0]["argv"])


def test_a_secret_reaches_the_server_and_nothing_else(lab):
    leaky = arm("a", quirk("print-env:name=HF_TOKEN"), "--label=$(HF_TOKEN)", fault("exit-at-start:start=2"))
    result = lab.run(experiment(leaky, server=server(env=[FROM_A_SECRET])), env={"HF_TOKEN": SECRET})

    assert lab.starts() == [SECRET] * 2
    assert "HF_TOKEN is" in (lab.bundle / "blocks/000-a/attempt-0/server.log").read_text()
    assert SECRET not in result.output
    assert [name for name, data in bundles.contents(lab.bundle).items() if SECRET.encode() in data] == []


def test_the_stores_credentials_stay_out_of_the_bundle(lab):
    leaky = arm("a", quirk("print-env:name=AWS_SECRET_ACCESS_KEY"))

    lab.run(experiment(leaky), env={"AWS_SECRET_ACCESS_KEY": SECRET}).assert_verdict("Pass")

    assert [name for name, data in bundles.contents(lab.bundle).items() if SECRET.encode() in data] == []


def test_a_proxy_in_the_environment_is_not_put_in_the_measured_path(lab):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        proxy = f"http://127.0.0.1:{closed.getsockname()[1]}"
        env = {"http_proxy": proxy, "HTTP_PROXY": proxy, "no_proxy": "", "NO_PROXY": ""}

        lab.run(experiment(), env=env).assert_verdict("Pass")


def test_a_secret_at_the_cut_of_a_long_log_line_is_still_masked(lab):
    document = experiment()
    document["spec"]["server"] |= {"command": ["sh", "-c", 'printf "%0290d%s\\n" 0 "$HF_TOKEN"; exit 1'], "args": []}

    result = lab.run(document, env={"HF_TOKEN": "hf_abcdefghijklmnopqrstuvwxyz"})

    assert "Its log ends" in result.output
    assert "hf_abc" not in result.output
