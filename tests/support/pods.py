"""Experiments against the scripted server in pods, and a handle for following one on the real cluster."""

import json
import subprocess
import sys
import time

from testbed.images import PRODUCT
from tests.support import specs

SCRIPTED_VOLUME = "scripted"


def in_pods(name, *arms, template=None, **fields):
    """The product's own image has Python, so the scripted server needs only its directory."""
    manifest = specs.experiment(*arms, **fields)
    manifest["metadata"]["name"] = name
    container = {"name": "server", "volumeMounts": [{"name": "scripted", "mountPath": "/scripted"}]}
    pod = {
        "securityContext": {"runAsNonRoot": True},
        "containers": [container],
        "volumes": [{"name": "scripted", "persistentVolumeClaim": {"claimName": SCRIPTED_VOLUME}}],
    }
    server = manifest["spec"]["server"]
    server["command"] = ["python3", "-S", "/scripted/server.py", *server["command"][3:]]
    server |= {"image": PRODUCT, "podTemplate": {"spec": pod | (template or {})}}
    return manifest


def eventually(probe, what, seconds=240):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, f"gave up waiting for {what() if callable(what) else what}"
        time.sleep(0.3)
    return found


class Submitted:
    def __init__(self, site, manifest, directory):
        self.site = site
        self.name = manifest["metadata"]["name"]
        self.directory = directory / self.name
        site.apply(manifest)
        self.uid = site.get("pex", self.name)["metadata"]["uid"]

    @property
    def status(self):
        return self.site.get("pex", self.name).get("status", {})

    def until(self, holds, what="a status"):
        last = {}

        def probe():
            last.clear()
            last.update(self.status)
            held = holds(last) if last else False
            assert held or last.get("step") != "Done", f"{self.name} ended before {what}: {last}"
            return held

        eventually(probe, lambda: f"{what} of {self.name}; the last was {last}")
        return last

    def saying(self, words):
        return self.until(lambda status: words in status["message"], f"the message {words!r}")

    def finished(self):
        return self.until(lambda status: status["step"] == "Done", "the end")

    def children(self, kinds="pods", role=None):
        selector = f"fleetparity.dev/uid={self.uid}" + (f",fleetparity.dev/role={role}" if role else "")
        return self.site.get(kinds, "--selector", selector)["items"]

    def left_nothing(self):
        eventually(lambda: not self.children("pods,jobs,resourceclaims"), f"the children of {self.name} to go", 90)
        return True

    def events(self):
        events = self.site.get("events", "--field-selector", f"involvedObject.uid={self.uid}")["items"]
        return sorted(events, key=lambda event: int(event["metadata"]["resourceVersion"]))

    def patch(self, **spec):
        self.site.kubectl("patch", "pex", self.name, "--type=merge", "--patch", json.dumps({"spec": spec}))

    def delete(self):
        self.site.kubectl("delete", "pex", self.name, "--ignore-not-found", "--wait=false")

    def summary(self):
        """Fetches the bundle from MinIO into `directory`, and verifies it."""
        bundle = self.finished()["bundle"]
        self.site.download(bundle["url"], self.directory)
        command = [sys.executable, "-m", "parity_runner", "verify", "--json", self.directory]
        verified = json.loads(subprocess.run(command, capture_output=True).stdout)
        assert verified["intact"], verified
        assert verified["manifestSha256"] == bundle["manifestSha256"]
        return json.loads((self.directory / "summary.json").read_text())
