"""Reads a bundle's raw evidence. Records are read one file at a time, when they are asked for."""

import json
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cache, partial
from io import BytesIO
from pathlib import PurePosixPath
from typing import NoReturn, TypeVar

from pydantic import ValidationError
from pydantic_core import ErrorDetails

from parity_runner.base.document import Document, Excerpt
from parity_runner.base.errors import BadInput
from parity_runner.base.unknown import note_unknown, noting_unknown
from parity_runner.base.wording import listed, shortened
from parity_runner.bundle import format1
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.fields import FORMAT_VERSION
from parity_runner.formats.header import FullHeader, Header
from parity_runner.formats.mismatch import Mismatch
from parity_runner.formats.plan import StoredPlan, settings_of
from parity_runner.formats.records import AttemptClaim, AttemptEnd, Provenance, WaveRecord
from parity_runner.plan import ExperimentPlan, WorkloadPlan

D = TypeVar("D", bound=Document)

_LAST_FILES = 3
_NEW_CHOICES = ("literal_error", "enum")
_OF_A_LATER_RELEASE = ("extra_forbidden", "unexpected_keyword_argument", *_NEW_CHOICES)
"""The errors that a new field or a new choice gives."""


class Unreadable(BadInput):
    """A file of the bundle is not what its name says."""


class TooNew(BadInput):
    """The bundle's format is of a later release."""


class _Versioned(Excerpt):
    format_version: int = FORMAT_VERSION


@dataclass(frozen=True)
class Attempt:
    claim: AttemptClaim
    provenance: Provenance | None
    end: AttemptEnd | None
    waves: Callable[[], Iterator[WaveRecord]]
    reruns: Callable[[], Iterator[WaveRecord]]
    """Waves that were sent after the measurements: reruns with log-probs, and the scorings that judge rounding."""
    directory: str
    last_waves: Callable[[], Iterator[WaveRecord]] = lambda: iter(())
    """Those of its last few files, which is much less to download."""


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


def read_full_header(store: Store) -> FullHeader:
    """With the whole spec, which this release must be able to run."""
    return require(store, layout.HEADER, FullHeader)


def note_unknown_in_spec(store: Store) -> None:
    """Nothing else about it matters here: a stored spec need not meet today's rules."""
    with suppress(Unreadable):
        read_full_header(store)


@contextmanager
def refusing_unknown(store: Store) -> Iterator[None]:
    """For whatever adds to a bundle. It must not skip a request or a gate of a later release, and then pass."""
    with noting_unknown() as unknown:
        note_unknown_in_spec(store)
        yield
    if unknown:
        raise _of_a_later_release(store.url, unknown)


def read_plan(store: Store, header: Header) -> ExperimentPlan:
    if header.format_version > 1:
        plan = (read(store, layout.PLAN, StoredPlan) or _refuse_without_plan(store)).plan()
    else:
        try:
            rows = {name: dataset.rows for name, dataset in header.datasets.items()}
            spec = json.loads(store.get(layout.HEADER) or b"")["experiment"]["spec"]
            plan = StoredPlan.model_validate(format1.plan(spec, rows)).plan()
        except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError) as error:
            cause = shortened(" ".join(repr(error).split()), 200)
            raise Unreadable(f"{store.url}/{layout.HEADER}: its spec cannot be planned: {cause}") from None
    arms = set(header.experiment.spec.arm_names)
    if not {block.arm for block in plan.blocks} == {block.arm for block in plan.blocks if not block.stage} == arms:
        raise Unreadable(f"{store.url}/{layout.PLAN}: its blocks are not of the arms in {layout.HEADER}")
    return plan


def _refuse_without_plan(store: Store) -> NoReturn:
    if [path for path in store.paths() if not layout.is_partial_write(path)] == [layout.HEADER]:
        raise Unreadable(
            f"{store.url}: its opening was cut short before {layout.PLAN} was stored, so nothing was measured and "
            "there is nothing to seal or show; run the experiment again"
        )
    raise Unreadable(f"{store.url}: has lost its {layout.PLAN}; get an unchanged copy")


def read_attempts(store: Store, plan: ExperimentPlan | None = None) -> list[Attempt]:
    """Records of format 1 need the bundle's `plan`, which is read if it is not given."""
    paths = store.paths()
    workloads = cache(lambda: {each.name: each for each in (plan or read_plan(store, read_header(store))).workloads})

    def waves(files: list[str]) -> Iterator[WaveRecord]:
        for record in _lines(store, files, WaveRecord):
            yield record if record.requests else _with_requests(record, workloads().get(record.workload))

    record_files: dict[str, list[tuple[int, str]]] = defaultdict(list)
    for found in filter(None, map(layout.RECORDS_PATH.fullmatch, paths)):
        record_files[found[1]].append((int(found[2]), found[0]))
    in_order = defaultdict(list, {name: [path for _, path in sorted(each)] for name, each in record_files.items()})
    attempts = [
        Attempt(
            claim=require(store, found[0], AttemptClaim),
            provenance=read(store, f"{found[1]}/{layout.PROVENANCE}", Provenance),
            end=read(store, f"{found[1]}/{layout.END}", AttemptEnd),
            waves=partial(waves, in_order[found[1]]),
            reruns=partial(_lines, store, [f"{found[1]}/{layout.RERUNS}"], WaveRecord),
            directory=found[1],
            last_waves=partial(waves, in_order[found[1]][-_LAST_FILES:]),
        )
        for found in filter(None, map(layout.CLAIM_PATH.fullmatch, paths))
    ]
    return sorted(attempts, key=lambda attempt: (attempt.claim.series, attempt.claim.index, attempt.claim.attempt))


def _with_requests(record: WaveRecord, workload: WorkloadPlan | None) -> WaveRecord:
    """A record of format 1 names its wave by number. One that names none is left with no number, as a probe has."""
    if workload is None or record.number is None or not 0 <= record.number < len(workload.waves):
        return record.model_copy(update={"number": None})
    wave = workload.waves[record.number]
    return record.model_copy(update=settings_of(wave) | {"compare": workload.compare, "requests": wave.requests})


def read_mismatches(store: Store) -> Iterator[Mismatch]:
    """None are listed in a bundle of analysis 1."""
    return _lines(store, [layout.MISMATCHES], Mismatch)


def _lines(store: Store, paths: list[str], kind: type[D]) -> Iterator[D]:
    for path in filter(store.is_plain, paths):
        for line in BytesIO(store.get(path) or b""):
            yield _parse(store, path, line, kind)


def _parse(store: Store, path: str, data: bytes, kind: type[D]) -> D:
    """Unknown fields are noted, and then read past wherever the model allows that."""
    unknown: dict[str, None] = {}
    for extra in (None,) if issubclass(kind, Excerpt) else ("forbid", None):
        try:
            return kind.model_validate_json(data, extra=extra)
        except ValidationError as error:
            details = error.errors()
        unknown = dict.fromkeys(_named(path, each) for each in details if each["type"] in _OF_A_LATER_RELEASE)
        for each in unknown:
            note_unknown(each)
    if unknown:
        raise _of_a_later_release(f"{store.url}/{path}", unknown)
    raise Unreadable(f"{store.url}/{path}: cannot be read: {'.'.join(map(str, details[0]['loc']))} {details[0]['msg']}")


def _named(path: str, detail: ErrorDetails) -> str:
    file = PurePosixPath(path).stem.partition("-")[0]
    field = ".".join([file, *(step for step in detail["loc"] if isinstance(step, str))])
    field = field.removeprefix("experiment.experiment.")
    return f"{field} {shortened(str(detail['input']), 60)}" if detail["type"] in _NEW_CHOICES else field


def _of_a_later_release(where: str, unknown: Iterable[str]) -> Unreadable:
    return Unreadable(f"{where}: has {listed(sorted(unknown), limit=3)} of a later release; upgrade fleet-parity")
