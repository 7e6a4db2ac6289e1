"""The real vLLM in a pod. An image of it would be slow to build and load, so the pod mounts its installation."""

import hashlib
import sys

import pytest

from testbed import model, venvs
from testbed.engines import vllm
from testbed.images import PRODUCT
from testbed.torch_programs import torch_environment
from tests.support.specs import experiment, matrix

pytestmark = [
    pytest.mark.cluster,
    pytest.mark.timeout(1200),
    pytest.mark.skipif(
        sys.version_info[:2] != (3, 11), reason="the mounted packages must suit the image's Python 3.11"
    ),
]


@pytest.mark.thorough
def test_log_probs_in_float32_are_found_to_depend_on_the_batch(site, submit):
    weights, environment = model.checkpoint(4), vllm.PROGRAM.environment()
    volumes = {
        "weights": weights,
        "vllm-packages": venvs.site_packages(environment),
        "torch-packages": venvs.site_packages(torch_environment()),
        "vllm-plugin": vllm.PROGRAM.folder,
    }
    for claim, directory in volumes.items():
        site.offer_directory(claim, directory)
    env = vllm.PROGRAM.env | {"PYTHONPATH": "/vllm-plugin:/vllm-packages:/torch-packages", "HOME": "/tmp"}
    mounts = [{"name": claim, "mountPath": f"/{claim}", "readOnly": True} for claim in volumes]
    pod = {
        "securityContext": {"runAsNonRoot": True},
        "containers": [{"name": "server", "volumeMounts": mounts}],
        "volumes": [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in volumes],
    }
    server = {
        "engine": "vllm",
        "image": PRODUCT,
        # Not the product's own environment, whose packages vLLM would see.
        "command": ["/usr/bin/python3", "-m", "vllm.entrypoints.cli.main", "serve", "/weights"],
        "args": vllm.FLAGS.split(),
        "env": [{"name": name, "value": value} for name, value in env.items()],
        "hashPaths": ["/weights/model.safetensors"],
        "podTemplate": {"spec": pod},
    }
    workload = matrix(inputs=(24,), outputs=(12,), concurrency=(4,), compare=["tokens", "text", "logprobs"])
    manifest = experiment({"name": "float32", "args": ["--dtype", "float32"]}, server=server, workloads=[workload])
    run = submit(manifest | {"metadata": {"name": "vllm"}})
    site.kubectl("wait", "--for=condition=Finished", "--timeout=1000s", "parityexperiment/vllm")
    status, summary = run.status, run.summary()

    assert (status["verdict"], status["reasons"]) == ("Fail", ["BatchDependent"]), status
    assert [finding["reason"] for finding in summary["findings"]] == ["BatchDependent"]
    assert [cell["achievedConcurrency"] for cell in summary["cells"]] == [4]
    digest = hashlib.sha256((weights / "model.safetensors").read_bytes()).hexdigest()
    for block in summary["blocks"]:
        assert (block["outcome"], block["provenance"]["engineVersion"]) == ("Complete", "0.35.0")
        assert block["provenance"]["fileHashes"] == {"/weights/model.safetensors": digest}
