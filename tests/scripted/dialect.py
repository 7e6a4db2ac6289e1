"""The part of serving that no engine does differently. A dialect adds its routes and reply shapes."""

import json
from contextlib import aclosing

from chat import Chat
from engine import Engine, Flood, Garbage, Job, NoRoute, Refusal, Token
from speech import speak
from wire import Exchange

_GARBAGE = b"<html>upstream went away</html>"


class Dialect:
    HEALTHY: object = b""
    END_OF_STREAM: tuple[bytes, ...] = ()

    def __init__(self, engine: Engine) -> None:
        self.engine = engine
        self.plants = engine.plants
        loading = self.plants.find("loading")
        self._probes_until_loaded = loading.get("probes", 2) if loading else 0

    def routes(self) -> dict:
        """Functions of a request's body, by "METHOD /path". Each returns a reply or a Job."""
        raise NotImplementedError

    def error(self, status: int, message: str) -> dict:
        raise NotImplementedError

    def refusal(self, refusal: Refusal) -> dict:
        """A dialect extends it for the refusals to which its engine gives another shape."""
        return self.error(500 if refusal.status == 200 else refusal.status, str(refusal))

    def whole(self, job: Job, tokens: list[Token]) -> dict:
        raise NotImplementedError

    def events(self, job: Job, tokens: list[Token], last: bool) -> list[dict]:
        """The events for the tokens made since the previous call."""
        raise NotImplementedError

    def parse(self, exchange: Exchange) -> dict:
        try:
            return json.loads(exchange.body or b"{}")
        except ValueError as error:
            raise Refusal(400, f"the body is not JSON: {error}") from error

    def planted(self, name: str, job: Job) -> bool:
        return bool(self.plants.find(name, job.facts))

    async def handle(self, exchange: Exchange) -> None:
        try:
            await self._route(exchange)
        except Refusal as refusal:
            await self._abort(exchange, refusal.status, self.refusal(refusal))
        except Flood as flood:
            await exchange.flood(str(flood))
        except Garbage:
            await self._abort(exchange, 200, _GARBAGE)

    async def _route(self, exchange: Exchange) -> None:
        route = f"{exchange.method} {exchange.path}"
        if self._probes_until_loaded:
            self._probes_until_loaded -= route == "GET /health"
            raise Refusal(503, "Loading model")
        if not self.engine.healthy:
            raise Refusal(503, "the engine is not running")
        if route == "GET /health":
            return await exchange.reply(200, self.HEALTHY)
        if route == "POST /v1/audio/speech":
            return await speak(self.engine, exchange, self.parse(exchange))
        routes = {"POST /v1/chat/completions": lambda body: Chat(self.engine, body).job} | self.routes()
        if route not in routes:
            raise NoRoute
        body = self.parse(exchange)
        result = routes[route](body)
        if isinstance(result, Job):
            self.engine.admit(result, body)
            return await self._complete(exchange, result)
        if isinstance(result, str):
            return await exchange.reply(200, result.encode(), "text/plain; version=0.0.4")
        self.engine.journal.write("call", route=route)
        return await exchange.reply(200, result)

    async def _complete(self, exchange: Exchange, job: Job) -> None:
        grouping = self.plants.find("group-tokens")
        size = grouping.get("size", 3) if grouping else 1
        pending = []
        shape = job.shape or self
        for event in job.shape.opening() if job.shape and job.stream else ():
            await exchange.event(event)
        async with aclosing(self.engine.generate(job)) as tokens:
            async for token in tokens:
                pending.append(token)
                if job.stream and len(pending) >= size and job.produced < job.limit:
                    for event in shape.events(job, pending, last=False):
                        await exchange.event(event)
                    pending = []
        if not job.stream:
            return await exchange.reply(200, shape.whole(job, pending))
        for event in (*shape.events(job, pending, last=True), *shape.END_OF_STREAM):
            await exchange.event(event)
        return await exchange.end_events()

    async def _abort(self, exchange: Exchange, status: int, content: object) -> None:
        if not exchange.streaming:
            return await exchange.reply(status, content)
        for event in (content, *self.END_OF_STREAM):
            await exchange.event(event)
        return await exchange.end_events()
