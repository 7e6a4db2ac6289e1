"""Hashes the paths in hashPaths. The pods' start script gives the same digests with sha256sum."""

import hashlib
import os
import threading
from pathlib import Path

from parity_runner.base.errors import CouldNotRun


def hash_path(path: str, abandoned: threading.Event | None = None) -> str:
    """A directory's hash is that of the sorted `sha256sum` listing of its files."""
    root = Path(path)
    try:
        if not root.is_dir():
            return _of_file(root, abandoned)
        files = [Path(parent, name) for parent, _, names in os.walk(root, followlinks=True) for name in names]
        names = sorted(os.fsencode(f"./{file.relative_to(root)}") for file in files if file.is_file())
        listing = (b"%s  %s\n" % (_of_file(root / os.fsdecode(name), abandoned).encode(), name) for name in names)
        return hashlib.sha256(b"".join(listing)).hexdigest()
    except OSError as error:
        raise CouldNotRun(f"hashPaths: {error.filename}: {error.strerror}; fix the path, or remove it") from None


def _of_file(file: Path, abandoned: threading.Event | None) -> str:
    """A model can take minutes, and a thread cannot be cancelled from outside."""
    digest = hashlib.sha256()
    with file.open("rb") as stream:
        while chunk := stream.read(1 << 22):
            if abandoned and abandoned.is_set():
                raise CouldNotRun("hashing was interrupted")
            digest.update(chunk)
    return digest.hexdigest()
