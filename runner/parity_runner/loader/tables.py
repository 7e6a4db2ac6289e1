"""Reads CSV and TSV, in the dialects that people and their tools write."""

import csv
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

from parity_runner.base.errors import BadInput
from parity_runner.base.wording import counted
from parity_runner.loader.encoding import each_line

_MAX_HEADER_LINE = 20


@dataclass(frozen=True)
class _Record:
    line: int
    """The first of its lines."""
    source: list[str]
    cells: list[str]


@dataclass(frozen=True)
class DelimitedFile:
    text: str
    name: str
    delimiter: str
    header_line: int
    """The last line before the rows."""
    header: list[str]
    implied_header: str | None = None
    """For a file without a header: the line that it would have had."""

    def rows(self, warn: Callable[[str], None]) -> Iterator[tuple[int, list[tuple[str, str]]]]:
        """Each with its line, and its cells by their headers."""
        above = self._lines(0, self.header_line if self.implied_header else self.header_line - 1)
        if titles := sum(bool(line.strip(f"{self.delimiter} \n")) for line in above):
            place = (
                f"{self.header_line + 1}: is the first row"
                if self.implied_header
                else f"{self.header_line}: is the header"
            )
            warn(f"{self.name}:{place}; {counted(titles, 'line')} above it will be skipped")
        for record in self._records(warn):
            if any(cell.strip() for cell in record.cells[len(self.header) :]):
                fix = "take the tab out of the text" if self.delimiter == "\t" else "quote the text"
                raise BadInput(f"{self.name}:{record.line}: has more cells than the header; {fix}")
            if any(cell.strip() for cell in record.cells) and _stripped(record.cells) != _stripped(self.header):
                yield record.line, list(zip(self.header, record.cells, strict=False))

    def _lines(self, start: int, stop: int | None = None) -> Iterator[str]:
        return islice(each_line(self.text), start, stop)

    def _records(self, warn: Callable[[str], None]) -> Iterator[_Record]:
        """TSV has no quoting, but spreadsheets and pandas write it with CSV's. The quotes themselves tell which."""
        if self.delimiter == "\t" and '"' not in self._header_source and self._is_regular_as_plain():
            try:
                record = next(filter(self._has_plain_quotes, self._quoted()), None)
            except BadInput:
                return self._plain()
            if record:
                if self._hides_rows(record):
                    warn(
                        f"{self.name}:{record.line}: its quote is read as text and each line as a row, though it could "
                        "open a cell of several lines; to leave no doubt, save the file with commas or as JSON Lines"
                    )
                return self._plain()
        return self._warning_of_doubts(self._quoted(), warn)

    @property
    def _header_source(self) -> str:
        return self.implied_header or next(self._lines(self.header_line - 1))

    def _plain(self) -> Iterator[_Record]:
        for number, line in enumerate(self._lines(self.header_line), self.header_line + 1):
            yield _Record(number, [line], line.rstrip("\n").split(self.delimiter))

    def _is_regular_as_plain(self) -> bool:
        return all(self._fits(each.cells) for each in self._plain() if each.source[0].strip())

    def _fits(self, cells: Sequence[str]) -> bool:
        return len(cells) >= len(self.header) and not "".join(cells[len(self.header) :]).strip()

    def _has_plain_quotes(self, record: _Record) -> bool:
        """A writer that quotes would have quoted a cell with a quote inside."""
        lone = record.source[0].split("\t") if len(record.source) == 1 else ()
        is_bare = len(lone) == len(record.cells) and any('"' in each and each.lstrip()[0] != '"' for each in lone)
        return is_bare or self._hides_rows(record)

    def _hides_rows(self, record: _Record) -> bool:
        """Whether a quoted cell spans lines that each look like a whole row."""
        lines = [line.split(self.delimiter) for line in record.source if line.strip()]
        return min(len(lines), len(self.header)) > 1 and all(self._fits(cells) and cells[0].strip() for cells in lines)

    def _quoted(self) -> Iterator[_Record]:
        source: list[str] = []

        def noting_lines() -> Iterator[str]:
            for line in self._lines(self.header_line):
                source.append(line)
                yield line

        number, is_padded = self.header_line + 1, f"{self.delimiter} " in self._header_source
        try:
            for cells in csv.reader(noting_lines(), delimiter=self.delimiter, strict=True, skipinitialspace=True):
                # Spaces before a cell are its own, unless a quote follows them, or the header has them too.
                exact = next(csv.reader(source, delimiter=self.delimiter), [])
                for at in range(len(cells[:1] if is_padded else cells)) if len(exact) == len(cells) else ():
                    if cells[at] and exact[at].lstrip(" ") == cells[at]:
                        cells[at] = exact[at]
                yield _Record(number, source.copy(), cells)
                number += len(source)
                source.clear()
        except csv.Error as error:
            raise BadInput(f"{self.name}:{number}: not valid CSV ({error}); check its quotes") from None

    def _warning_of_doubts(self, records: Iterator[_Record], warn: Callable[[str], None]) -> Iterator[_Record]:
        is_settled = '"' in self._header_source
        for record in records:
            if not is_settled and (doubt := self._doubt(record)):
                warn(f'{self.name}:{record.line}: {doubt}; if they are text, write that cell like """this"" one"')
                is_settled = True
            yield record

    def _doubt(self, record: _Record) -> str | None:
        is_tsv = self.delimiter == "\t"
        # A tab that only indents a line is no sign of a swallowed row.
        may_be_rows = len(self.header) == 1 or any("\n" in each and re.search(r"\S\t", each) for each in record.cells)
        if self._hides_rows(record) or (is_tsv and len(record.source) > 1 and may_be_rows):
            return f"its quotes join {len(record.source)} lines into one row"
        written = record.source[0].rstrip("\n").split("\t") if is_tsv else ()
        if any(f'"{cell}"' in written for cell in record.cells if cell and not {*cell} & {*',;"'}):
            return "the quotes around a cell are taken off"
        return None


def find_table(text: str, name: str, is_header: Callable[[Sequence[str]], bool]) -> DelimitedFile | None:
    """The header is the first such row under any delimiter."""
    csv.field_size_limit(max(csv.field_size_limit(), len(text)))
    found = []
    # With one column, the first delimiter wins.
    for delimiter in "\t,;|" if name.lower().endswith(".tsv") else ",;\t|":
        for number, line in zip(range(1, _MAX_HEADER_LINE), each_line(text), strict=False):
            if is_header(cells := next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])):
                found.append(DelimitedFile(text, name, delimiter, number, cells))
                break
    return min(found, key=lambda table: (table.header_line, -len(table.header)), default=None)


def table_without_header(
    text: str, name: str, header: Sequence[str], is_row: Callable[[Sequence[str]], bool]
) -> DelimitedFile | None:
    """If the first row, after any titles of one or two cells, is such a row under some delimiter."""
    for delimiter in ",\t;|":
        rows, start = csv.reader(each_line(text), delimiter=delimiter, skipinitialspace=True), 0
        for cells in islice(rows, _MAX_HEADER_LINE):
            if is_row(cells):
                first = "".join(islice(each_line(text), start, rows.line_num))
                is_padded = first.count(f"{delimiter} ") >= first.count(delimiter)
                return DelimitedFile(
                    text, name, delimiter, start, list(header), (delimiter + " " * is_padded).join(header)
                )
            if sum(bool(cell.strip()) for cell in cells) > 2:
                break
            start = rows.line_num
    return None


def _stripped(cells: Sequence[str]) -> list[str]:
    return [cell.lstrip(" ") for cell in cells]
