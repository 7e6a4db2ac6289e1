"""Checks of chat replies that need no reference."""

import functools
import json
from dataclasses import dataclass, replace
from typing import Annotated, Any, ClassVar, NoReturn

from pydantic import AfterValidator

from parity_runner.base.wording import shortened
from parity_runner.model.calls import Payload
from parity_runner.model.output import CheckResult, Output
from parity_runner.model.sources import Text
from parity_runner.model.verdict import Reason
from parity_runner.model.waves import FollowUp, Validator
from parity_runner.request_kinds.chat import Chat


@functools.lru_cache(maxsize=32)
def _validator(schema: str) -> Any:
    # Imported here: it takes a tenth of a second, and most specs have no schema.
    from jsonschema import Draft202012Validator, validators
    from referencing import Registry

    document = json.loads(schema)
    kind = validators.validator_for(document, Draft202012Validator)
    kind.check_schema(document)
    # An empty registry keeps a $ref from being fetched over the network.
    return kind(document, registry=Registry())


@functools.lru_cache(maxsize=32)
def _usable_schema(schema: str) -> str:
    try:
        _validator(schema)
        # It is stored as JSON, which has no infinity and no half of a character.
        json.dumps(json.loads(schema), ensure_ascii=False, allow_nan=False).encode()
    except Exception as error:
        raise ValueError(f"is no JSON Schema ({str(error).splitlines()[0]}); give one as a JSON string") from None
    if any(not reference.startswith("#") for reference in _references(json.loads(schema))):
        raise ValueError("has a $ref to another document; put that into $defs")
    return schema


JsonSchema = Annotated[Text, AfterValidator(_usable_schema)]


def _references(value: Any) -> list[str]:
    own = [value["$ref"]] if isinstance(value, dict) and isinstance(value.get("$ref"), str) else []
    inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return own + [reference for item in inner for reference in _references(item)]


def _no_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not JSON")


def _violation(text: str, schema: str) -> str | None:
    from referencing.exceptions import Unresolvable

    try:
        error = next(_validator(schema).iter_errors(json.loads(text, parse_constant=_no_constant)), None)
    except (ValueError, RecursionError):
        return f"it is not JSON: {shortened(text, 80)!r}"
    except Unresolvable as unresolvable:
        return f"the schema cannot be applied: {unresolvable}"
    return error and f"it breaks the schema at {error.json_path}: {shortened(error.message, 200)}"


class _Validity(Validator):
    reason = Reason.INVALID_OUTPUT
    finishes: ClassVar[tuple[str, ...]] = ("stop",)

    def check(self, output: Output, reference: Output | None) -> CheckResult:
        problem = (
            self._problem(output)
            if output.finish_reason in self.finishes
            else f"it finished with {output.finish_reason!r}"
        )
        return CheckResult(("validity",), ("validity",) if problem else (), problem=problem)

    def _problem(self, output: Output) -> str | None:
        return None if output.text or output.reasoning or output.tool_calls else "it is empty"


@dataclass(frozen=True)
class Finishes(_Validity):
    """Free text may run to its limit, and a model may go on to call a tool again."""

    name = "finishes"
    finishes = ("stop", "length", "tool_calls")


@dataclass(frozen=True)
class MatchesSchema(_Validity):
    name = "matchesSchema"
    schema: JsonSchema

    def _problem(self, output: Output) -> str | None:
        return _violation(output.text or "", self.schema)


@dataclass(frozen=True)
class CallsTheTool(_Validity):
    name = "callsTool"
    tool: str
    schema: JsonSchema
    finishes = ("stop", "tool_calls")

    def _problem(self, output: Output) -> str | None:
        if not output.tool_calls:
            return "it called no tool"
        for call in output.tool_calls:
            if (
                problem := _violation(call.arguments, self.schema)
                if call.name == self.tool
                else f"it called {call.name!r}"
            ):
                return problem
        return None


@dataclass(frozen=True)
class ToolResult(FollowUp):
    name = "toolResult"
    source: str

    def build(self, payload: Payload, earlier: Output) -> Payload | None:
        if not (isinstance(payload, Chat) and earlier.tool_calls):
            return None
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments}}
            for call in earlier.tool_calls
        ]
        results = (
            {"role": "tool", "tool_call_id": call.id, "content": '{"recorded": true}'} for call in earlier.tool_calls
        )
        message = {"role": "assistant", "content": earlier.text or "", "tool_calls": calls}
        return replace(
            payload, messages=(*payload.messages, message, *results), options=payload.options | {"tool_choice": "none"}
        )
