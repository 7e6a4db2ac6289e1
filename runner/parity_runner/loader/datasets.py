"""Fetches and parses the prompts and datasets that a spec points to: JSON Lines, CSV in any common dialect, or text.

They are read once, when the bundle is opened.
"""

import csv
import hashlib
import json
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import listed
from parity_runner.bundle.store import Store
from parity_runner.loader.encoding import decoded
from parity_runner.model.datasets import TOKEN_IDS, Dataset
from parity_runner.model.sources import ConfigMapKey, Location
from parity_runner.spec.experiment import Spec

MAX_BYTES = 64 << 20
MAX_ROWS = 100_000
_MAX_HEADER_LINE = 20


def parse_dataset(data: bytes, source: str, columns: dict[str, Sequence[str]]) -> Dataset:
    """`columns` gives, for each name that a row gets, the headers that it may have in the file."""
    if len(data) > MAX_BYTES:
        raise BadInput(f"{source}: larger than {MAX_BYTES >> 20} MiB; use a sample of it")
    text = decoded(data, source).replace("\r\n", "\n").replace("\r", "\n")
    ending = source.lower().rpartition(".")[2]
    readers = {"jsonl": _json_lines, "ndjson": _json_lines, "csv": _table, "tsv": _table, "txt": _text_lines}
    if ending not in readers:
        raise BadInput(f"{source}: its format is unknown; name it .jsonl, .csv, .tsv or .txt")
    rows = []
    for line, found in readers[ending](text, source, columns):
        rows.append({name: _value(found, names, f"{source}:{line}") for name, names in columns.items()})
        if len(rows) > MAX_ROWS:
            raise BadInput(f"{source}: has more than {MAX_ROWS:,} rows; use a sample of it")
    if not rows:
        raise BadInput(f"{source}: has no rows; add some")
    return Dataset(source=source, sha256=hashlib.sha256(data).hexdigest(), rows=rows)


def _normalized(header: str) -> str:
    return "".join(character for character in header.lower() if character.isalnum())


def _value(row: Sequence[tuple[str, Any]], names: Sequence[str], where: str) -> Any:
    for name in names:
        values = [value for header, value in row if _normalized(header) == _normalized(name)]
        if len(values) > 1:
            raise BadInput(f'{where}: has "{name}" twice; keep one')
        # An empty cell ends the search: a column with one of the later names holds something else.
        if values and values[0] in ("", []):
            raise BadInput(f'{where}: "{name}" is empty; fill it in, or remove the row')
        if values and values[0] is not None:
            return _typed(values[0], name, TOKEN_IDS in names, where)
    raise BadInput(f"{where}: has no {listed(names, last='or')}; fill it in, or remove the row")


def _typed(value: Any, name: str, takes_ids: bool, where: str) -> str | list[int]:
    if name == TOKEN_IDS and isinstance(value, str):
        # A CSV cell can hold a list only as text.
        value = [_Number(item) for item in value.strip().strip("[]").replace(",", " ").split()]
    if takes_ids and isinstance(value, list) and value and all(map(_is_token_id, value)):
        return [int(item) for item in value]
    if name == TOKEN_IDS:
        raise BadInput(f'{where}: "{name}" is not a list of token IDs; write it like [15, 2041, 7]')
    if not isinstance(value, str | bool):
        wanted = "text or a list of token IDs" if takes_ids else "text"
        raise BadInput(f'{where}: "{name}" holds a list or an object; write it as {wanted}')
    return json.dumps(value) if isinstance(value, bool) else str(value)


def _is_token_id(item: object) -> bool:
    return isinstance(item, _Number) and re.fullmatch("[0-9]{1,10}", item) is not None


class _Number(str):
    """A JSON number as it was written, so that an answer of 1.10 is not turned into 1.1."""


_Rows = Iterator[tuple[int, list[tuple[str, Any]]]]


def _each_line(text: str) -> Iterator[str]:
    """One at a time, so that a file with too many rows is refused early. splitlines() would also split at U+2028."""
    return (found[0] for found in re.finditer("[^\n]*\n|[^\n]+", text))


def _lines(text: str) -> Iterator[tuple[int, str]]:
    lines = (line.rstrip("\n") for line in _each_line(text))
    return ((number, line) for number, line in enumerate(lines, 1) if line.strip())


def _text_lines(text: str, source: str, columns: dict[str, Sequence[str]]) -> _Rows:
    return ((number, [(next(iter(columns.values()))[0], line)]) for number, line in _lines(text))


def _json_lines(text: str, source: str, columns: dict[str, Sequence[str]]) -> _Rows:
    for number, line in _lines(text):
        try:
            pairs = json.loads(line, parse_int=_Number, parse_float=_Number, object_pairs_hook=tuple)
            json.dumps(pairs, ensure_ascii=False).encode()
        except (ValueError, RecursionError) as error:
            cause = f"{error.msg} at column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
            raise BadInput(f"{source}:{number}: not valid JSON ({cause}); put one object on each line") from None
        if not isinstance(pairs, tuple):
            raise BadInput(f"{source}:{number}: not a JSON object; put one object on each line")
        yield number, list(pairs)


def _table(text: str, source: str, columns: dict[str, Sequence[str]]) -> _Rows:
    """The header is the first row, under any delimiter, that has every column. Titles above it are skipped."""
    csv.field_size_limit(MAX_BYTES)
    found = [(found, delimiter) for delimiter in ",;\t|" if (found := _header(text, delimiter, columns))]
    if not found:
        wanted = listed(listed(names, last="or") for names in columns.values())
        raise BadInput(f"{source}: no row is a header with {wanted}; add one")
    (start, header), delimiter = max(found, key=lambda each: (-each[0][0], len(each[0][1])))
    lines = islice(_each_line(text), start, None)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    try:
        for cells in reader:
            if any(cell.strip() for cell in cells[len(header) :]):
                raise BadInput(f"{source}:{start + reader.line_num}: has more cells than the header; quote the text")
            if any(cell.strip() for cell in cells) and cells != header:
                yield start + reader.line_num, list(zip(header, cells, strict=False))
    except csv.Error as error:
        raise BadInput(f"{source}:{start + reader.line_num}: not valid CSV ({error}); check its quotes") from None


def _header(text: str, delimiter: str, columns: dict[str, Sequence[str]]) -> tuple[int, list[str]] | None:
    for number, line in zip(range(1, _MAX_HEADER_LINE), _each_line(text), strict=False):
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
        if all(set(map(_normalized, names)) & set(map(_normalized, cells)) for names in columns.values()):
            return number, cells
    return None


class DatasetUnavailable(BadInput):
    """A source that only a cluster, or only a store's credentials, could provide."""


def fetch_datasets(
    spec: Spec, directory: Path, config_map: Callable[[ConfigMapKey], bytes | None]
) -> dict[str, Dataset]:
    datasets = {}
    for index, workload in enumerate(spec.workloads):
        if (source := workload.source) and source.location.is_external:
            try:
                name, data = _fetch(source.location, directory, config_map)
                datasets[workload.name] = parse_dataset(data, name, source.columns)
            except BadInput as error:
                raise type(error)(f"spec.workloads[{index}]: {error}") from None
    return datasets


def _fetch(
    location: Location, directory: Path, config_map: Callable[[ConfigMapKey], bytes | None]
) -> tuple[str, bytes]:
    if reference := location.config_map:
        if (data := config_map(reference)) is None:
            raise DatasetUnavailable(
                f"the ConfigMap {reference.name} with the key {reference.key} is not in this file; add it"
            )
        return f"{reference.name}/{reference.key}", data
    if location.url:
        parent, _, name = location.url.rpartition("/")
        if (data := Store(parent).get(name, max_bytes=MAX_BYTES)) is None:
            raise BadInput(f"{location.url}: no such object; fix the URL")
        return location.url, data
    try:
        with (file := directory / (location.file or "")).open("rb") as stream:
            return location.file or "", stream.read(MAX_BYTES + 1)
    except OSError as error:
        raise BadInput(f"{file}: {error.strerror}; give a path relative to the spec") from None
