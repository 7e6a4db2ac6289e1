"""Writes requests that the server accepts, from the seed and the round."""

from collections.abc import Sequence
from dataclasses import replace
from random import Random
from typing import Any, TypeVar

from parity_runner.model.calls import Input
from parity_runner.model.prose import passage
from parity_runner.model.sampling import Sampling
from parity_runner.model.waves import Request
from parity_runner.request_kinds.api import ApiRequest, Route, user
from parity_runner.request_kinds.completion import Completion
from parity_runner.workloads.fuzz.discovery import DIMENSIONS, Offer, TextRoute, text_input
from parity_runner.workloads.fuzz.options import Option, image, tool_turns
from parity_runner.workloads.fuzz.trace import FuzzTrace

T = TypeVar("T")

_DISTINCT_ROUNDS = 30
"""Later rounds arrange the same requests anew. That bounds the references, and leaves more time for the load."""
_ENDINGS = (
    "\nWhat happened next?",
    '\nRetell this as a dialogue, with "quotes".\nShe said, "',
    "\nRepeat this three times: café — 안녕하세요 🙂 «naïve» 你好\ncafé — 안녕",
    "\nList the things in it:\n1.",
    "\nWrite it as Python.\n```python\ndef story():\n",
    '\nAs JSON: {"who": "',
    "\n\n\tCount on: 11, 12, 13,",
    " Then",
)
_OUTPUT_TOKENS = (1, 2, 8, 12, 16, 16, 17, 24, 24, 33)
_TRUNCATIONS = ((1, None), (1, None), (1, None), (0.9, None), (0.5, None), (1, 5), (1, 40), (0.9, 40))
"""top_p and top_k. Samplers take a path of their own for a batch that has neither."""
_GENTLE_TOKENS = 12
_PROMPT_TOKENS = (6, 12, 12, 24, 24, 40, 70, 130, 300)


class Writer:
    def __init__(self, trace: FuzzTrace, offer: Offer, *, gentle: bool) -> None:
        self._gentle = gentle
        self.trace = trace
        self.offer = offer
        self.server = trace.history.server
        # An attempt that resumes goes on with other requests.
        self._round = trace.history.spent.waves
        self.content = self.chance = Random()
        """The first chooses what is asked, and the second how it is sent."""
        self._seed_round()

    def next_round(self) -> None:
        self._round += 1
        self._seed_round()

    def _seed_round(self) -> None:
        seed, number = f"{self.trace.context.seed}/{self.trace.context.name}", self._round % _DISTINCT_ROUNDS
        self.content, self.chance = Random(f"{seed}/content/{number}"), Random(f"{seed}/order/{self._round}")

    def turn_of(self, choices: Sequence[T], count: int) -> list[T]:
        """This round's share of them, so that a few rounds have all."""
        order = Random(f"{self.trace.context.seed}/{len(choices)}").sample(choices, len(choices))
        start = self._round % _DISTINCT_ROUNDS * count
        return [order[at % len(order)] for at in range(start, start + min(count, len(order)))]

    def fitted(self, tokens: int) -> int:
        return min(tokens, max(self.offer.room, _PROMPT_TOKENS[3]))

    def passage(self, tokens: int) -> str:
        return passage(str(self.content.random()), self.offer.words(tokens))

    def question(self, tokens: int | None = None) -> str:
        # Some servers fail a request whose output ends inside a character.
        endings = [each for each in _ENDINGS if each.isascii() or not self._gentle]
        return self.passage(self.fitted(tokens or self.content.choice(_PROMPT_TOKENS))) + self.content.choice(endings)

    def token_ids(self, count: int) -> tuple[int, ...]:
        """Of an engine that takes them."""
        story = self.server.story
        start = self.content.randrange(1, len(story))
        return tuple(story[1 + at % (len(story) - 1)] for at in range(start, start + count))

    def sampling(self) -> Sampling:
        choose = self.content.choice
        # Code often takes a seed of 0 for none, and divides by a temperature that is nearly 0.
        seed = choose((0, *(choose(range(2**31)) for _ in range(4))))
        top_p, top_k = choose(_TRUNCATIONS)
        return Sampling(choose((0.01, 0.3, 0.7, 0.7, 1.0, 1.0)), top_p, top_k, seed)

    def request(self, label: str, content: Input, tokens: int, *sampling: Sampling, **how: Any) -> Request:
        route = content.route if isinstance(content, ApiRequest) else "own"
        always = "logprobs" in (self.trace.context.compare or ())
        if f"logprobs of {route}" in self.offer.heeded and (self.content.random() < 0.4 or always):
            how.setdefault("wants_logprobs", True)
        return self.trace.request(
            label, content, min(tokens, _GENTLE_TOKENS) if self._gentle else tokens, *sampling, **how
        )

    def plain(self, label: str, tokens: int, prompt: int | None = None, route: TextRoute | None = None) -> Request:
        route = route or self.content.choice(self.offer.routes)
        return self.request(label, text_input(route, self.question(prompt)), tokens)

    def varied(self, route: TextRoute | None = None, options: Sequence[Option] = ()) -> Request:
        """With any model, sampling and length."""
        route = route or self.content.choice(self.offer.routes)
        content = ApiRequest("chat", {"messages": self._messages()}) if route == "chat" else self._prompt(route)
        return self.with_options(content, options, self.content.choice(self.offer.models))

    def with_options(self, content: Input, options: Sequence[Option], model: str | None = None) -> Request:
        for option in options:
            assert isinstance(content, ApiRequest)
            content = content.changed(**option.fields(self.content, self.server.story))
        needs_sampling = any(option.name in ("n", "min_p") for option in options)
        sampling = [self.sampling()] * (
            "seed" in self.offer.heeded and (self.content.random() < 0.45 or needs_sampling)
        )
        needed = [option.output_tokens for option in options if option.output_tokens]
        tokens = sum(needed) or max(self.content.choice(_OUTPUT_TOKENS), 8 * bool(options))
        label = "-".join(option.name.replace(" ", "_") for option in options[:2]) or "varied"
        return self.request(label, content, tokens, *sampling, model=model)

    def combinations(self, route: Route) -> list[list[Option]]:
        """Each option that the route heeds is in one, beside options of other groups that change with the round."""
        groups: dict[str, list[Option | None]] = {}
        for own, option in self.offer.options:
            if own == route:
                groups.setdefault(option.group, []).extend([option] * option.weight)
        # One more than the largest group, so that each option is sometimes free of it.
        count = max(map(len, groups.values()), default=-1) + 1
        columns = [self.content.sample(each + [None] * (count - len(each)), count) for each in groups.values()]
        return [row for each in zip(*columns, strict=True) if (row := [option for option in each if option])]

    def unseeded(self) -> list[Request]:
        """A sampled request that only adds load."""
        if "sampling" not in self.offer.heeded:
            return []
        return [replace(self.plain("sampled", 24), sampling=self.sampling(), check=None, judged=False)]

    def embedding(self, **fields: Any) -> Request:
        if "dimensions" in self.offer.heeded and not fields and self.content.random() < 0.2:
            fields = {"dimensions": DIMENSIONS}
        body = {"input": self.passage(self.content.choice(_PROMPT_TOKENS[:-1]))} | fields
        return self.trace.request("embedding", ApiRequest("embeddings", body), 0, model=self.offer.embeds[0])

    def _prompt(self, route: TextRoute) -> Input:
        if route == "own" and self.server.story and self.content.random() < 0.5:
            length = self.fitted(self.content.choice((1, 16, 32, 64, 128, 256))) + self.content.choice((0, 0, 1))
            return Completion(self.token_ids(length))
        return text_input(route, self.question())

    def _messages(self) -> list[dict[str, Any]]:
        question, shape = self.question(), self.content.randrange(7)
        if shape == 0:
            return [{"role": "system", "content": self.passage(16)}, user(question)]
        if shape == 1:
            return [user(self.passage(12)), {"role": "assistant", "content": self.passage(12)}, user(question)]
        if shape == 2:
            pictures = [image(self.content)] if "images" in self.offer.heeded else []
            return [user([*pictures, {"type": "text", "text": question}])]
        return tool_turns(question) if shape == 3 and "tool results" in self.offer.heeded else [user(question)]
