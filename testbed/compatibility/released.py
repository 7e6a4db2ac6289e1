"""The released commit, taken from this checkout's git history and kept in the cache."""

import shutil
import sys
import tempfile
from pathlib import Path

from testbed import cache
from testbed.images import CHECKOUT
from testbed.processes import call, succeeds

COMMIT = "4c641285e6a1b5bba2aa051c8561244f0682ffd5"
NAME = COMMIT[:7]

# What the released code imports and the present code does not depend on.
_OWN_DEPENDENCIES = ("pygal==3.1.3", "importlib-metadata==10.2.0", "zipp==4.1.2")


def unavailable() -> str | None:
    """Why the released commit cannot be used here."""
    if shutil.which("git") and succeeds("git", "-C", CHECKOUT, "cat-file", "-e", f"{COMMIT}^{{commit}}"):
        return None
    return f"this checkout's git history lacks the released commit {NAME}; `git fetch --unshallow` gets it"


def source() -> Path:
    def build(directory: Path) -> None:
        with tempfile.NamedTemporaryFile(suffix=".tar") as archive:
            call("git", "-C", CHECKOUT, "archive", f"--output={archive.name}", COMMIT)
            call("tar", "--extract", f"--file={archive.name}", f"--directory={directory}")

    return cache.entry(f"released/{NAME}/source", build)


def packages() -> Path:
    """A directory for PYTHONPATH. All other dependencies come from the present environment."""

    def build(directory: Path) -> None:
        cache.note(f"installing the released commit {NAME}")
        options = ("--no-deps", "--no-build-isolation", f"--target={directory}")
        call(sys.executable, "-m", "pip", "install", *options, source(), *_OWN_DEPENDENCIES)

    key = cache.digest(sys.implementation.cache_tag, *_OWN_DEPENDENCIES)
    return cache.entry(f"released/{NAME}/packages-{key}", build)
