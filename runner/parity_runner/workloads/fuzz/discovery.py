"""Finds out by lone requests what a server accepts and heeds. What it refuses or ignores is not covered."""

from dataclasses import dataclass, field
from random import Random
from typing import Any, Literal

from parity_runner.model.calls import Input
from parity_runner.model.embeddings import values_of
from parity_runner.model.output import Output
from parity_runner.model.prose import passage
from parity_runner.model.sampling import Sampling
from parity_runner.request_kinds.api import ApiRequest, Route, user
from parity_runner.request_kinds.completion import Completion
from parity_runner.workloads.api_rules import broken_promise
from parity_runner.workloads.fuzz.options import OPTIONS, Option, image, sees_image, tool_turns
from parity_runner.workloads.fuzz.trace import FuzzTrace, Waves

TextRoute = Literal["chat", "completions", "own"]

SPARE_TOKENS = 192
"""Of a context, for a template, a question and an output."""
_SHORT_WORDS = 8
_MAX_MODELS = 6
_MAX_CONTEXT = 1 << 15
_USUAL_TOKENS_PER_WORD = 2.0
DIMENSIONS = 8


@dataclass
class Offer:
    routes: list[TextRoute] = field(default_factory=list)
    models: list[str | None] = field(default_factory=lambda: [None])
    """Those that generate. None is the arm's own."""
    embeds: list[str | None] = field(default_factory=list)
    options: list[tuple[Route, Option]] = field(default_factory=list)
    heeded: set[str] = field(default_factory=set)
    """What else it does, by the names that `discover` gives."""
    tokens_per_word: float = _USUAL_TOKENS_PER_WORD
    prefill_speed: float = 0
    """In tokens a second."""
    longest: int = 0
    """The most prompt tokens that a lone request may have, and is served in good time."""
    room: int = 0
    """The same for a request of a batch."""

    def words(self, tokens: int) -> int:
        return max(1, int(tokens / self.tokens_per_word))


def text_input(route: TextRoute, text: str, **fields: Any) -> Input:
    if route == "own":
        return Completion(text)
    return ApiRequest(route, ({"messages": [user(text)]} if route == "chat" else {"prompt": text}) | fields)


def discover(trace: FuzzTrace, *, gentle: bool) -> Waves[Offer]:
    found = _Discovery(trace)
    yield from found.routes(gentle=gentle)
    if found.offer.routes:
        yield from found.options(gentle=gentle)
        if not gentle:
            yield from found.shapes()
            yield from found.lengths()
    if found.offer.embeds and not gentle:
        yield from found.embeddings()
    return found.offer


class _Discovery:
    def __init__(self, trace: FuzzTrace) -> None:
        self.offer = Offer()
        self._trace = trace
        self._server = trace.history.server
        self._chance = Random(f"{trace.context.seed}/discovery")
        self._counted: dict[TextRoute, int | None] = {}

    def _text(self, words: int = _SHORT_WORDS) -> str:
        return passage(str(self._chance.random()), words)

    def _ask(self, content: Input, tokens: int = 4, *sampling: Sampling, **how: Any) -> Waves[Output | None]:
        return self._trace.ask(self._trace.request("try", content, tokens, *sampling, **how))

    def _heeds(self, name: str, output: Output | None, is_heeded: object = True) -> None:
        if output and is_heeded:
            self.offer.heeded.add(name)

    def routes(self, *, gentle: bool) -> Waves[None]:
        offer = self.offer
        routes: tuple[TextRoute, ...] = ("chat", "completions", "own")
        for route in routes[: 2 + self._server.has_own_route]:
            if output := (yield from self._ask(text_input(route, self._text()))):
                offer.routes.append(route)
                self._counted[route] = output.prompt_tokens
        for model in (None, *self._server.other_models[: 0 if gentle else _MAX_MODELS]):
            if (
                model
                and offer.routes
                and (yield from self._ask(text_input(offer.routes[0], self._text()), model=model))
            ):
                offer.models.append(model)
            elif not gentle and (
                yield from self._ask(ApiRequest("embeddings", {"input": self._text()}), 0, model=model)
            ):
                offer.embeds.append(model)

    def options(self, *, gentle: bool) -> Waves[None]:
        offer, first = self.offer, self.offer.routes[0]
        seeded, text = Sampling(1, seed=self._chance.randrange(2**31)), self._text()
        # On a server whose cache stays on, the first may differ from the others by rounding.
        samples = []
        for _ in range(3):
            samples.append((yield from self._ask(text_input(first, text), 12, seeded)))
        self._heeds("sampling", samples[1])
        self._heeds("seed", samples[1], samples[1] and samples[2] and samples[1].text == samples[2].text)
        for route in offer.routes if self._trace.context.may_compare_logprobs else ():
            output = yield from self._ask(text_input(route, self._text()), wants_logprobs=True)
            self._heeds(f"logprobs of {route}", output, output and output.logprobs)
        for option in (each for each in OPTIONS if each.is_gentle or not gentle):
            if option.group == "shape" and option.name != "n" and not self._trace.context.may_compare_logprobs:
                continue
            for own in (each for each in option.routes if each in offer.routes):
                fields = option.fields(self._chance, self._server.story)
                content = text_input(own, self._text(), **fields)
                sampling = [seeded] if option.name == "n" else []
                tokens = option.output_tokens if option.group == "format" else fields.get("min_tokens")
                request = self._trace.request("try", content, tokens or 2, *sampling)
                output = yield from self._trace.ask(request)
                if (
                    output
                    and option.is_heeded(output, fields)
                    and fields.keys().isdisjoint(self._server.ignored_fields)
                ):
                    offer.options.append((own, option))
                    # Later it comes with other options, which may excuse it from its rules.
                    if broken_promise(request, output):
                        yield from self._trace.referenced([request], stream=False)

    def shapes(self) -> Waves[None]:
        """The other ways to write a prompt."""
        text = self._text()
        if "completions" in self.offer.routes:
            output = yield from self._ask(text_input("completions", text, echo=True))
            self._heeds("echo", output, output and text in (output.text or ""))
            output = yield from self._ask(ApiRequest("completions", {"prompt": [self._text(), self._text()]}))
            self._heeds("lists", output, output and output.other_choices)
        if "chat" in self.offer.routes:
            # The other limit keeps a server that ignores this one from going on and on.
            both = ApiRequest("chat", {"messages": [user(self._text())], "max_tokens": 8}, "max_completion_tokens")
            output = yield from self._ask(both, 2)
            self._heeds("max_completion_tokens", output, output and output.token_count == 2)
            self._heeds(
                "tool results", (yield from self._ask(ApiRequest("chat", {"messages": tool_turns(self._text())})))
            )
            yield from self._images()

    def _images(self) -> Waves[None]:
        parts = [{"type": "text", "text": self._text()}, image(self._chance)]
        if output := (yield from self._ask(ApiRequest("chat", {"messages": [user(parts)]}), 1)):
            without = yield from self._ask(ApiRequest("chat", {"messages": [user(parts[:1])]}), 1)
            self._heeds("images", output, sees_image(output, without))

    def lengths(self) -> Waves[None]:
        """Doubles a prompt until it fills the context, is refused, is cut, or takes too long."""
        offer, server, route = self.offer, self._server, self.offer.routes[0]
        most = min(server.context or _MAX_CONTEXT, server.cache_tokens or _MAX_CONTEXT, _MAX_CONTEXT) - SPARE_TOKENS
        words, counted = _SHORT_WORDS, self._counted[route]
        while (longer := min(max(2 * words, 32), offer.words(most))) > words * 1.1:
            if not (output := (yield from self._ask(text_input(route, self._text(longer)), 1))):
                break
            if counted and output.prompt_tokens:
                per_word = (output.prompt_tokens - counted) / (longer - words)
                if per_word < (offer.tokens_per_word / 1.5 if "usage" in offer.heeded else 0.5):
                    break
                offer.tokens_per_word = per_word * 1.1
                offer.heeded.add("usage")
            words, counted = longer, output.prompt_tokens
            offer.prefill_speed = longer * offer.tokens_per_word / max(output.ended - output.sent, 1e-3)
            if output.ended - output.sent > self._trace.longest_wave / 8:
                break
        # Where the context is not published, the last prompt may have filled it.
        offer.longest = min(most, int(words * offer.tokens_per_word) - (0 if server.context else SPARE_TOKENS))
        offer.room = offer.longest
        if server.shares_context and server.context:
            offer.room = min(offer.room, server.context // (server.slots or 1) - SPARE_TOKENS)

    def embeddings(self) -> Waves[None]:
        model = self.offer.embeds[0]
        fields: dict[str, dict[str, Any]] = {
            "embedding lists": {"input": [self._text(), self._text()]},
            "base64": {"input": self._text(), "encoding_format": "base64"},
            "dimensions": {"input": self._text(), "dimensions": DIMENSIONS},
        }
        for name, body in fields.items():
            output = yield from self._ask(ApiRequest("embeddings", body), 0, model=model)
            sizes = {len(values_of(each)) for each in (output.embeddings if output else None) or ()}
            self._heeds(name, output, name != "dimensions" or sizes == {DIMENSIONS})
