"""A dataset with expected answers, scored alone and under concurrency."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated

from pydantic import AfterValidator, Field

from parity_runner.base.errors import BadInput
from parity_runner.model.datasets import MAX_TOKENS, Row
from parity_runner.model.fields import Line, Whole
from parity_runner.model.garbage import why_garbage_text
from parity_runner.model.output import Output
from parity_runner.model.sources import Location, Text
from parity_runner.model.waves import Cell, Grader, Request, Wave, twins
from parity_runner.request_kinds.chat import Chat
from parity_runner.workloads.kind import DatasetSource, Length, Widths, WorkloadContext, WorkloadKind
from parity_runner.workloads.time_limit import TooSlow, within_time_limit
from parity_runner.workloads.validity import why_malformed


def _compiles(pattern: str) -> str:
    try:
        re.compile(pattern)
    except re.error as error:
        raise ValueError(f"is no regular expression ({error}); write one in Python's syntax") from None
    return pattern


_Pattern = Annotated[Line, AfterValidator(_compiles)]
_OWN_SETTINGS: dict[str, Sequence[str]] = {
    "system": ["system", "system_prompt"],
    MAX_TOKENS: ["max_tokens", "max_completion_tokens", "max_new_tokens"],
}


def _match(pattern: str, text: str) -> tuple[bool, str | None]:
    """Whether the text has the format, and its answer."""
    found = re.fullmatch(pattern, text)
    return found is not None, found and (found[1] if found.groups() else found[0])


@dataclass(frozen=True)
class _Answer(Grader):
    name = "answer"
    expected: str
    pattern: _Pattern
    tolerance: int

    def marks(self, output: Output) -> dict[str, bool]:
        try:
            has_format, answer = within_time_limit(_match, self.pattern, (output.text or "").strip())
        except TooSlow:
            # A search backtracks so long where it fails.
            has_format, answer = False, None
        return {
            "answer": answer is not None and answer.strip() == self.expected.strip(),
            "format": has_format,
            "stop": output.ending == "stop",
        }

    def why_invalid(self, request: Request, output: Output) -> str | None:
        """Marks miss garbage in place of a wrong answer. A right answer may itself be repetitive."""
        return why_malformed(request.input, output, is_prose=not why_garbage_text(self.expected))


class Quality(WorkloadKind):
    """A dataset with expected answers, alone and under load."""

    name = "quality"
    evidence = ()
    takes_prompts = False

    dataset: Location
    """Rows with a prompt and an answer."""
    prompt_column: Line | None = None
    """By default prompt, question or input."""
    answer_column: Line | None = None
    """By default answer, expected or target."""
    system: Text | None = None
    """A system message for every item whose row has none."""
    pattern: _Pattern = ".+"
    """The format: a regular expression that the whole reply must match. Its first group, if it has one, is the
    answer. By default, any one line."""
    concurrency: Widths = (8,)
    """The loads to score under. The items are always scored alone too."""
    max_tokens: Length = 64
    """The limit on each output whose row has none."""
    max_drop: Annotated[Whole, Field(ge=0, le=100_000)] = 0
    """How many items a score may fall by, under load or against the baseline arm."""

    @property
    def source(self) -> DatasetSource:
        prompt = [self.prompt_column] if self.prompt_column else ["prompt", "question", "input"]
        answer = [self.answer_column] if self.answer_column else ["answer", "expected", "target"]
        return DatasetSource(self.dataset, {"prompt": prompt, "answer": answer}, _OWN_SETTINGS)

    @property
    def _loads(self) -> list[int]:
        return [width for width in self.concurrency if width > 1]

    def size(self, rows: int | None) -> int:
        return rows * (1 + 2 * len(self._loads)) if rows else sum(self.concurrency)

    def _chat(self, row: Row) -> Chat:
        system = row.get("system", self.system)
        before = ({"role": "system", "content": system},) if system else ()
        return Chat((*before, {"role": "user", "content": str(row["prompt"])}))

    def cells(self, context: WorkloadContext) -> list[Cell]:
        items = tuple(
            context.request(
                f"item{number}",
                self._chat(row),
                row.get(MAX_TOKENS, self.max_tokens),
                check=_Answer(str(row["answer"]), self.pattern, self.max_drop),
            )
            for number, row in enumerate(context.rows or (), 1)
        )
        if len(items) < max(self.concurrency):
            raise BadInput(f'workload "{context.name}" has only {len(items)} items; add some, or lower its concurrency')
        alone = f"{context.name}/c1"
        lone = (
            Wave("checked", (item,), cell=alone, repeat=number, cache="Shared") for number, item in enumerate(items)
        )
        cells = [Cell(alone, {"concurrency": 1}, tuple(lone))]
        for width in self._loads:
            cell = f"{context.name}/c{width}"
            cells.append(Cell(cell, {"concurrency": width}, tuple(twins(cell, 0, items, limit=width, cache="Shared"))))
        return cells
