"""Copies one sealed directory out of the store, and verifies the copy. The store is not trusted: only the
manifest that has the expected hash says what is copied, and how much."""

import hashlib
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from pydantic import ValidationError

from parity_operator.kubectl.store_secret import scheme_of
from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.bundle.manifest import Manifest
from parity_runner.bundle.reader import TooNew
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.fields import FORMAT_VERSION
from parity_runner.sealing.verify import Verification, verify

_MAX_MANIFEST_BYTES = 256 << 20
_MAX_SIGNATURE_BYTES = 1 << 16
_PART = re.compile(r"[A-Za-z0-9_][A-Za-z0-9._-]*")


def is_plain_name(name: str) -> bool:
    """Whether it names an entry of a directory, on any system."""
    return _PART.fullmatch(name) is not None


def download(
    url: str, manifest_sha256: str, directory: Path, is_signed: Callable[[bytes, bytes], bool] | None
) -> Verification:
    scheme_of(url)
    store = Store(url)
    present = set(store.paths())
    if layout.MANIFEST not in present:
        return _broken(f"{layout.MANIFEST}: missing from {url}")
    manifest = b"".join(_at_most(store.chunks(layout.MANIFEST), _MAX_MANIFEST_BYTES))
    if (found := hashlib.sha256(manifest).hexdigest()) != manifest_sha256:
        return _broken(f"{layout.MANIFEST}: changed; its SHA-256 is {found}, and was {manifest_sha256} when sealed")
    try:
        listing = Manifest.model_validate_json(manifest)
    except ValidationError:
        listing = None
    if listing is None or listing.format_version > FORMAT_VERSION:
        raise TooNew(
            f"{url}: its {layout.MANIFEST} is the one that was sealed, and this release cannot read it; "
            "upgrade fleet-parity"
        )
    sizes = {path: entry.size for path, entry in listing.files.items()}
    if strays := [path for path in sizes if path == layout.MANIFEST or not all(map(is_plain_name, path.split("/")))]:
        return _broken(*(f"{path}: is not a path inside a bundle" for path in strays))
    sizes[layout.SIGNATURE] = _MAX_SIGNATURE_BYTES

    def copy(path: str) -> None:
        _write(directory / path, _at_most(store.chunks(path), sizes[path]))

    pool = ThreadPoolExecutor(8)
    try:
        list(pool.map(copy, sorted(present & sizes.keys())))
    finally:
        pool.shutdown(cancel_futures=True)
    # Last, so that an interrupted download does not look sealed.
    _write(directory / layout.MANIFEST, [manifest])
    try:
        result = verify(Store(str(directory)), is_signed)
    except TooNew:
        # Its files have their hashes, so it must not be called damaged.
        raise
    except BadInput as error:
        return _broken(str(error))
    extras = sorted(present - sizes.keys() - {layout.MANIFEST})
    return with_problems(result, *(f"{path}: extra; the manifest does not list it" for path in extras))


def with_problems(result: Verification, *problems: str) -> Verification:
    update = {"intact": False, "confirmed": False, "problems": [*result.problems, *problems]}
    return result.model_copy(update=update) if problems else result


def _broken(*problems: str) -> Verification:
    return Verification(intact=False, problems=list(problems))


def _at_most(chunks: Iterable[bytes], size: int) -> Iterable[bytes]:
    """One byte more, so that a file that has grown fails its hash."""
    room = size + 1
    for chunk in chunks:
        yield chunk[:room]
        if (room := room - len(chunk)) <= 0:
            return


def _write(file: Path, chunks: Iterable[bytes]) -> None:
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        with file.open("xb") as stream:
            stream.writelines(chunks)
    except OSError as error:
        raise CouldNotRun(f"{file}: {error.strerror}; check --out, its permissions and the free space") from None
