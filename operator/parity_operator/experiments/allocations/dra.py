"""DRA: one ResourceClaim, which every server pod shares.

A claim stays on its devices while any pod lists it, even one whose containers do not use it. So a small holder pod
lists it from the first block to the last.
"""

from parity_operator.decision.manifests import TOOLS_IN_IMAGE, child, own_container, own_pod_metadata
from parity_operator.decision.obstacles import is_over
from parity_operator.experiments.allocations.per_pod import PerPod
from parity_operator.experiments.manifests.server import placed, server_container, template_of
from parity_operator.experiments.state import Run
from parity_operator.resources.kinds import CLAIM, POD, Object, is_leaving
from parity_runner.devices.device import Device

_REQUEST = "parity-device"
_SCHEDULING = ("affinity", "tolerations", "nodeSelector", "nodeName", "priorityClassName", "schedulerName")


class Dra(PerPod):
    def serving(self, run: Run) -> list[Object]:
        holder = self.holder(run)
        holding = holder and holder["spec"].get("nodeName") and not (is_leaving(holder) or is_over(holder))
        started = run.observed.child(POD, self.turn(run).pod)
        return self._held(run) + (super().serving(run) if holding or started else [])

    def between_blocks(self, run: Run) -> list[Object]:
        claim = run.observed.child(CLAIM, run.name())
        # No new pod can use a claim that is being deleted, and it goes only when its holder has.
        return [] if claim is None or is_leaving(claim) else self._held(run)

    def samples(self, run: Run) -> list[Object]:
        return self._held(run) + super().samples(run)

    def holder(self, run: Run) -> Object | None:
        return run.observed.child(POD, run.name("holder"))

    def claimed(self, run: Run) -> list[Device] | None:
        status = (run.observed.child(CLAIM, run.name()) or {}).get("status", {})
        server = run.observed.child(POD, self.turn(run).pod)
        if not server or server["metadata"]["uid"] not in (user["uid"] for user in status.get("reservedFor", ())):
            return None
        results = status.get("allocation", {}).get("devices", {}).get("results", ())
        entries = (run.observed.fleet.slice_entry(each["driver"], each["pool"], each["device"]) for each in results)
        devices = [entry and run.preset.from_slice(server["spec"]["nodeName"], entry) for entry in entries]
        return [device for device in devices if device] if all(devices) else []

    def _attach_devices(self, run: Run, template: Object) -> None:
        spec, resources = template["spec"], server_container(template).setdefault("resources", {})
        spec["resourceClaims"] = [*spec.get("resourceClaims", ()), _reference(run)]
        resources["claims"] = [*resources.get("claims", ()), {"name": _REQUEST}]

    def _held(self, run: Run) -> list[Object]:
        """A holder that has ended is left out, so that it is deleted and then made again."""
        holder = self.holder(run)
        return [_claim(run)] if holder and is_over(holder) else [_claim(run), _holder(run)]


def _reference(run: Run) -> Object:
    return {"name": _REQUEST, "resourceClaimName": run.name()}


def _claim(run: Run) -> Object:
    wanted = {
        "deviceClassName": run.accelerator.device_class or run.preset.device_class,
        "allocationMode": "ExactCount",
        "count": run.accelerator.count,
    }
    ids = run.accelerator.device_ids
    selectors = {"selectors": [{"cel": {"expression": run.preset.selector(ids)}}]} if ids else {}
    request = {"name": _REQUEST, "exactly": wanted | selectors}
    return child(run, CLAIM, run.name(), "claim", spec={"devices": {"requests": [request]}})


def _holder(run: Run) -> Object:
    """It has the server's scheduling constraints, since it chooses the node."""
    server = template_of(run, run.spec.arms[0].name)["spec"]
    wait = [f"{TOOLS_IN_IMAGE}/sh", "-c", f"trap 'exit 0' TERM; {TOOLS_IN_IMAGE}/sleep inf & wait"]
    spec = {key: server[key] for key in _SCHEDULING if key in server} | {
        "containers": [own_container(run, "holder", wait)],
        "resourceClaims": [_reference(run)],
        # They are not mounted. Listing them keeps the holder in a zone where the servers can have them.
        "volumes": [volume for volume in server.get("volumes", ()) if "persistentVolumeClaim" in volume],
        "imagePullSecrets": run.settings.runner.image_pull_secrets,
    }
    pod = child(run, POD, run.name("holder"), "holder", spec=spec)
    pod["metadata"] |= own_pod_metadata(run, "holder")
    return placed(run, pod)
