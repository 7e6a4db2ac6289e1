"""Installs conda-forge packages with py-rattler: `python conda.py PREFIX DOWNLOADS SPEC...`. It is a
program of its own because rattler's threads can abort an interpreter that is shutting down."""

import asyncio
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import rattler


async def install(prefix: Path, downloads: Path, specs: Sequence[str]) -> None:
    records = await rattler.solve(
        ["conda-forge"],
        specs,
        gateway=rattler.Gateway(cache_dir=downloads / "repodata"),
        virtual_packages=rattler.VirtualPackage.detect(),
    )
    await rattler.install(
        records, prefix, cache_dir=downloads / "packages", execute_link_scripts=False, show_progress=False
    )


if __name__ == "__main__":
    try:
        asyncio.run(install(Path(sys.argv[1]), Path(sys.argv[2]), sys.argv[3:]))
    except Exception as error:  # rattler's exceptions share no narrower base
        print(error, file=sys.stderr, flush=True)
        os._exit(1)
    os._exit(0)
