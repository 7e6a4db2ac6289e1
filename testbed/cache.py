"""The cache of everything installed or built, in `$PARITY_CACHE` (default `~/.cache/fleet-parity`).
It lies outside the checkout so that clones share it. An entry counts only once its builder has
returned, and one caller at a time builds it."""

import hashlib
import os
import shutil
import sys
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock


def note(message: str) -> None:
    """Report progress on stderr, which leaves stdout to the results that scripts capture."""
    print(f"testbed: {message}", file=sys.stderr, flush=True)


def root() -> Path:
    return Path(os.environ.get("PARITY_CACHE") or "~/.cache/fleet-parity").expanduser().resolve()


def digest(*inputs: str | bytes) -> str:
    """A short name for these inputs, so that changing one of them selects a new entry."""
    total = hashlib.sha256()
    for item in inputs:
        total.update(hashlib.sha256(item.encode() if isinstance(item, str) else item).digest())
    return total.hexdigest()[:12]


def lock(name: str) -> FileLock:
    return FileLock(root() / "locks" / f"{name.replace('/', '-')}.lock")


def entry(name: str, build: Callable[[Path], None]) -> Path:
    """The directory `name` in the cache, filled by `build` unless that has already succeeded.

    It is built in place and then marked, not renamed, because conda packages embed their prefix.
    """
    directory = root() / name
    complete = directory / ".complete"
    if complete.exists():
        return directory
    with lock(name):
        if not complete.exists():
            if directory.exists():
                shutil.rmtree(directory)
            directory.mkdir(parents=True)
            build(directory)
            complete.touch()
    return directory


def discard(directory: Path) -> None:
    """Remove an entry, its mark first, so that an interrupted removal cannot pass for complete."""
    (directory / ".complete").unlink(missing_ok=True)
    shutil.rmtree(directory, ignore_errors=True)
