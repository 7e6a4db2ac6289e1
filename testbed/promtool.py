"""promtool, which conda-forge's Prometheus lacks."""

import shutil
from pathlib import Path

from testbed import debian


def unavailable() -> str | None:
    if shutil.which("promtool") or shutil.which("apt-get"):
        return None
    return "promtool is not on PATH, and this machine has no apt to fetch it with"


def program() -> Path:
    # Releases after Debian 12 have it in a package of its own.
    return Path(shutil.which("promtool") or debian.unpacked("promtool", "prometheus") / "usr/bin/promtool")
