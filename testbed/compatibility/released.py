"""The released commit, taken from this checkout's git history and kept in the cache."""

import shutil
import sys
import tempfile
import tomllib
from pathlib import Path

from testbed import cache
from testbed.images import CHECKOUT, Image, build_context, cached_image, product_image
from testbed.processes import call, succeeds

COMMIT = "4c641285e6a1b5bba2aa051c8561244f0682ffd5"
NAME = COMMIT[:7]

# What the released code imports, directly or not, and the present code does not depend on.
_OWN_DEPENDENCIES = ("pygal==3.1.3", "importlib-metadata==10.2.0", "lazy-importer==0.1.0", "zipp==4.1.2")
_DOCKERFILE = f"""ARG BASE_IMAGE
FROM ${{BASE_IMAGE}}
USER 0
COPY source /usr/src/released
RUN pip install --no-cache-dir --no-deps --force-reinstall /usr/src/released {" ".join(_OWN_DEPENDENCIES)} \\
    && rm /opt/parity/tools/*.sh \\
    && install --mode=644 /usr/src/released/runner/parity_runner/shell/*.sh /opt/parity/tools/
USER 65532:65532
"""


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


def image() -> Image:
    """The present image with the released package in place of its own. The two share all large layers, so this one
    is quick to build and to load, and is built again only when those layers change."""

    def fill(context: Path) -> None:
        (context / "Dockerfile").write_text(_DOCKERFILE)
        for file in build_context(root := source()):
            (copy := context / "source" / file.relative_to(root)).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(file, copy)

    dependencies = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]["dependencies"]
    inputs = [_DOCKERFILE, (CHECKOUT / "Dockerfile").read_text(), *dependencies]
    return cached_image("released", f"localhost/fleet-parity:{NAME}", inputs, fill, product_image())
