"""Runs buildah on a layer store in the cache, with no daemon and no registry. Builds use the host's
network and certificates, so they must happen outside the cluster's namespaces."""

import os
import ssl
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from testbed import cache, debian
from testbed.errors import TestbedError
from testbed.processes import call, succeeds

CA_BUNDLE = "/etc/ssl/certs/ca-certificates.crt"


@dataclass(frozen=True)
class Image:
    name: str
    archive: Path


@dataclass(frozen=True)
class Buildah:
    command: tuple[str, ...]

    def build(self, context: Path, image: Image, base: Image | None = None) -> None:
        """Build the context's Dockerfile, with `base` as BASE_IMAGE, and write the image's archive."""
        options = ["--layers", "--isolation=chroot", "--pull-never", "--tag", image.name]
        if base:
            if not self._id(base):
                call(*self.command, "pull", f"docker-archive:{base.archive}")
            options += ["--build-arg", f"BASE_IMAGE={base.name}"]
            # pip must trust what the host trusts, such as a proxy's authority.
            if host_bundle := ssl.get_default_verify_paths().cafile:
                options += ["--volume", f"{Path(host_bundle).resolve()}:{CA_BUNDLE}:ro"]
        previous = self._id(image)
        call(*self.command, "build", *options, context)
        call(*self.command, "push", image.name, f"docker-archive:{image.archive}:{image.name}")
        if previous and previous != self._id(image):
            call(*self.command, "rmi", previous, check=False)

    def _id(self, image: Image) -> str:
        return call(*self.command, "images", "--quiet", image.name, check=False).strip()


@contextmanager
def buildah() -> Iterator[Buildah]:
    """Hold the layer store for one build."""
    if os.geteuid() != 0:
        raise TestbedError("building images needs root; run this with sudo, or use `docker build`")
    debian.require(debian.IMAGE_PACKAGES)
    with cache.lock("layers"), tempfile.TemporaryDirectory(prefix="parity-") as run_root:
        driver = "overlay" if _overlay_works_in(cache.root()) else "vfs"
        store = cache.root() / "layers" / driver
        # In a mount namespace of its own, even an interrupted build leaves no mounts on the host.
        program = ("unshare", "--mount", "buildah", f"--storage-driver={driver}")
        command = (*program, f"--root={store}", f"--runroot={run_root}")
        call(*command, "rm", "--all")  # working containers of interrupted builds
        yield Buildah(command)


def _overlay_works_in(directory: Path) -> bool:
    """Inside a container it often does not, and every layer must then be a full copy."""
    with tempfile.TemporaryDirectory(dir=directory) as trial:
        for name in ("lower", "upper", "work", "merged"):
            Path(trial, name).mkdir()
        options = f"lowerdir={trial}/lower,upperdir={trial}/upper,workdir={trial}/work"
        mount = ("mount", "-t", "overlay", "-o", options, "overlay", f"{trial}/merged")
        return succeeds("unshare", "--mount", *mount)
