"""What keeps a pod from starting shows in status, and the wait ends at its deadline."""

from dataclasses import replace

import pytest

from tests.support.pods import in_pods
from tests.support.specs import arm

pytestmark = [pytest.mark.cluster, pytest.mark.second_cluster]

WAITING = {"timeouts": {"scheduling": "45s"}, "shareNode": True}


def test_each_obstacle_is_named_while_it_lasts_and_again_at_the_deadline(site, submit):
    quota = replace(site, namespace="quota")
    quota.prepare_namespace()
    quota.apply(
        {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "none"}, "spec": {"hard": {"pods": "0"}}}
    )
    from_secret = [{"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "no-key", "key": "key"}}}]
    volumes = [{"name": "scripted", "secret": {"secretName": "no-volume"}}]
    huge = {"spec": {"containers": [{"name": "server", "resources": {"requests": {"cpu": "999"}}}]}}
    never = {"spec": {"containers": [{"name": "server", "imagePullPolicy": "Never"}]}}
    hold = {"type": "cpu", "allocation": "Hold"}
    last_arm_has_no_image = (arm("a"), arm("b", image="localhost/absent:1", podTemplate=never))
    cases = {
        "Insufficient cpu": in_pods("huge", arm("a", podTemplate=huge), **WAITING),
        "the image localhost/absent:1 cannot be pulled": in_pods(
            "image", *last_arm_has_no_image, accelerator=hold, **WAITING
        ),
        'secret "no-key" not found': in_pods("key", arm("a", env=from_secret), **WAITING),
        'secret "no-volume" not found': in_pods("volume", template={"volumes": volumes}, **WAITING),
        'secret "no-store" not found': in_pods(
            "store", artifacts={"url": "s3://parity", "secretName": "no-store"}, **WAITING
        ),
        'violates PodSecurity "restricted': in_pods("root", template={"securityContext": {"runAsUser": 0}}, **WAITING),
    }
    runs = {words: submit(manifest) for words, manifest in cases.items()}
    runs["exceeded quota: none"] = submit(in_pods("quota", **WAITING), quota)

    for words, run in runs.items():
        status = run.finished()
        assert any(words in event["message"] for event in run.events() if event["reason"] == "Waiting"), run.events()
        assert words in status["message"]
        assert "did not start within 45s" in status["message"]
        assert (status["phase"], status["verdict"]) == ("Errored", "Inconclusive")
        assert "Complete" not in str(status["blocks"])


def test_experiments_queue_for_a_node_and_a_finished_one_expires(site, submit):
    node = {"type": "cpu", "nodeName": "node-b"}
    first = submit(in_pods("first", arm("a", "--fault=never-ready"), accelerator=node))
    first.until(lambda status: status["step"] == "Measuring")
    second = submit(in_pods("second", accelerator=node, ttlSecondsAfterFinished=0))

    assert second.saying("Queued")["message"] == "Queued for a node: parity/first is using node-b"
    assert second.children(role="server") == []
    first.delete()
    bundle = second.until(lambda status: status["phase"] == "Running")["bundle"]["url"]
    site.kubectl("wait", "--for=delete", "--timeout=200s", "pex/second")

    site.download(bundle, second.directory)
    assert '"verdict": "Pass"' in (second.directory / "summary.json").read_text()
