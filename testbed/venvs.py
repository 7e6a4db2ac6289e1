"""Python programs that cannot share the project's environment, each in one of its own in the cache."""

import platform
import sys
import sysconfig
from collections.abc import Callable
from pathlib import Path

from testbed import cache
from testbed.processes import call


def install(name: str, pins: Path, finish: Callable[[Path], None], base: Path | None = None) -> Path:
    """An environment with exactly the packages in `pins`, whatever else they ask for, and those of the environment
    `base`. `finish` then adjusts it."""

    def build(directory: Path) -> None:
        cache.note(f"installing {name}")
        call(sys.executable, "-m", "venv", "--without-pip", directory)
        pip_install(directory, "--no-deps", "--requirement", pins)
        if base:
            (site_packages(directory) / "base.pth").write_text(f"{site_packages(base)}\n")
        finish(directory)

    version = cache.digest(sys.version, sys.base_prefix, platform.machine(), pins.read_bytes(), str(base))
    return cache.entry(f"engines/{name}-{version}", build)


def pip_install(directory: Path, *arguments: str | Path) -> None:
    # Most modules are never imported, so Python compiles the rest at their first start.
    pip = (sys.executable, "-m", "pip", "--python", directory / "bin" / "python")
    call(*pip, "install", "--quiet", "--disable-pip-version-check", "--no-compile", *arguments)


def site_packages(directory: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(directory)}))
