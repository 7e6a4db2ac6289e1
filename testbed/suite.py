"""`make test`: runs most tests, then those on real engines, and then the rest inside two clusters at once."""

import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from testbed import cluster, engines, images, model, tools
from testbed.compatibility import released
from testbed.engines import vllm
from testbed.errors import exit_with
from testbed.images import Image

_PYTEST = (sys.executable, "-m", "pytest", "--quiet")
_WORKERS = ("--numprocesses=4", "--dist=worksteal")
# A file starts its engine once, and an engine keeps a core busy.
_ENGINE_WORKERS = ("--numprocesses=2", "--dist=loadfile", "-o", "testpaths=tests/real")
_NOTHING_SELECTED = 5
# Should this process be killed, its children end too.
_AS_A_CHILD = ("setpriv", "--pdeathsig=TERM")
# Linux shares the CPU between sessions first, so a low priority needs a session of its own that has one too.
_ON_SPARE_CPU = ("setsid", "sh", "-c", '{ echo 19 >/proc/self/autogroup; } 2>/dev/null; exec nice -n 19 "$@"', "sh")


def _first_images() -> list[Image]:
    return [images.product_image(), images.llama_image()]


def _second_images() -> list[Image]:
    return [images.product_image(), *([] if released.unavailable() else [released.image()])]


# Many cluster tests stop the operator or take whole nodes, so they cannot overlap within one cluster.
_CLUSTERS = {"cluster and not second_cluster": _first_images, "cluster and second_cluster": _second_images}


def main() -> int:
    """Arguments go to pytest, in every tier."""
    arguments = sys.argv[1:]
    wanted = [marks for marks in _CLUSTERS if not arguments or _selects_something(marks, arguments)]
    unavailable = cluster.unavailable() if wanted else None
    with ThreadPoolExecutor(1) as background:
        if not arguments:
            background.submit(_install_engines)  # If it fails, the tests that need them say so.
        prepared = [background.submit(_prepare, marks, arguments) for marks in wanted if not unavailable]
        first = "not cluster and not real" + (" and not unhurried" if prepared else "")
        statuses = [subprocess.call([*_PYTEST, "-m", first, *_WORKERS, *arguments])]
        statuses.append(subprocess.call([*_PYTEST, "-m", "real", *_ENGINE_WORKERS, *arguments]))
    if prepared:
        unhurried = [*_AS_A_CHILD, *_ON_SPARE_CPU, *_PYTEST, "-m", "unhurried", "--timeout=1800", *arguments]
        statuses += _side_by_side([*(each.result() for each in prepared), unhurried])
    if unavailable:
        print("!" * 79, f"THE CLUSTER TESTS DID NOT RUN: {unavailable}.", "!" * 79, sep="\n", file=sys.stderr)
        statuses.append(int(os.environ.get("CI") == "true"))
    return max(0 if status == _NOTHING_SELECTED and arguments else abs(status) for status in statuses)


def _install_engines() -> None:
    """Much of that is waiting for downloads, which the first tests can make use of."""
    for name in engines.names():
        engines.find(name).launch(4)


def _cluster_tests(marks: str, arguments: list[str]) -> list[str]:
    return [*_PYTEST, "-m", marks, "-o", "testpaths=tests/cluster", *arguments]


def _selects_something(marks: str, arguments: list[str]) -> bool:
    collecting = subprocess.run([*_cluster_tests(marks, arguments), "--collect-only"], capture_output=True)
    return collecting.returncode != _NOTHING_SELECTED


def _prepare(marks: str, arguments: list[str]) -> list[str]:
    """Installs and builds what a cluster needs, since it has no network. Gives the command that runs its tests."""
    model.gguf(2)
    vllm.launch(4)
    tools.bin_dir("prometheus")
    options = ["--nodes=3", *(f"--image={image.archive}" for image in _CLUSTERS[marks]())]
    launch = [*_AS_A_CHILD, sys.executable, "-m", "testbed.cluster"]
    return [*launch, *options, "--", *_cluster_tests(marks, arguments)]


def _side_by_side(commands: list[list[str]]) -> list[int]:
    """The first command's output is shown as it comes, and the others' after it."""
    with ExitStack() as stack:
        logs = [stack.enter_context(tempfile.TemporaryFile()) for _ in commands[1:]]
        running = [
            subprocess.Popen(each, stdout=log, stderr=log) for each, log in zip(commands, [None, *logs], strict=True)
        ]
        statuses = [process.wait() for process in running]
        for log in logs:
            log.seek(0)
            sys.stdout.buffer.write(log.read())
    return statuses


if __name__ == "__main__":
    exit_with(main)
