"""The small questions that are put to a server between and during waves."""

import math
import re
from typing import Any

import httpx

from parity_runner.base.errors import CouldNotRun
from parity_runner.client.transport import TimingClient, Trace
from parity_runner.engines.engine import Engine, NoJson
from parity_runner.model.calls import http_error_text

_PROBE_SECONDS = 5.0


class Endpoint:
    def __init__(self, client: TimingClient, engine: Engine) -> None:
        self.client = client
        self.engine = engine
        self.locked_out = False
        """Whether the last health check was refused for want of the right key."""
        self._has_metrics = True
        self._health_paths = list(engine.health_paths)

    async def ask(self, method: str, path: str, body: dict[str, Any] | None) -> Any:
        try:
            reply = await self.client.request(method, path, json=body)
        except httpx.HTTPError as error:
            raise CouldNotRun(f"{method} {path} failed: {error}") from error
        status = reply.status_code
        if not reply.is_success:
            raise NoJson(f"{method} {path} gave HTTP {status}: {http_error_text(reply.content)}", status)
        try:
            return reply.json() if reply.content else None
        except (ValueError, RecursionError):
            raise NoJson(f"{method} {path} gave no JSON: {http_error_text(reply.content)}", status) from None

    async def token_ids(self, model: str | None, text: str) -> list[int] | None:
        """None if the server's reply is no list of them."""
        match await self.engine.tokenize(self.ask, model, text):
            case {"tokens": list(tokens)} if all(isinstance(token, int) for token in tokens):
                return tokens
        return None

    async def health_error(self) -> str | None:
        """None if the server is healthy, else what its health check did."""
        path = self._health_paths[0]
        try:
            reply = await self.client.get(path, timeout=_PROBE_SECONDS)
        except httpx.HTTPError as error:
            return f"{path}: {error}"
        self.locked_out = reply.status_code in (401, 403)
        if (self.locked_out or reply.status_code in (404, 405)) and self._health_paths[1:]:
            del self._health_paths[0]
            return await self.health_error()
        return None if reply.status_code == 200 else f"{path} gave HTTP {reply.status_code}"

    async def metric(self, name: str | None) -> int | None:
        """A metric's sum over its labels. Only that metric is parsed: the page can be large and is polled."""
        if name is None or not self._has_metrics:
            return None
        try:
            await self.client.exchange("/metrics", reply := Trace(), timeout=_PROBE_SECONDS)
        except httpx.HTTPError:
            return None
        self._has_metrics = reply.status not in (404, 501)
        page = b"".join(reply.chunks).decode(errors="replace")
        samples = re.findall(rf"^{re.escape(name)}(?:\{{.*\}})? +([-+0-9.eE]+)", page, re.MULTILINE)
        try:
            total = sum(map(float, samples))
        except ValueError:
            return None
        return round(total) if samples and reply.status == 200 and math.isfinite(total) else None
