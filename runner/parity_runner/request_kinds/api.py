"""Any request of OpenAI's chat, completions and embeddings routes, with a body of its own."""

from dataclasses import dataclass, replace
from typing import Any, Literal

from parity_runner.model import embeddings
from parity_runner.model.calls import Call, Dialect, HttpRequest, Input, Payload, ReplyModel, ReplyPart, json_request
from parity_runner.request_kinds.chat_format import plain_part
from parity_runner.request_kinds.choices import Choices, chat_logprob_fields
from parity_runner.request_kinds.openai_format import Envelope, standard_fields

Route = Literal["chat", "completions", "embeddings"]
LimitField = Literal["max_tokens", "max_completion_tokens"]

ROUTE_PATHS: dict[Route, str] = {
    "chat": "/v1/chat/completions",
    "completions": "/v1/completions",
    "embeddings": "/v1/embeddings",
}
INPUT_FIELDS: dict[Route, str] = {"chat": "messages", "completions": "prompt", "embeddings": "input"}
"""The field that each route needs."""
_LEAVE_THE_MODEL_ALONE = {*INPUT_FIELDS.values(), "logprobs", "top_logprobs", "user", "metadata", "store"}


def user(content: object) -> dict[str, Any]:
    return {"role": "user", "content": content}


class _Vector(ReplyModel):
    index: int | None = None
    embedding: list[float] | str


class _Vectors(Envelope):
    data: list[_Vector] | None = None


@dataclass(frozen=True)
class ApiRequest(Payload):
    name = "api"
    needs_cache_isolation = True
    has_rules = True

    route: Route
    body: dict[str, Any]
    """Without its model, its limit, its sampling and whether it streams, which a Request and its wave hold."""
    limit_field: LimitField = "max_tokens"

    @property
    def generates(self) -> bool:
        return self.route != "embeddings"

    @property
    def can_stream(self) -> bool:
        return self.generates

    @property
    def items(self) -> list[Any] | None:
        """Its prompts or inputs, if it has a list of them. A list of numbers is one prompt."""
        given = self.body.get(INPUT_FIELDS[self.route])
        is_list = self.route != "chat" and isinstance(given, list) and not all(isinstance(each, int) for each in given)
        return given if is_list else None

    @property
    def choices(self) -> int:
        """How many choices or embeddings it asks for."""
        each = self.body.get("n") if self.generates else None
        return len(self.items or [None]) * (each if isinstance(each, int) else 1)

    @property
    def stops(self) -> list[str]:
        given = self.body.get("stop")
        return [each for each in (given if isinstance(given, list) else [given]) if each and isinstance(each, str)]

    @property
    def has_media(self) -> bool:
        messages = self.body["messages"] if self.route == "chat" else ()
        contents = (each.get("content") for each in messages if isinstance(each, dict))
        parts = (part for each in contents if isinstance(each, list) for part in each)
        return any(isinstance(part, dict) and part.get("type") != "text" for part in parts)

    @property
    def features(self) -> tuple[str, ...]:
        return (
            self.route,
            *(field for field in self.body if field not in (*INPUT_FIELDS.values(), "max_tokens")),
            *[self.limit_field] * (self.limit_field != "max_tokens"),
            *[f"lists of {self.route}"] * bool(self.items),
            *["images"] * self.has_media,
        )

    @property
    def is_scorable(self) -> bool:
        fields = {field for field, value in self.body.items() if value and (field, value) != ("n", 1)}
        return not self.generates or (fields <= _LEAVE_THE_MODEL_ALONE and not (self.items or self.has_media))

    @property
    def completion_prompt(self) -> list[int] | str:
        return self.body["prompt"] if self.route == "completions" and not self.items else []

    def changed(self, **fields: Any) -> "ApiRequest":
        """A field that is None is taken out."""
        return replace(self, body={name: value for name, value in (self.body | fields).items() if value is not None})

    def hashed(self) -> Any:
        return {"route": self.route, "body": self.body}

    def warm_up(self) -> tuple[str, Input]:
        return f"-{self.route}" + "-tools" * ("tools" in self.body), self

    def encode(self, call: Call, dialect: Dialect) -> HttpRequest:
        if not self.generates:
            return json_request(ROUTE_PATHS[self.route], {"model": call.model} | self.body)
        # The requests of its wave are meant to share their prefixes, on an engine that must be told so too.
        own = replace(call, cache="Kept") if call.cache == "Shared" else call
        fields = standard_fields(call) | dialect.extensions(own)
        fields |= dialect.token_id_fields(call, is_chat=self.route == "chat")
        fields[self.limit_field] = fields.pop("max_tokens")
        # llama-server refuses them in a stream with tools.
        if call.logprobs and "logprobs" not in self.body and not (call.streamed and "tools" in self.body):
            fields |= chat_logprob_fields(call) if self.route == "chat" else {"logprobs": call.candidates}
        return json_request(ROUTE_PATHS[self.route], fields | self.body)

    def decode(self, data: bytes, call: Call, dialect: Dialect) -> ReplyPart:
        if not self.generates:
            return _embeddings(_Vectors.model_validate_json(data))
        if call.streamed and self.route == "chat" and (part := plain_part(data)):
            return part
        reply = Choices.model_validate_json(data)
        extra: dict[str, Any] = {}
        by_index: dict[int, dict[str, Any]] = {}
        for position, choice in enumerate(reply.choices or ()):
            index = position if choice.index is None else choice.index
            if index in by_index:
                extra["sameIndex"] = index
            by_index[index] = choice.fields(call) | reply.scores(choice, call)
            extra |= choice.said.unasked() if choice.said else {}
            asked = self.body.get("top_logprobs" if self.route == "chat" else "logprobs")
            most = max(map(len, by_index[index]["candidates"] or ()), default=0)
            # The chosen token may be listed besides.
            if isinstance(asked, int) and 0 < asked < most - 1:
                extra["moreCandidates"] = f"{most}, not {asked}"
        counts = reply.usage and (reply.usage.total_tokens, reply.usage.prompt_tokens, reply.usage.completion_tokens)
        match counts:
            case (int(total), int(prompt), int(completion)) if total != prompt + completion:
                extra["totalTokens"] = f"{total}, for {prompt} and {completion}"
        first = by_index.pop(0, {})
        others = [(index, ReplyPart(**fields)) for index, fields in by_index.items()]
        return reply.part(**first, extra=extra or None, other_choices=others)


def _embeddings(reply: _Vectors) -> ReplyPart:
    """In the order of their indexes."""
    vectors = {position if each.index is None else each.index: each for position, each in enumerate(reply.data or ())}
    if sorted(vectors) != [*range(len(reply.data or ()))]:
        raise ValueError("its embeddings' indexes do not count from 0")
    given = (vectors[index].embedding for index in sorted(vectors))
    found = [embeddings.packed(embeddings.values_of(each, "f") if isinstance(each, str) else each) for each in given]
    return reply.part(embeddings=found or None, finish_reason="stop")._replace(tokens_so_far=None)


def is_a_batch(content: Input) -> bool:
    return isinstance(content, ApiRequest) and content.choices > 1
