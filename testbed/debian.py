"""The Debian packages behind images, the cluster, the browser and Alertmanager. apt runs only when one is missing."""

import os
import platform
import shutil
from collections.abc import Sequence
from pathlib import Path

from testbed import cache
from testbed.errors import TestbedError
from testbed.processes import call, succeeds

IMAGE_PACKAGES = ("buildah", "busybox-static", "mmdebstrap")
BROWSER_PACKAGES = ("chromium", "fonts-dejavu-core")
ALERTMANAGER = "prometheus-alertmanager=0.25.0-*"
CLUSTER_PACKAGES = (
    "containerd",
    "containernetworking-plugins",
    "iproute2",
    "iptables",
    "mount",
    "openssl",
    "runc",
    "util-linux",
)


def require(packages: Sequence[str]) -> None:
    if not (shutil.which("dpkg-query") and shutil.which("apt-get")):
        raise TestbedError(
            f"the Debian packages {', '.join(packages)} are needed, and this machine has no apt; "
            "use a Debian machine or virtual machine"
        )
    if not _missing(packages):
        return
    with cache.lock("apt"):
        if missing := _missing(packages):
            _install(missing)


def unpacked(*alternatives: str) -> Path:
    """The root of the files of the first of these packages that apt has. To install a server would also start it."""
    package = " or ".join(alternatives)

    def build(root: Path) -> None:
        if not shutil.which("apt-get"):
            raise TestbedError(f"the Debian package {package} is needed, and this machine has no apt")
        cache.note(f"unpacking the Debian package {package}")
        with cache.lock("apt"):
            call("apt-get", "update", check=False)
            if not any(succeeds("env", f"--chdir={root}", "apt-get", "download", each) for each in alternatives):
                raise TestbedError(f"apt cannot download {package}; run `sudo apt-get update`")
        (archive,) = root.glob("*.deb")
        call("dpkg-deb", "--extract", archive, root)
        archive.unlink()

    return cache.entry(f"tools/debian-{cache.digest(platform.machine(), package)}", build)


def _missing(packages: Sequence[str]) -> list[str]:
    listing = call("dpkg-query", "-W", "-f", "${Package} ${db:Status-Status}\n", *packages, check=False)
    return [package for package in packages if f"{package} installed" not in listing.splitlines()]


def _install(packages: Sequence[str]) -> None:
    names = " ".join(packages)
    if os.geteuid() != 0:
        raise TestbedError(f"Debian packages are missing; run `sudo apt-get install {names}`")
    cache.note(f"installing Debian packages: {names}")
    env = {**os.environ, "DEBIAN_FRONTEND": "noninteractive"}
    # An unrelated source may be unreachable; the install fails if one that matters is.
    call("apt-get", "update", env=env, check=False)
    # Without --no-remove, apt would replace Docker's own containerd package unasked.
    options = ("--yes", "--no-install-recommends", "--no-remove", "-o", "DPkg::Lock::Timeout=300")
    call("apt-get", "install", *options, *packages, env=env)
