"""The container images that the cluster runs, as docker-archive files cached by a hash of their
inputs. `python -m testbed.images NAME...` builds them and prints the archives' paths."""

import argparse
import os
import platform
import re
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from testbed import cache, model, tools
from testbed.buildah import CA_BUNDLE, Image, buildah
from testbed.errors import TestbedError, exit_with
from testbed.processes import call

__all__ = ["Image", "base_image", "llama_image", "pause_image", "product_image"]

PRODUCT = "localhost/fleet-parity:dev"
LLAMA = "localhost/llama-server:dev"
PAUSE = "localhost/pause:dev"

CHECKOUT = Path(__file__).resolve().parent.parent
# More than one, because a concurrent caller may be about to import an older archive.
_ARCHIVES_KEPT = 3

_MMDEBSTRAP = (
    "mmdebstrap",
    "--variant=essential",
    "--include=apt,python3,python3-venv,python-is-python3,ca-certificates",
    *(f"--dpkgopt=path-exclude=/usr/share/{name}/*" for name in ("doc", "info", "locale", "man")),
    "bookworm",
)
_BASE_DOCKERFILE = f"""FROM scratch
ADD root.tar /
ENV PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin PIP_CERT={CA_BUNDLE}
"""
_PAUSE_DOCKERFILE = """FROM scratch
COPY bin /bin
ENV PATH=/bin
USER 65532:65532
ENTRYPOINT ["sleep", "inf"]
"""
_LLAMA_DOCKERFILE = """ARG BASE_IMAGE
FROM ${BASE_IMAGE}
COPY llama /opt/llama
ENV PATH=/opt/llama/bin:$PATH
USER 65532:65532
ENTRYPOINT ["llama-server"]
"""


def base_image() -> Image:
    """Plain Debian with Python, in place of the registry's python image."""

    def fill(context: Path) -> None:
        (context / "Dockerfile").write_text(_BASE_DOCKERFILE)
        call("unshare", "--mount", *_MMDEBSTRAP, context / "root.tar")

    # Tagged by its inputs, so that the layer store cannot offer an outdated base under its name.
    inputs = (_BASE_DOCKERFILE, *_MMDEBSTRAP)
    return cached_image("base", f"localhost/parity-base:{cache.digest(*inputs)}", inputs, fill)


def pause_image() -> Image:
    """Every pod's sandbox. It holds all of busybox, so it also suits pods that need only a shell."""

    def fill(context: Path) -> None:
        (context / "Dockerfile").write_text(_PAUSE_DOCKERFILE)
        busybox = context / "bin" / "busybox"
        _place(busybox, Path("/bin/busybox").read_bytes(), context, 0o755)
        for applet in set(call(busybox, "--list").split()) - {"busybox"}:
            busybox.with_name(applet).symlink_to("busybox")

    return cached_image("pause", PAUSE, [_PAUSE_DOCKERFILE], fill)


def product_image() -> Image:
    """The checkout as it is now, built by the real Dockerfile."""
    # Read once, so that an edit during the build cannot make the image differ from its hash.
    files = {str(path.relative_to(CHECKOUT)): path.read_bytes() for path in build_context(CHECKOUT)}

    def fill(context: Path) -> None:
        for name, content in files.items():
            _place(context / name, content, context, 0o644)

    return cached_image("product", PRODUCT, [*files, *files.values()], fill, base_image())


def llama_image() -> Image:
    """The base with `llama-server`, for this machine's CPU only. Mount a model from the host."""
    prefix = tools.bin_dir("llama").parent

    def fill(context: Path) -> None:
        (context / "Dockerfile").write_text(_LLAMA_DOCKERFILE)
        for path in (prefix / "bin" / "llama-server", *_loaded_libraries(prefix)):
            _place(context / "llama" / path.relative_to(prefix), path.read_bytes(), context, 0o755)

    features = re.findall(r"^(?:vendor_id|flags|Features).*", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return cached_image("llama", LLAMA, [_LLAMA_DOCKERFILE, prefix.name, *features[:2]], fill, base_image())


def build_context(checkout: Path) -> list[Path]:
    """The Dockerfile, .dockerignore and the files that its "!" lines let in."""
    ignore = checkout / ".dockerignore"
    patterns = [line[1:] for line in ignore.read_text().splitlines() if line.startswith("!")]
    roots = [root for pattern in patterns for root in checkout.glob(pattern)]
    paths = {path for root in roots for path in (root, *root.rglob("*"))}
    files = [path for path in paths if path.is_file() and "__pycache__" not in path.parts]
    return sorted([checkout / "Dockerfile", ignore, *files])


def _loaded_libraries(prefix: Path) -> set[Path]:
    """The third of the environment that is used. MKL picks its kernels for the CPU when it first
    multiplies, so only a trace of a real prompt finds them."""
    bench = ("llama-bench", "-m", str(model.gguf(2)), "-p", "64", "-n", "1", "-r", "1")
    libraries = set()
    for program, *arguments in (("llama-server", "--version"), bench):
        env = {**os.environ, "LD_DEBUG": "libs"}
        done = subprocess.run([prefix / "bin" / program, *arguments], env=env, capture_output=True, text=True)
        if done.returncode:
            raise TestbedError(f"{program} does not run on this machine:\n{done.stderr[-2000:]}")
        libraries |= {Path(os.path.normpath(path)) for path in re.findall(r"calling init: (.+)", done.stderr)}
    return {path for path in libraries if path.is_relative_to(prefix)}


def _place(path: Path, content: bytes, context: Path, mode: int) -> None:
    """Write a file that the image's unprivileged user can reach, whatever the umask."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    path.chmod(mode)
    for parent in path.relative_to(context).parents:
        (context / parent).chmod(0o755)


def cached_image(
    kind: str,
    name: str,
    inputs: Sequence[str | bytes],
    fill: Callable[[Path], None],
    base: Image | None = None,
) -> Image:
    def build(directory: Path) -> None:
        with buildah() as builder, tempfile.TemporaryDirectory(prefix="parity-") as context:
            cache.note(f"building {name}")
            fill(Path(context))
            builder.build(Path(context), Image(name, directory / "image.tar"), base)
            _prune(directory.parent)

    key = cache.digest(platform.machine(), name, base.name if base else "", *inputs)
    directory = cache.entry(f"images/{kind}/{key}", build)
    os.utime(directory)  # pruning goes by last use
    return Image(name, directory / "image.tar")


def _prune(versions: Path) -> None:
    built = [archive.parent for archive in versions.glob("*/image.tar")]
    for directory in sorted(built, key=lambda path: path.stat().st_mtime)[:-_ARCHIVES_KEPT]:
        cache.discard(directory)


def main() -> int:
    builders = {"base": base_image, "pause": pause_image, "product": product_image, "llama": llama_image}
    parser = argparse.ArgumentParser(prog="python -m testbed.images", description=__doc__)
    parser.add_argument("names", nargs="+", choices=builders, metavar="NAME", help=", ".join(builders))
    for name in parser.parse_args().names:
        print(builders[name]().archive)
    return 0


if __name__ == "__main__":
    exit_with(main)
