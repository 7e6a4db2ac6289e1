"""`kubectl apply` to verdict, metrics and bundle, with the real llama-server on a cut-down model."""

import hashlib
import json
from contextlib import suppress

import httpx
import pytest
from prometheus_client.parser import text_string_to_metric_families
from ruamel.yaml import YAML

from testbed import model
from testbed.images import CHECKOUT
from testbed.prometheus import prometheus
from tests.support import tutorial
from tests.support.pods import eventually, in_pods
from tests.support.specs import BATCH_DEPENDENT, arm

pytestmark = pytest.mark.cluster


def samples(site, name):
    found = {}
    for family in text_string_to_metric_families(site.scrape()):
        for sample in family.samples:
            if sample.labels.get("name") == name:
                keys = ("arm", "cell", "evidence", "percentile", "verdict", "reason")
                found[sample.name, *filter(None, map(sample.labels.get, keys))] = sample.value
    return found


def test_the_tutorial_runs_on_real_pods_and_its_metrics_agree_with_its_bundle(site, submit, tmp_path):
    (clone := tmp_path / "clone").mkdir()
    # tests/llama makes the local runs.
    tutorial.follow(clone, lambda step: not step.text.startswith(("parity run", "parity verify")))
    run = submit({"metadata": {"name": "llama"}})
    status, summary = run.status, run.summary()

    assert json.loads((clone / "out/cluster/summary.json").read_text()) == summary
    # So the quick start's pods would run too.
    files = (clone / tutorial.SPEC, CHECKOUT / "examples/quickstart.yaml")
    own, quick = (YAML(typ="safe").load(file)["spec"]["server"] for file in files)
    assert (own["image"], own["podTemplate"]) == (quick["image"], quick["podTemplate"])

    assert (status["phase"], status["verdict"], summary["verdict"]) == ("Completed", "Pass", "Pass"), summary[
        "findings"
    ]
    assert {c["type"]: c["status"] for c in status["conditions"]} == {
        "Finished": "True",
        "Passed": "True",
        "Reconciling": "False",
        "Stalled": "False",
    }
    assert status["bundle"]["url"] == f"s3://parity/runs/parity/llama/{run.uid}"
    assert {key: status[key] for key in summary["totals"]} == summary["totals"]
    blocks = summary["blocks"]
    assert [block["arm"] for block in blocks] == ["baseline", "fixed", "fixed", "baseline"]
    assert {block["node"] for block in blocks} == {status["node"]}
    assert all(block["devices"] == status["devices"] != [] for block in blocks)
    assert [(arm["name"], arm["mismatches"] > 0) for arm in summary["arms"]] == [
        ("baseline", True),
        ("fixed", False),
    ]
    assert all(cell["concurrencyReached"] for cell in summary["cells"])

    provenance = blocks[0]["provenance"]
    assert provenance["fileHashes"] == {"models/model.gguf": hashlib.sha256(model.gguf(2).read_bytes()).hexdigest()}
    assert provenance["command"][:3] == ["llama-server", "--model", "models/model.gguf"]
    assert provenance["command"][-5:] == ["--host", "0.0.0.0", "--port", "8000", "--metrics"]
    assert "sha256:" in provenance["imageDigest"]
    assert "listening" in (run.directory / "blocks/000-baseline/attempt-0/server.log").read_text()

    metrics = samples(site, "llama")
    assert [metrics["parity_verdict", verdict] for verdict in ("Pass", "Fail", "Inconclusive")] == [1, 0, 0]
    for cell in summary["cells"]:
        at = (cell["arm"], cell["id"])
        assert metrics["parity_checks", *at] == cell["outputs"]["checks"] > 0
        assert metrics["parity_mismatches", *at] == cell["outputs"]["mismatches"]
        assert metrics["parity_evidence_mismatches", *at, "tokens"] == cell["tokens"]["mismatches"]
        assert metrics["parity_latency_seconds", *at, "50"] == cell["latencySeconds"]["p50"]
        assert ("parity_latency_seconds", *at, "99") not in metrics
    with prometheus(tmp_path, site.operator_addresses()) as query:
        (total,) = query('sum(parity_mismatches{namespace="parity", name="llama"})')
    assert int(total["value"][1]) == summary["totals"]["mismatches"]
    assert site.scrape("/healthz").startswith("ok")

    header, row = (line.split() for line in site.kubectl("get", "pex", "llama").splitlines())
    assert header == ["NAME", "PHASE", "VERDICT", "MISMATCHES", "BLOCKS", "NODE", "AGE"]
    assert row[:6] == ["llama", "Completed", "Pass", str(status["mismatches"]), "4/4", status["node"]]
    reasons = [event["reason"] for event in run.events() if event["type"] == "Normal"]
    assert reasons == ["Accepted", *["StartingServer", "Measuring", "BlockComplete"] * 4, "Sealing", "Pass"]
    assert run.left_nothing()


@pytest.mark.thorough
def test_killing_the_operator_changes_neither_the_result_nor_the_metrics(site, submit):
    def kill_the_operator():
        for pod in site.operator_pods():
            site.kubectl("delete", "pod", pod["metadata"]["name"], "--force", "--grace-period=0")

    def results_once_it_leads():
        def scraped():
            with suppress(KeyError, httpx.HTTPError):
                return samples(site, "restarts")
            return None

        return eventually(scraped, "a leader")

    run = submit(in_pods("restarts", arm("broken", BATCH_DEPENDENT), arm("sound")))
    run.until(lambda status: status["step"] == "Measuring")
    kill_the_operator()
    run.until(lambda status: len(status["blocks"]) >= 3)
    kill_the_operator()
    summary = run.summary()

    assert (summary["verdict"], summary["reasons"], run.status["phase"]) == ("Fail", ["BatchDependent"], "Completed")
    assert [(b["arm"], b["attempt"], b["outcome"]) for b in summary["blocks"]] == [
        (name, 0, "Complete") for name in ("broken", "sound", "sound", "broken")
    ]
    assert [(each["checks"], each["mismatches"]) for each in summary["arms"]] == [(8, 8), (8, 0)]
    before = results_once_it_leads()
    kill_the_operator()
    assert results_once_it_leads() == before
    assert before["parity_reason", "BatchDependent"] == 1
