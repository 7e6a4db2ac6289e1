"""The list of a bundle's files and their hashes."""

import hashlib
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor

from parity_runner.base.document import Document
from parity_runner.bundle.store import Store
from parity_runner.formats import layout

Sign = Callable[[bytes], bytes]
"""Gives the signature of a manifest."""


class Entry(Document):
    sha256: str
    size: int


class Manifest(Document):
    format_version: int = 1
    files: dict[str, Entry]

    def sums(self) -> bytes:
        """The file that `sha256sum -c` reads."""
        lines = (f"{entry.sha256}  {path}\n" for path, entry in sorted(self.files.items()) if path != layout.SUMS)
        return "".join(lines).encode()


def write_manifest(store: Store, sign: Sign | None, format_version: int) -> bytes:
    """Seal the files that a directory holds, and give its manifest."""
    for path in store.paths():
        # A signature that is there already is of a sealing that was cut short.
        if layout.is_partial_write(path) or path == layout.SIGNATURE:
            store.remove(path)
    files = entries(store, [path for path in store.paths() if path != layout.SUMS])
    sums = Manifest(files=files).sums()
    store.put(layout.SUMS, sums)
    manifest = Manifest(format_version=format_version, files={layout.SUMS: _entry_of([sums])} | files).encoded()
    if sign:
        store.put(layout.SIGNATURE, sign(manifest))
    store.create(layout.MANIFEST, manifest)
    return store.get(layout.MANIFEST) or manifest


def _entry_of(chunks: Iterable[bytes]) -> Entry:
    digest, size = hashlib.sha256(), 0
    for chunk in chunks:
        digest.update(chunk)
        size += len(chunk)
    return Entry(sha256=digest.hexdigest(), size=size)


def entries(store: Store, paths: list[str]) -> dict[str, Entry]:
    with ThreadPoolExecutor(8) as pool:
        return dict(zip(paths, pool.map(lambda path: _entry_of(store.chunks(path)), paths), strict=True))
