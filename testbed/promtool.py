"""promtool, which conda-forge's Prometheus lacks. Debian's package is unpacked into the cache and never installed,
since installing it would start a server."""

import os
import platform
import shutil
import tempfile
from pathlib import Path

from testbed import cache
from testbed.errors import TestbedError
from testbed.processes import call, succeeds


def unavailable() -> str | None:
    if shutil.which("promtool") or (shutil.which("apt-get") and shutil.which("dpkg-deb")):
        return None
    return "promtool is not on PATH, and this machine has no apt to fetch it with"


def program() -> Path:
    if found := shutil.which("promtool"):
        return Path(found)
    if reason := unavailable():
        raise TestbedError(f"{reason}; install it from a release of Prometheus")
    return cache.entry(f"tools/promtool-{platform.machine()}", _unpack) / "promtool"


def _unpack(directory: Path) -> None:
    cache.note("unpacking promtool from Debian's package")
    with tempfile.TemporaryDirectory() as scratch:
        if not _download(scratch):
            # The lists of packages may be missing or old. Only root can renew them.
            if os.geteuid() == 0:
                with cache.lock("apt"):
                    call("apt-get", "update", check=False)
            if not _download(scratch):
                raise TestbedError("apt cannot download promtool; run `sudo apt-get update`, or put promtool on PATH")
        (package,) = Path(scratch).glob("*.deb")
        call("dpkg-deb", "--extract", package, scratch)
        shutil.copy(Path(scratch, "usr/bin/promtool"), directory)


def _download(directory: str) -> bool:
    # Releases after Debian 12 have it in a package of its own.
    packages = ("promtool", "prometheus")
    return any(succeeds("env", f"--chdir={directory}", "apt-get", "download", each) for each in packages)
