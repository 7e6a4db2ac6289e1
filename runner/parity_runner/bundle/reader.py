"""Reads a bundle's raw evidence. Records are read one file at a time, when they are asked for."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from io import BytesIO
from typing import TypeVar

from pydantic import ValidationError

from parity_runner.base.document import Document
from parity_runner.base.errors import BadInput
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.records import FORMAT_VERSION, AttemptClaim, AttemptEnd, Header, Provenance, WaveRecord

D = TypeVar("D", bound=Document)


class Unreadable(BadInput):
    """A file of the bundle is not what its name says."""


class TooNew(BadInput):
    """The bundle's format is of a later release."""


class _Versioned(Document):
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Attempt:
    claim: AttemptClaim
    provenance: Provenance | None
    end: AttemptEnd | None
    waves: Callable[[], Iterator[WaveRecord]]
    reruns: Callable[[], Iterator[WaveRecord]]
    """Waves that were sent again, with log-probs, after the measurements. They explain, and decide nothing."""
    directory: str


def read(store: Store, path: str, kind: type[D]) -> D | None:
    data = store.get(path) if store.directory is None or store.is_plain(path) else None
    if data is None:
        return None
    if (version := _parse(store, path, data, _Versioned).format_version) > FORMAT_VERSION:
        raise TooNew(f"{store.url}: has format {version}, which is newer than this release; upgrade fleet-parity")
    return _parse(store, path, data, kind)


def require(store: Store, path: str, kind: type[D]) -> D:
    if (document := read(store, path, kind)) is None:
        raise Unreadable(f"{store.url}: has no {path}; give the root of a sealed bundle")
    return document


def read_header(store: Store) -> Header:
    return require(store, layout.HEADER, Header)


def read_attempts(store: Store) -> list[Attempt]:
    paths = store.paths()
    record_files: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for found in filter(None, map(layout.RECORDS_PATH.fullmatch, paths)):
        record_files[found[1]].append((int(found[2]), found[0]))
    attempts = [
        Attempt(
            claim=require(store, found[0], AttemptClaim),
            provenance=read(store, f"{found[1]}/{layout.PROVENANCE}", Provenance),
            end=read(store, f"{found[1]}/{layout.END}", AttemptEnd),
            waves=partial(_lines, store, [path for _, path in sorted(record_files[found[1]])], WaveRecord),
            reruns=partial(_lines, store, [f"{found[1]}/{layout.RERUNS}"], WaveRecord),
            directory=found[1],
        )
        for found in filter(None, map(layout.CLAIM_PATH.fullmatch, paths))
    ]
    return sorted(attempts, key=lambda attempt: (attempt.claim.series, attempt.claim.index, attempt.claim.attempt))


def read_mismatches(store: Store) -> Iterator[Mismatch]:
    """None are listed in a bundle of analysis 1."""
    return _lines(store, [layout.MISMATCHES], Mismatch)


def _lines(store: Store, paths: list[str], kind: type[D]) -> Iterator[D]:
    for path in filter(store.is_plain, paths):
        for line in BytesIO(store.get(path) or b""):
            yield _parse(store, path, line, kind)


def _parse(store: Store, path: str, data: bytes, kind: type[D]) -> D:
    try:
        return kind.model_validate_json(data)
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"]))
        raise Unreadable(f"{store.url}/{path}: cannot be read: {where} {first['msg']}") from None
