"""Distances on their way from the Jobs to status and metrics, and a reference that cannot be used."""

import shutil
import socket

import pytest

from parity_operator.resources.kinds import EXPERIMENT
from parity_operator.runtime.slim import pack_results
from parity_runner.base.errors import BadInput
from parity_runner.bundle.reader import require
from parity_runner.bundle.store import Store
from parity_runner.formats.drift import FarthestDrift
from parity_runner.formats.jobs import JobOrder, JobResult, digest_of
from parity_runner.formats.summary import Summary
from parity_runner.pod import job
from tests.operator.world import Nights, World, finish
from tests.support.lab import Lab
from tests.support.specs import arm, experiment, fault, quirk

SIZES = {"inputTokens": [16], "outputTokens": 16, "sequences": 8}


def against(reference):
    return [{"name": "d", "distance": {"reference": str(reference)}}]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    arms = arm("a", "--softmax", quirk("rounds:size=100")), arm("b", "--softmax", fault("splice:batch=2,at=5"))
    with Lab(tmp_path_factory.mktemp("distance")) as lab:
        lab.run(experiment(*arms, workloads=[{"name": "d", "distance": SIZES}], gates={"allowRounding": True}))
        return lab.bundle


def test_a_digest_has_every_path_and_what_became_of_each_mismatch(bundle):
    summary = require(Store(str(bundle)), "summary.json", Summary)

    digest = digest_of(summary, "0" * 64)

    paths = summary.comparisons[0].distance.paths
    assert [(d.arm, d.against, d.path, d.kl, d.floor) for d in digest.distances] == [
        ("b", "a", each.path, each.kl, each.floor) for each in paths
    ]
    assert {name: [key for key, count in each.items() if count] for name, each in digest.rescored.items()} == {
        "a": ["Rounding"],
        "b": ["Corrupted"],
    }
    assert {each.name: each.mismatches for each in summary.arms} == {
        name: sum(each.values()) for name, each in digest.rescored.items()
    }
    (packed,) = pack_results({"data": {"seal": JobResult(job="seal", digest=digest).model_dump_json()}})
    cut = packed.unpacked(1).digest
    assert (len(cut.distances), cut.cells, cut.omitted_cells) == (1, [], packed.cells - 1)
    assert packed.unpacked(packed.cells).digest == digest


def test_a_runs_drift_reaches_its_status_and_what_was_not_measured_has_no_series():
    world, share = Nights(), {"estimate": 0.2, "low": 0.1, "high": 0.4}
    unmeasured = dict.fromkeys(("kl", "logprobChange", "coveredMass"))
    known = {"arm": "a", "workload": "m", "basis": "tokens", "targets": 3, "tokens": 10, "top1Disagreement": share}
    world.actors.drift = [FarthestDrift.model_validate(known | unmeasured | {"sequences": 2})]

    (found,) = world.night()["baselineDistance"]

    assert {name: value for name, value in found.items() if value is not None} == known
    assert {each for each in world.series() if "distance" in each[0]} == {
        ("parity_run_distance_top1_disagreement", "default", "nightly", "a", "m", "tokens", bound) for bound in share
    }


def test_a_local_reference_is_refused_before_anything_starts():
    world, nights = World(), Nights(spec={"workloads": against("out/gpu")})
    world.submit("local", workloads=against("out/gpu"))
    nights.idle()

    assert (
        "spec.workloads[0]: a cluster reads a reference only from a store"
        in world.reach("local", step="Done")["message"]
    )
    assert "spec.template.spec.workloads[0]: a cluster reads" in nights.schedule["status"]["message"]
    assert world.children() == nights.store.all(EXPERIMENT) == []


def test_an_experiment_with_a_reference_in_the_store_is_carried_out():
    world = World()
    world.submit("remote", accelerator={"type": "nvidia"}, workloads=against("s3://bucket/gpu"))

    world.reach("remote", message="Checking the store and verifying the reference")
    assert world.reach("remote", step="Done")["verdict"] == "Pass"


def opened(reference, directory):
    class Api:
        async def owner(self, plural):
            return experiment(arm("a", "--softmax"), workloads=against(reference))

    order = JobOrder(task="open", job="j", namespace="n", owner="o", config_map="c", bundle=str(directory))
    return finish(job.carry_out(order, Api()))


def test_the_opening_job_names_a_damaged_reference(bundle, tmp_path):
    (damaged := shutil.copytree(bundle, tmp_path / "damaged")).joinpath("summary.json").write_text("{}")

    with pytest.raises(BadInput, match=r"workloads\[0\].distance.reference: .*damaged: is not intact \(summary.json"):
        opened(damaged, tmp_path / "out")


def test_the_opening_job_is_tried_again_if_the_references_store_does_not_answer(tmp_path, monkeypatch):
    monkeypatch.setattr("parity_runner.fleet.reference._RETRY_SECONDS", 0)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        endpoint = f"http://127.0.0.1:{closed.getsockname()[1]}"
        keys = {"AWS_ACCESS_KEY_ID": "test-key", "AWS_SECRET_ACCESS_KEY": "test-secret", "AWS_REGION": "us-east-1"}
        for name, value in (keys | {"AWS_ENDPOINT_URL": endpoint, "AWS_ENDPOINT_URL_S3": endpoint}).items():
            monkeypatch.setenv(name, value)

        result = opened("s3://bucket/gpu", tmp_path)

    assert result.outcome == "Interrupted"
    assert result.message.startswith("spec.workloads[0].distance.reference: s3://bucket/gpu")
