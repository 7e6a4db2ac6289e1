"""Puts a test accelerator on every node."""

import json
import sys
from functools import partial

from testbed.accelerators.kinds import DEVICES_PER_NODE, DRA, Kind
from testbed.accelerators.ledger import Ledger
from testbed.api import Api
from testbed.cluster import Cluster
from testbed.daemons import Daemon
from testbed.images import CHECKOUT

_DEVICE_CLASS = {
    "apiVersion": "resource.k8s.io/v1",
    "kind": "DeviceClass",
    "metadata": {"name": DRA.resource},
    "spec": {"selectors": [{"cel": {"expression": f"device.driver == '{DRA.resource}'"}}]},
}


def offer(cluster: Cluster, kind: Kind) -> Ledger:
    """Start the drivers that are not running yet, and return once their devices can be had. They end with the
    cluster, and do not register again with a kubelet that was restarted."""
    if kind is DRA:
        cluster.kubectl("apply", "--filename=-", stdin=json.dumps(_DEVICE_CLASS))
    drivers = {node: Daemon(cluster.state, f"{node}-{kind.name}") for node in cluster.nodes}
    for node, driver in drivers.items():
        if not driver.pid:
            module = f"testbed.accelerators.{kind.name}"
            driver.start(*cluster.enter(node), "env", f"--chdir={CHECKOUT}", sys.executable, "-m", module, node)
    for node, driver in drivers.items():
        driver.wait_until(partial(_offered, Api(cluster.state), kind, node), f"{node} to offer {kind.resource}")
    return kind.ledger(cluster.state)


def _offered(api: Api, kind: Kind, node: str) -> bool:
    if kind is DRA:
        return any(each["spec"]["nodeName"] == node for each in api.items("resourceslices"))
    return bool(api.get(f"nodes/{node}")["status"]["allocatable"].get(kind.resource) == str(DEVICES_PER_NODE))
