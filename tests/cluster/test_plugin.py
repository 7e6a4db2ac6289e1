"""`kubectl parity`, through kubectl, as a CI job and a person use it."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testbed.images import PRODUCT
from tests.plugin.resources import junit, kubeconfig
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, PASS, Result, environment
from tests.support.pods import eventually, in_pods
from tests.support.specs import BATCH_DEPENDENT, arm

pytestmark = [pytest.mark.cluster, pytest.mark.second_cluster]

SUBMITTED = "fleetparity.dev/submitted-as=gate"


@pytest.fixture
def plugin(site, tmp_path):
    def plugin(*arguments, **variables):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        command = ["kubectl", "parity", *map(str, arguments)]
        env = environment({"PATH": path, **variables})
        done = subprocess.run(command, env=env, cwd=tmp_path, capture_output=True, text=True, timeout=240)
        return Result(done.returncode, done.stdout, done.stderr)

    return plugin


@pytest.fixture
def gate(site, tmp_path):
    """Writes a file whose prompts are in a ConfigMap beside the experiment, and whose image is for --image to give."""

    def gate(name, *flags):
        prompts = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "gate-prompts"}}
        workload = {
            "name": "own",
            "prompts": {"configMap": {"name": "gate-prompts", "key": "p.txt"}},
            "matrix": {"outputTokens": [12], "concurrency": [2], "repeats": 1},
        }
        manifest = in_pods("gate", arm("a", *flags), workloads=[workload], shareNode=True)
        del manifest["spec"]["server"]["image"]
        documents = (prompts | {"data": {"p.txt": "Name a river.\nCount to ten.\n"}}, manifest)
        (tmp_path / name).write_text("\n---\n".join(map(json.dumps, documents)))
        return name

    yield gate
    site.kubectl("delete", "pex", "--selector", SUBMITTED)

    def left():
        children = (each for plural in ("pods", "jobs", "configmaps") for each in site.api.items(plural))
        return [name for each in children if (name := each["metadata"]["name"]).startswith("gate-")]

    eventually(lambda: not left(), lambda: f"{left()} to go", 90)


def test_jobs_gate_on_one_file_and_a_person_looks_into_the_result(plugin, site, gate, tmp_path):
    def submit(file, report):
        return plugin("submit", file, "--image", PRODUCT, "--junit", report, "--json", "-n", site.namespace)

    sound, broken = gate("sound.yaml"), gate("broken.yaml", BATCH_DEPENDENT)
    with ThreadPoolExecutor() as jobs:
        first, again, failed = jobs.map(submit, [sound, sound, broken], ["first.xml", "again.xml", "failed.xml"])

    assert [each.status for each in (first, again, failed)] == [PASS, PASS, FAIL], f"{first}\n{again}\n{failed}"
    assert len({each.json["status"]["bundle"]["url"] for each in (first, again, failed)}) == 3
    assert "Running 1/2" in first.stderr
    assert list(junit(tmp_path / "first.xml").values()) == ["green", "green"]
    assert list(junit(tmp_path / "failed.xml").values()) == ["failure", "failure"]

    name = failed.json["name"]
    assert f"{name} Fail (BatchDependent)" in plugin("status", "-n", site.namespace).output
    assert failed.json["status"]["node"] in plugin("status", name, "-n", site.namespace).stdout

    fetched = plugin("fetch", name, "-n", site.namespace)
    assert fetched.status == PASS and "its verdict is Fail" in fetched.stdout, fetched
    assert json.loads((tmp_path / "out" / name / "summary.json").read_text())["name"] == name
    assert site.store.secret_key not in fetched.output


def test_the_doctor_finds_the_installation_sound_and_a_namespace_without_the_secret_not(plugin, site):
    sound, bare = (plugin("doctor", "--json", "-n", namespace) for namespace in (site.namespace, "default"))

    assert sound.status == PASS, sound
    assert {each["state"] for each in sound.json["checks"] if each["subject"] != "accelerators"} == {"ok"}
    assert bare.status == FAIL
    assert [each["subject"] for each in bare.json["checks"] if each["state"] == "problem"] == ["store"]


def test_a_context_chooses_the_user_and_the_namespace(plugin, site, gate, tmp_path):
    own = json.loads(site.cluster.state.kubeconfig.read_text())
    token = site.kubectl("create", "token", "default").strip()
    file = kubeconfig(tmp_path / "nobody", None, "nobody", site.namespace, {"token": token})
    cluster = {"name": "nobody", "cluster": own["clusters"][0]["cluster"]}
    file.write_text(json.dumps(json.loads(file.read_text()) | {"clusters": [cluster]}))
    both = os.pathsep.join([str(site.cluster.state.kubeconfig), str(file)])

    plugin("status", "absent", KUBECONFIG=both).assert_error(BAD_INPUT, '"absent" in the namespace default')
    refused = plugin("submit", gate("gate.yaml"), "--image", PRODUCT, "--context", "nobody", KUBECONFIG=both)
    refused.assert_error(COULD_NOT_RUN, "cannot create", f'in the namespace "{site.namespace}"')
    checks = plugin("doctor", "--json", "--kubeconfig", file).json["checks"]
    assert [(each["subject"], each["state"]) for each in checks if each["state"] != "unknown"] == [
        ("cluster", "ok"),
        ("rights", "problem"),
    ]
