"""Concurrent strict-JSON chat requests among other kinds. There is no reference: each reply must be valid."""

import json
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

from pydantic import Field

from parity_runner.base.errors import BadInput
from parity_runner.model.prose import prose
from parity_runner.model.waves import Cell, Request, Wave, twins
from parity_runner.request_kinds.chat import Chat
from parity_runner.workloads.json_schema import JsonSchema
from parity_runner.workloads.kind import Length, Repeats, Widths, WorkloadContext, WorkloadHistory, WorkloadKind
from parity_runner.workloads.validity import CallsTheTool, Finishes, MatchesSchema, ToolResult, lone_controls

Variety = Literal["json", "streamedJson", "plain", "streamedPlain", "reasoning", "toolCall"]

_SCHEMA = json.dumps(
    {
        "type": "object",
        "properties": {
            "city": {"type": "string", "enum": ["Seoul", "Lima", "Oslo", "Cairo"]},
            "season": {"type": "string", "enum": ["spring", "summer", "autumn", "winter"]},
            "coastal": {"type": "boolean"},
        },
        "required": ["city", "season", "coastal"],
        "additionalProperties": False,
    }
)
_QUESTION = "Suggest a city and a season for a short holiday."
_TOOL = "record"


@dataclass(frozen=True)
class _Asker:
    kind: "Structured"
    context: WorkloadContext

    def request(self, variety: Variety, number: int) -> Request:
        kind, context = self.kind, self.context
        schema = json.loads(kind.json_schema)
        strict = {
            "response_format": {
                "type": "json_schema",
                "json_schema": {"name": "reply", "strict": True, "schema": schema},
            }
        }
        tool = {
            "type": "function",
            "function": {"name": _TOOL, "description": "Records the answer.", "parameters": schema},
        }
        options: dict[str, dict[str, Any]] = {
            "json": strict,
            "streamedJson": strict,
            "reasoning": strict | {"chat_template_kwargs": {"enable_thinking": True}},
            "toolCall": {"tools": [tool], "tool_choice": "required"},
        }
        check = {"plain": Finishes(), "streamedPlain": Finishes(), "toolCall": CallsTheTool(_TOOL, kind.json_schema)}
        request = context.request(
            f"{variety}/{number}",
            Chat(({"role": "user", "content": self._question(number)},), options.get(variety, {})),
            kind.max_tokens,
            check=check.get(variety, MatchesSchema(kind.json_schema)),
            streamed=variety in ("streamedJson", "streamedPlain", "reasoning"),
        )
        # One seed for all would make every sampled reply the same.
        seed = ((context.seed if context.sampling.seed is None else context.sampling.seed) + number) % 2**31
        return replace(request, sampling=replace(context.sampling, seed=seed))

    def follow_up(self, call: Request) -> Request:
        """The second half of a tool-call round trip."""
        return replace(call, key=f"{call.key}/result", check=Finishes(), follow_up=ToolResult(call.key))

    def _question(self, number: int) -> str:
        rows, words = self.context.rows, self.kind.padding_words
        question = rows[number % len(rows)]["prompt"] if rows else _QUESTION
        if not isinstance(question, str):
            raise BadInput(f'workload "{self.context.name}" sends chat messages; give its prompts as text')
        return f"{prose(f'{self.context.seed}/{number}', words)}\n\n{question}" if words else question


class Structured(WorkloadKind):
    """Concurrent strict-JSON chat requests."""

    name = "structured"
    evidence = ()

    json_schema: JsonSchema = Field(_SCHEMA, alias="schema")
    """A JSON Schema, as a string: the API server would sort an object's keys, and their order changes decoding.
    The default has three fields with few values each."""
    mix: Annotated[tuple[Variety, ...], Field(min_length=1, max_length=32)] = ("json", "streamedJson", "plain")
    """The kinds of request that fill the slots in turn. A toolCall is followed by a request with its result."""
    concurrency: Widths = (4,)
    """How many requests are sent at once."""
    repeats: Repeats = 4
    """Waves per cell and block. Each is sent as mixed, and once more with every request streamed."""
    max_tokens: Length = 256
    """The limit on each output. JSON that it cuts short is invalid."""
    padding_words: Length | None = None
    """Words of filler before each question, for long prompts."""

    def size(self, rows: int | None) -> int:
        return 3 * sum(self.concurrency) * self.repeats

    @property
    def filler_words(self) -> int:
        return (self.padding_words or 0) * sum(max(width * self.repeats, len(self.mix)) for width in self.concurrency)

    def choose_waves(self, context: WorkloadContext, history: WorkloadHistory) -> Iterator[Wave]:
        return lone_controls(history)

    def cells(self, context: WorkloadContext) -> list[Cell]:
        asker, cells = _Asker(self, context), []
        for width in self.concurrency:
            cell = f"{context.name}/c{width}"
            waves: list[Wave] = []
            repeats = max(self.repeats, math.ceil(len(self.mix) / width))  # enough to send the whole mix
            for repeat in range(repeats):
                numbers = range(repeat * width, (repeat + 1) * width)
                batch = tuple(asker.request(self.mix[number % len(self.mix)], number) for number in numbers)
                waves += twins(cell, repeat, batch, cache="Shared")
                if results := tuple(asker.follow_up(each) for each in batch if isinstance(each.check, CallsTheTool)):
                    waves.append(Wave("checked", results, cell=cell, repeat=repeats + repeat, cache="Shared"))
            cells.append(Cell(cell, {"concurrency": width, "mix": list(self.mix)}, tuple(waves)))
        return cells
