"""The configuration of a node's containerd, pod network and kubelet. It does without cgroups, which
belong to the host, so pods' CPU and memory limits are not enforced."""

import json
from pathlib import Path

from testbed.images import PAUSE
from testbed.state import ADDRESS, BRIDGE, SERVICE_RANGE, SUBNET


def write(directory: Path, containerd_root: Path, address: str) -> None:
    (directory / "cni").mkdir()
    (directory / "cni" / "pods.conflist").write_text(json.dumps(_network(address)))
    (directory / "kubelet.json").write_text(json.dumps(_kubelet(directory)))
    (directory / "containerd.toml").write_text(_containerd(directory, containerd_root))
    # runc tolerates read-only cgroups only in rootless mode, for which containerd has no setting.
    (directory / "runc").write_text('#!/bin/sh\nexec runc --rootless=true "$@"\n')
    (directory / "runc").chmod(0o755)


def _network(address: str) -> dict[str, object]:
    block = address.rpartition(".")[0]
    addresses = {
        "type": "host-local",
        "ranges": [[{"subnet": SUBNET, "rangeStart": f"{block}.2", "rangeEnd": f"{block}.254"}]],
        "routes": [{"dst": SERVICE_RANGE, "gw": ADDRESS}],
    }
    bridge = {"type": "bridge", "bridge": BRIDGE, "ipam": addresses}
    return {"cniVersion": "0.4.0", "name": "pods", "plugins": [bridge]}


def _kubelet(directory: Path) -> dict[str, object]:
    return {
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "containerRuntimeEndpoint": "unix:///run/containerd/containerd.sock",
        "volumePluginDir": str(directory / "volume-plugins"),
        "resolvConf": "",
        # Renewed every 5 s, well inside the controller manager's grace period.
        "nodeLeaseDurationSeconds": 20,
        # Only the cluster's own namespace can reach a kubelet.
        "authentication": {"anonymous": {"enabled": True}, "webhook": {"enabled": False}},
        "authorization": {"mode": "AlwaysAllow"},
        # The kernel is the host's: take it as it is.
        "featureGates": {"KubeletInUserNamespace": True},
        "cgroupsPerQOS": False,
        "enforceNodeAllocatable": [],
        "failSwapOn": False,
        "makeIPTablesUtilChains": False,
        "oomScoreAdj": 0,
        # So is the disk. However full it is, keep pods, and images that could not be pulled again.
        "localStorageCapacityIsolation": False,
        "evictionHard": {"memory.available": "100Mi"},
        "imageGCHighThresholdPercent": 100,
    }


def _containerd(directory: Path, root: Path) -> str:
    cri = 'plugins."io.containerd.grpc.v1.cri"'
    return f"""version = 2
root = "{root}"
# This plugin would create /opt/containerd on the host.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[{cri}]
sandbox_image = "{PAUSE}"
disable_apparmor = true
disable_cgroup = true
restrict_oom_score_adj = true

[{cri}.cni]
bin_dir = "/usr/lib/cni"
conf_dir = "{directory}/cni"

[{cri}.containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"

[{cri}.containerd.runtimes.runc.options]
BinaryName = "{directory}/runc"
"""
