"""A Job's report as the cache keeps it. Parsed, the cells of thousands of digests would fill gigabytes."""

import logging
import zlib
from collections.abc import Iterator
from dataclasses import dataclass

from pydantic import ValidationError

from parity_operator.resources.kinds import Object, name_of
from parity_runner.formats.jobs import JobResult

_log = logging.getLogger(__name__)


@dataclass(frozen=True, slots=True)
class PackedReport:
    cells: int
    _without_cells: str
    _whole: bytes = b""

    def unpacked(self, cells: int = 0) -> JobResult:
        """With at most this many cells. The others count as omitted."""
        if not (cells and self.cells):
            return JobResult.model_validate_json(self._without_cells)
        return _cut(JobResult.model_validate_json(zlib.decompress(self._whole)), cells)


def packed_reports(config_map: Object) -> Iterator[PackedReport]:
    for key, text in (config_map.get("data") or {}).items():
        try:
            report = JobResult.model_validate_json(text)
        except ValidationError:
            _log.warning("ignoring the key %s of ConfigMap %s: it is no report", key, name_of(config_map))
            continue
        if report.digest and report.digest.cells:
            yield PackedReport(
                len(report.digest.cells), _cut(report, 0).model_dump_json(), zlib.compress(text.encode())
            )
        else:
            yield PackedReport(0, text)


def _cut(report: JobResult, cells: int) -> JobResult:
    if (digest := report.digest) is None:
        return report
    fewer = {"cells": digest.cells[:cells], "omitted_cells": digest.omitted_cells + len(digest.cells[cells:])}
    return report.model_copy(update={"digest": digest.model_copy(update=fewer)})
