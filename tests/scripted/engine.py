"""What all dialects share: slots, batching, the prefix cache and the faults of generation."""

import argparse
import asyncio
import codecs
import collections
import math
from collections.abc import AsyncIterator
from pathlib import Path

import lifecycle
import model
from journal import Journal
from plants import Plants
from prefix_cache import PrefixCache
from wire import Arrivals, Cut

# `text` is empty while a character is incomplete; the token that completes it carries all of it.
Token = collections.namedtuple("Token", "id text logprob")


class Refusal(Exception):
    """An error with an HTTP status; inside a 200 if that status is 200 or the reply has begun."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Garbage(Exception):
    """The reply goes on with something other than JSON."""


class Job:
    """One completion request, in no dialect."""

    def __init__(self, prompt, limit, *, stream, logprobs, use_cache, salt=None) -> None:
        self.prompt = model.tokenize(prompt) if isinstance(prompt, str) else prompt
        self.limit = limit
        self.stream = bool(stream)
        self.logprobs = logprobs
        self.use_cache = use_cache
        self.salt = salt
        self.cached = 0
        self.produced = 0
        self.tail = ""  # U+FFFD once the output has ended in the middle of a character
        self.facts = {"stream": int(self.stream)}


class Engine:
    def __init__(self, options: argparse.Namespace, plants: Plants, journal: Journal) -> None:
        self.options = options
        self.plants = plants
        self.journal = journal
        self.arrivals = Arrivals()
        self.cache = PrefixCache()
        self.healthy = not plants.find("never-ready")
        self.running: set[Job] = set()
        self.waiting = 0
        self._slots = asyncio.Semaphore(options.slots)
        self._single_file = asyncio.Lock()
        self._prompts = collections.Counter()
        self._late = 0

    def admit(self, job: Job, body: dict) -> None:
        self._prompts[str(job.prompt)] += 1
        job.facts.update(request=self._prompts.total(), repeat=self._prompts[str(job.prompt)])
        job.facts["late"] = self._late
        self.journal.write("completion", request=job.facts["request"], body=body)
        if not job.prompt or not all(type(t) is int and 0 <= t < model.VOCABULARY for t in job.prompt):
            raise Refusal(400, "the prompt is empty or holds invalid tokens")
        if len(job.prompt) + job.limit > self.options.context:
            raise Refusal(400, f"the request exceeds the context size of {self.options.context} tokens")

    def reset_cache(self) -> bool:
        if self.running or self.plants.find("refuse-reset"):
            return False
        if not self.plants.find("sticky-cache"):
            self.cache.reset()
        return True

    async def generate(self, job: Job) -> AsyncIterator[Token]:
        self.waiting += 1
        async with self._single_file if self.plants.find("serialize", job.facts) else self._slots:
            self.waiting -= 1
            self.running.add(job)
            try:
                await self._prefill(job)
                async for token in self._decode(job):
                    yield token
            finally:
                self.running.discard(job)
                self._late |= job.stream and job.facts["batch"] > 1
                self.journal.write("done", tokens=job.produced, **job.facts)

    async def _prefill(self, job: Job) -> None:
        if self.plants.find("sticky-cache"):
            job.cached = self.cache.use(job.prompt, None)
        elif job.use_cache:
            job.cached = self.cache.use(job.prompt, job.salt)
        job.facts["cached"] = int(job.cached > 0)
        if self.plants.find("deny-hit", job.facts):
            job.cached = 0
        await self._step(0)
        await self.arrivals.gather()
        if plant := self.plants.find("http-error", job.facts):
            raise Refusal(plant.get("status", 500), "the planted error")

    async def _step(self, seconds: float) -> None:
        for peer in self.running:
            peer.facts["batch"] = max(peer.facts.get("batch", 1), len(self.running))
        await asyncio.sleep(seconds)

    async def _decode(self, job: Job) -> AsyncIterator[Token]:
        context = model.Context(job.prompt)
        decoder = codecs.getincrementaldecoder("utf-8")("replace")
        for index in range(job.limit + bool(self.plants.find("long-output", job.facts))):
            # Nobody can watch the pace of a lone request that is not streamed, so it costs no time.
            watched = job.stream or job.facts["batch"] > 1 or self.waiting
            await self._step(self.options.step_ms / 1000 if watched else 0)
            await self._misbehave(job, index)
            if self.plants.find("short-output", job.facts, index):
                break
            token = self._choose(job, context, index)
            job.produced += 1
            yield self._distort(job, index, Token(token, decoder.decode(model.piece(token)), context.logprob()))
            context.append(token)
        job.tail = decoder.decode(b"", final=True)

    def _choose(self, job: Job, context: model.Context, index: int) -> int:
        token = context.next_unicode_token(index) if self.plants.find("unicode") else context.next_token()
        if plant := self.plants.find("degenerate", job.facts):
            token = model.word(index % plant.get("distinct", 1))
        return model.other_than(token) if self.plants.find("flip-token", job.facts, index) else token

    def _distort(self, job: Job, index: int, token: Token) -> Token:
        if self.plants.find("flip-id", job.facts, index):
            token = token._replace(id=model.other_than(token.id))
        if self.plants.find("flip-text", job.facts, index):
            token = token._replace(text=token.text.upper())
        if self.plants.find("nudge-logprob", job.facts, index):
            token = token._replace(logprob=math.nextafter(token.logprob, 0))
        if self.plants.find("null-logprobs", job.facts) or self.plants.find("skip-logprob", job.facts, index):
            token = token._replace(logprob=None)
        return token

    async def _misbehave(self, job: Job, index: int) -> None:
        def planted(name):
            return self.plants.find(name, job.facts, index)

        if plant := planted("stall"):
            self.journal.write("stall", request=job.facts["request"])
            while not Path(plant.get("until")).exists():
                await asyncio.sleep(0.02)
        if plant := planted("exit"):
            lifecycle.die("the planted crash", plant.get("status", 1))
        if planted("unhealthy"):
            self.healthy = False
        if not self.healthy:
            raise Refusal(503, "the engine is dead")
        if planted("hang"):
            await asyncio.Event().wait()
        if planted("cut"):
            raise Cut
        if planted("garbage"):
            raise Garbage
        if planted("error-in-200"):
            raise Refusal(200, "the planted error")
