"""The recipes of examples/integrations that need only Kubernetes. Their experiments all run side by side."""

import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from testbed.images import PRODUCT
from tests.integrations.recipes import RECIPES, recipe
from tests.plugin.resources import junit
from tests.support.cli import FAIL, Result
from tests.support.pods import Submitted, eventually, in_pods
from tests.support.specs import BATCH_DEPENDENT, arm

pytestmark = pytest.mark.cluster

LABEL = "recipe"
ACCOUNT = "parity-gate"


def gate(name, *flags, **fields):
    manifest = in_pods(name, arm("a", *flags), shareNode=True, **fields)
    manifest["metadata"]["labels"] = {LABEL: name}
    return manifest


class Recipes:
    def __init__(self, site, directory):
        self.site, self.directory = site, directory

    def run(self, *command, **variables):
        env = self.site.cluster.state.environment() | variables
        done = subprocess.run(command, env=env, cwd=self.directory, capture_output=True, text=True, timeout=240)
        return Result(done.returncode, done.stdout, done.stderr)

    def helm(self, manifest, wait="--wait"):
        """Also the experiment's status at the moment when Helm ended."""
        name = manifest["metadata"]["name"]
        (values := self.directory / f"{name}.json").write_text(json.dumps({"spec": manifest["spec"]}))
        options = (f"--namespace={self.site.namespace}", f"--values={values}", wait, "--timeout=200s")
        result = self.run("helm", "upgrade", "--install", name, RECIPES / "helm", *options)
        found = self.site.api.items("parityexperiments", f"app.kubernetes.io/instance={name}")
        assert len(found) == 1, result
        return result, found[0]["status"]

    def rollouts(self, manifest):
        """Makes the Job as Argo Rollouts would, and gives its status and its log."""
        del manifest["spec"]["server"]["image"]
        (metric,) = recipe("argo-rollouts.yaml")["spec"]["metrics"]
        job = json.loads(json.dumps(metric["provider"]["job"]).replace("{{args.image}}", PRODUCT))
        job["spec"]["template"]["spec"]["containers"][0]["image"] = PRODUCT
        self.site.kubectl("create", "configmap", ACCOUNT, f"--from-literal=gate.yaml={json.dumps(manifest)}")
        self.site.apply({"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": ACCOUNT}, **job})

        def ended():
            status = self.site.api.get(f"jobs/{ACCOUNT}")["status"]
            return status if status.get("succeeded") or status.get("failed") else None

        return eventually(ended, "the Job's end"), self.site.kubectl("logs", f"job/{ACCOUNT}")

    def actions(self, manifest):
        """Runs the workflow's step as a runner would, with the ServiceAccount's token as its secret."""
        del manifest["spec"]["server"]["image"]
        (self.directory / "gate.yaml").write_text(json.dumps(manifest))
        config = json.loads(self.site.kubectl("config", "view", "--minify", "--flatten", "--output=json"))
        config["users"][0]["user"] = {"token": self.site.kubectl("create", "token", ACCOUNT).strip()}
        (step,) = (each for each in recipe("github-actions.yaml")["jobs"]["gate"]["steps"] if "env" in each)
        given = {"${{ inputs.image }}": PRODUCT, "${{ secrets.PARITY_KUBECONFIG }}": json.dumps(config)}
        variables = {name: given[value] for name, value in step["env"].items()}
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        result = self.run("bash", "-e", "-c", step["run"], PATH=path, RUNNER_TEMP=str(self.directory), **variables)
        return result, self.directory / "parity.xml"


@pytest.fixture(scope="module")
def outcomes(site, tmp_path_factory):
    recipes = Recipes(site, tmp_path_factory.mktemp("recipes"))
    site.kubectl("apply", "--filename", RECIPES / "rbac.yaml")
    with ThreadPoolExecutor(5) as threads:
        futures = {
            "sound": threads.submit(recipes.helm, gate("sound")),
            "broken": threads.submit(recipes.helm, gate("broken", BATCH_DEPENDENT)),
            "legacy": threads.submit(recipes.helm, gate("legacy", suspend=True), "--wait=legacy"),
            "rollouts": threads.submit(recipes.rollouts, gate("rollouts")),
            "actions": threads.submit(recipes.actions, gate("actions", BATCH_DEPENDENT)),
        }
    yield futures
    selectors = (LABEL, "app.kubernetes.io/instance in (sound, broken, legacy)")
    names = [each["metadata"]["name"] for one in selectors for each in site.api.items("parityexperiments", one)]
    experiments = [Submitted(site, {"metadata": {"name": name}}, recipes.directory) for name in names]
    site.cluster.helm("uninstall", f"--namespace={site.namespace}", "--ignore-not-found", "sound", "broken", "legacy")
    site.kubectl("delete", "pex", "--selector", LABEL)
    site.kubectl("delete", "--ignore-not-found", "--cascade=foreground", f"job/{ACCOUNT}", f"configmap/{ACCOUNT}")
    site.kubectl("delete", "--filename", RECIPES / "rbac.yaml")
    for each in experiments:
        each.left_nothing()


def test_helm_succeeds_only_once_the_experiment_has_passed(outcomes):
    result, status = outcomes["sound"].result()
    assert (result.status, status.get("phase"), status.get("verdict")) == (0, "Completed", "Pass"), result


def test_helm_fails_with_the_experiment_and_before_its_timeout(outcomes):
    result, status = outcomes["broken"].result()
    assert (result.status, status.get("verdict")) == (1, "Fail"), result
    assert "Failed" in result.stderr, result
    assert "deadline exceeded" not in result.stderr, result


@pytest.mark.thorough
def test_the_legacy_wait_passes_an_experiment_that_never_ran(outcomes):
    result, status = outcomes["legacy"].result()
    assert (result.status, status.get("verdict")) == (0, None), result


def test_the_job_for_argo_rollouts_waits_for_a_pass_with_the_least_rights(outcomes, site):
    status, log = outcomes["rollouts"].result()
    assert status.get("succeeded") == 1, log
    (experiment,) = site.api.items("parityexperiments", f"{LABEL}=rollouts")
    assert experiment["status"]["verdict"] == "Pass"
    assert experiment["status"]["finishedAt"][:19] <= status["completionTime"][:19]


def test_the_step_for_github_actions_fails_with_the_experiment_and_leaves_a_report(outcomes):
    result, report = outcomes["actions"].result()
    assert result.status == FAIL, result
    assert junit(report)["verdict"] == "failure"


def test_the_patch_for_argo_cd_gives_every_kind_the_script(site):
    patch = ("--type=merge", "--patch-file", RECIPES / "argo-cd.yaml", "--dry-run=server", "--output=json")
    patched = json.loads(site.kubectl("patch", "configmap", "kube-root-ca.crt", *patch))
    assert recipe("argo-cd.yaml")["data"].items() <= patched["data"].items()
