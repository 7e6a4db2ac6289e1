"""`make cluster-demo`: runs the quick start on a real cluster, and leaves its bundle in out/cluster-demo."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

from testbed import cluster, images, model
from testbed.errors import exit_with
from testbed.installation import Installation, installed
from testbed.state import VARIABLE

_EXAMPLE = images.CHECKOUT / "examples" / "quickstart.yaml"
_EXPERIMENT = "parityexperiment/quickstart"
_OUT = images.CHECKOUT / "out" / "cluster-demo"


def main() -> int:
    if VARIABLE in os.environ:
        return _inside()
    if reason := cluster.unavailable():
        print(f"error: {reason}; `make demo` runs the same experiment without one", file=sys.stderr)
        return 4
    model.gguf()
    needed = [images.product_image(), images.llama_image()]
    return cluster.run([sys.executable, "-m", "testbed.cluster_demo"], nodes=1, images=needed)


def _inside() -> int:
    print("Starting MinIO and installing the chart", flush=True)
    with installed() as site:
        site.offer_directory("models", model.gguf().parent)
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
    return {"Pass": 0, "Fail": 1, "Inconclusive": 3}[status["verdict"]]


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
