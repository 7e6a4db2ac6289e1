"""`make cluster-demo`: runs the quick start on a real cluster, and leaves its bundle in out/cluster-demo. With
DEVICES=plugin or DEVICES=dra it asks for a test accelerator, for which other pods compete."""

import argparse
import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

from ruamel.yaml import YAML

from testbed import cluster, images, model
from testbed.accelerators.audit import disagreements
from testbed.accelerators.drivers import offer
from testbed.accelerators.kinds import DEVICES_PER_NODE, KINDS, PLUGIN, Kind
from testbed.accelerators.ledger import Ledger
from testbed.accelerators.servers import on_its_cards
from testbed.accelerators.tenants import tenants
from testbed.errors import exit_with
from testbed.installation import Installation, installed
from testbed.state import VARIABLE

_EXAMPLE = images.CHECKOUT / "examples" / "quickstart.yaml"
_EXPERIMENT = "parityexperiment/quickstart"
_OUT = images.CHECKOUT / "out" / "cluster-demo"


def main() -> int:
    parser = argparse.ArgumentParser(prog="make cluster-demo", description=__doc__)
    parser.add_argument("devices", nargs="?", choices=KINDS, metavar="DEVICES")
    kind = KINDS.get(parser.parse_args().devices)
    if VARIABLE in os.environ:
        return _inside(kind)
    if reason := cluster.unavailable():
        print(f"error: {reason}; `make demo` runs the same experiment without one", file=sys.stderr)
        return 4
    model.gguf()
    needed = [images.product_image(), images.llama_image()]
    return cluster.run([sys.executable, "-m", "testbed.cluster_demo", *sys.argv[1:]], nodes=1, images=needed)


def _inside(kind: Kind | None) -> int:
    print("Starting MinIO and installing the chart", flush=True)
    with installed() as site:
        site.offer_directory("models", model.gguf().parent)
        with ExitStack() as stack:
            if kind:
                print(f"Offering {DEVICES_PER_NODE} test devices as {kind.resource}, to other tenants too", flush=True)
                offer(site.cluster, kind)
                stack.enter_context(tenants(site.cluster, kind, site.cluster.nodes[0]))
                _apply_with(site, kind)
            else:
                _show(site, "apply", "--filename", str(_EXAMPLE.relative_to(images.CHECKOUT)))
            _wait(site)
        _show(site, "get", "parityexperiments")
        status = site.get(_EXPERIMENT)["status"]
        if "manifestSha256" not in status.get("bundle", {}):
            print(f"error: {status['message']}", file=sys.stderr)
            return 4
        shutil.rmtree(_OUT, ignore_errors=True)
        site.download(status["bundle"]["url"], _OUT)
        print("\nFrom the operator's /metrics:")
        shown = ("parity_verdict", "parity_checks", "parity_mismatches")
        print(*(line for line in site.scrape().splitlines() if line.startswith(shown)), sep="\n")
    for command in ("report", "verify"):
        print(f"\n$ parity {command} out/cluster-demo", flush=True)
        if failed := subprocess.call([sys.executable, "-m", "parity_runner", command, _OUT]):
            return failed
    if kind and not _audit(kind.ledger(site.cluster.state), status["allocation"]):
        return 1
    return {"Pass": 0, "Fail": 1, "Inconclusive": 3}[status["verdict"]]


def _apply_with(site: Installation, kind: Kind) -> None:
    manifest = YAML(typ="safe").load(_EXAMPLE)
    manifest["spec"]["accelerator"] = {"type": kind.type}
    on_its_cards(site, kind, manifest)
    if kind is PLUGIN:
        # An RNGD pod would default to Unconfined, which the restricted level refuses.
        pod = manifest["spec"]["server"]["podTemplate"]["spec"]
        pod["securityContext"]["seccompProfile"] = {"type": "RuntimeDefault"}
    print(f"\n$ kubectl apply --filename -  # {_EXAMPLE.name}, with accelerator.type: {kind.type}", flush=True)
    site.apply(manifest)


def _audit(ledger: Ledger, allocation: str) -> bool:
    blocks = json.loads((_OUT / "summary.json").read_text())["blocks"]
    print(f"\nThe bundle's devices, under {allocation}:")
    for block in blocks:
        print(f"  {', '.join(block['devices']) or 'none'}  block {block['index']} ({block['arm']})")
    print("The driver's own record:")
    for grant in ledger.grants():
        print(f"  {', '.join(grant.devices)}  {grant.namespace}/{grant.owner}")
    problems = disagreements(blocks, ledger, "quickstart-")
    for problem in problems:
        print(f"error: {problem}", file=sys.stderr)
    if not problems:
        others = len(ledger.meanwhile("quickstart-"))
        print(f"They agree: all {len(blocks)} blocks had one device, while {others} other pods came and took one.")
    return not problems


def _show(site: Installation, *args: str) -> None:
    print(f"\n$ kubectl {' '.join(args)}\n{site.kubectl(*args).rstrip()}", flush=True)


def _wait(site: Installation) -> None:
    arguments = ("wait", "--for=condition=Finished", "--timeout=30m", _EXPERIMENT)
    print(f"\n$ kubectl {' '.join(arguments)}", flush=True)
    said = ""
    with ThreadPoolExecutor(1) as threads:
        finished = threads.submit(site.kubectl, *arguments)
        while wait([finished], timeout=3).not_done:
            if (message := site.get(_EXPERIMENT).get("status", {}).get("message", "")) != said:
                print(f"  {(said := message)}", flush=True)
    print(finished.result().rstrip())


if __name__ == "__main__":
    exit_with(main)
