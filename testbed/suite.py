"""`make test`: runs the tests that need no cluster, and then the rest inside one."""

import os
import subprocess
import sys

from testbed import cluster, images, model, tools
from testbed.compatibility import released
from testbed.errors import exit_with

_PYTEST = (sys.executable, "-m", "pytest", "--quiet")
_NOTHING_SELECTED = 5


def main() -> int:
    """Arguments go to pytest, in both tiers."""
    statuses = [subprocess.call([*_PYTEST, "-m", "not cluster", "--numprocesses=3", *sys.argv[1:]])]
    if reason := cluster.unavailable():
        print("!" * 79, f"THE CLUSTER TESTS DID NOT RUN: {reason}.", "!" * 79, sep="\n", file=sys.stderr)
        statuses.append(int(os.environ.get("CI") == "true"))
    else:
        # There is no network inside the cluster.
        model.gguf(2)
        tools.bin_dir("prometheus")
        if not released.unavailable():
            released.image()
        needed = [images.product_image(), images.llama_image()]
        statuses.append(cluster.run([*_PYTEST, "-m", "cluster", "tests/cluster", *sys.argv[1:]], 3, needed))
    return max(0 if status == _NOTHING_SELECTED and sys.argv[1:] else abs(status) for status in statuses)


if __name__ == "__main__":
    exit_with(main)
