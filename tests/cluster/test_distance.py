"""An experiment is measured against an earlier one's bundle in the store."""

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.pods import eventually, in_pods
from tests.support.specs import arm, fault

pytestmark = [pytest.mark.cluster, pytest.mark.second_cluster]


def measuring(name, *plants, gates=None, **distance):
    workloads = [{"name": "d", "distance": distance}]
    return in_pods(name, arm("a", "--softmax", *plants), workloads=workloads, gates=gates or {}, shareNode=True)


@pytest.mark.thorough
def test_a_reference_is_read_from_the_store_and_the_distance_is_a_metric(site, submit):
    first = submit(measuring("near", inputTokens=[16], outputTokens=16, sequences=8)).finished()
    assert first["verdict"] == "Pass", first["message"]
    url, limit = first["bundle"]["url"], {"maxDistance": {"kl": 0.001}}
    lost = submit(measuring("lost", reference=f"{url}-gone"))
    far = submit(measuring("far", fault("skew:size=600"), gates=limit, reference=url))

    assert (lost.finished()["phase"], lost.status.get("blocks", [])) == ("Errored", [])
    assert f"spec.workloads[0].distance.reference: {url}-gone: is not a bundle" in lost.status["message"]
    summary = far.summary()
    assert (summary["reasons"], summary["datasets"]) == (["TooFar"], {"d": first["bundle"]["manifestSha256"]})

    def served():
        samples = (each for family in text_string_to_metric_families(site.scrape()) for each in family.samples)
        return {
            tuple(each.labels[label] for label in ("against", "path", "load", "bound")): each.value
            for each in samples
            if (each.name, each.labels.get("name")) == ("parity_distance_kl", "far")
        }

    metrics = eventually(served, "its metrics")
    for path in summary["comparisons"][0]["distance"]["paths"]:
        place = ("(reference)", path["path"], "loaded" if path["underLoad"] else "alone")
        assert {bound: metrics[*place, bound] for bound in path["kl"]} == path["kl"]
    assert metrics["(reference)", "decode", "alone", "floor"] == 0
