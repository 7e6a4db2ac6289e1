"""Finds out what is listening at an address, and writes the experiment for it."""

from dataclasses import dataclass, replace
from typing import Any

import httpx

from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.base.wording import listed
from parity_runner.client.endpoint import Endpoint
from parity_runner.client.tls import wrong_scheme
from parity_runner.client.transport import TimingClient, UnusableRoute, redirection
from parity_runner.engines import ENGINES, IN_DETECTION_ORDER
from parity_runner.engines.engine import NoJson, ServerTraits
from parity_runner.local.attached import require_listener
from parity_runner.quickcheck.load import CheckLoad, choose, smallest
from parity_runner.quickcheck.trial import Trial
from parity_runner.spec.experiment import GROUP, KIND, VERSION

_ROUTE_SECONDS = 10
_REQUEST_SECONDS = 120


@dataclass(frozen=True)
class CheckTarget:
    """What the user said of the server."""

    url: str
    engine: str | None
    model: str | None
    api_key_env: str | None


@dataclass(frozen=True)
class Survey:
    target: CheckTarget
    engine: str
    model: str | None
    compare: tuple[str, ...]
    load: CheckLoad
    batching_switch: str | None = None

    @property
    def description(self) -> str:
        lines = [
            f"{self.target.url}: {self.engine}, {self.model or 'an unnamed model'}; comparing {listed(self.compare)}"
        ]
        if self.load.width > 1:
            lines[0] += f" alone and {self.load.width} at once"
        else:
            lines[0] += " alone"
            lines.append(
                "The server took requests in turn, so no batch formed, and only repeatability can be checked. "
                f"To check batching, raise {self.batching_switch}."
            )
        if ENGINES[self.engine].resets_by_reloading:
            lines.append("The model is reloaded before each wave, to empty its prompt cache.")
        return "\n".join(lines)

    def document(self) -> dict[str, Any]:
        target = self.target
        server = {"engine": self.engine, "url": target.url, "model": self.model, "apiKeyEnv": target.api_key_env}
        return {
            "apiVersion": f"{GROUP}/{VERSION}",
            "kind": KIND,
            "metadata": {"name": "check"},
            "spec": {
                "server": {key: value for key, value in server.items() if value},
                "arms": [{"name": "server"}],
                "compare": list(self.compare),
                "workloads": [{"name": "batch", "matrix": self.load.matrix()}],
                "timeouts": {"startup": "15s", "request": f"{_REQUEST_SECONDS}s", "total": "30m"},
            },
        }


async def survey(target: CheckTarget, key: str | None) -> Survey:
    await require_listener(target.url)
    redact = Redactor([key or ""])
    async with TimingClient(target.url, _REQUEST_SECONDS, key) as client:
        routes = _Routes(client)
        try:
            return await _survey(target, routes, redact)
        except CouldNotRun as error:
            status = error.status if isinstance(error, NoJson) else routes.models_status
            cause = _key_trouble(target, status) or (status in (None, 400) and await wrong_scheme(client.base_url))
            raise CouldNotRun(f"{target.url}: {cause or redact(str(error))}") from None


async def _survey(target: CheckTarget, routes: "_Routes", redact: Redactor) -> Survey:
    engine, traits = await _detect(target, routes)
    endpoint = Endpoint(routes.client, ENGINES[engine])
    identity = await endpoint.engine.identify(endpoint.ask, traits.model)
    trial = Trial(endpoint, traits.model or identity.model, redact)
    compare = ("tokens", "text") if trial.exact else ("text",)
    scored = ("logprobs",) if await trial.has_logprobs(smallest(traits)) else ()
    speed = await trial.tokens_per_second(smallest(traits))
    load = choose(traits, speed, await trial.reset_seconds())
    # The context may be unpublished, and a text prompt's length in tokens is only a guess.
    if not (traits.context and trial.exact) and not await trial.fits(load):
        load = smallest(traits)
    if traits.batching_switch:
        load = await _within_overlap(trial, load, speed)
    elif traits.slots is None:
        load = load.within(await trial.slots(load))
    return Survey(target, engine, trial.model, compare + scored, load, traits.batching_switch)


async def _within_overlap(trial: Trial, load: CheckLoad, tokens_per_second: float) -> CheckLoad:
    """For an engine that is meant to take requests in turn. Then it gets lone ones, and a Pass says so."""
    longer = load.long_enough_to_overlap(tokens_per_second)
    load = longer if await trial.fits(longer) else load
    return replace(load, width=await trial.most_overlap(load) or load.width)


async def _detect(target: CheckTarget, routes: "_Routes") -> tuple[str, ServerTraits]:
    for engine in [ENGINES[target.engine]] if target.engine else IN_DETECTION_ORDER:
        traits = await engine.detect(routes.get, target.model)
        if traits.recognized or target.engine:
            return engine.name, traits
    raise CouldNotRun("it has the routes of no known engine; check the address, or give --engine and --model")


def _key_trouble(target: CheckTarget, status: int | None) -> str | None:
    if status in (401, 403) and target.api_key_env:
        return f"the server refused the key in {target.api_key_env} (HTTP {status}); check its value"
    if status in (401, 403):
        return f"the server wants a key (HTTP {status}); put it into a variable, and name that with --api-key-env"
    return None


class _Routes:
    """Asks for each route once."""

    def __init__(self, client: TimingClient) -> None:
        self.client = client
        self.models_status: int | None = None
        """A key guards that route. A gateway may forbid the others whatever the key."""
        self._known: dict[str, dict[str, Any]] = {}

    async def get(self, path: str) -> dict[str, Any]:
        if path not in self._known:
            self._known[path] = await self._fetch(path)
        return self._known[path]

    async def _fetch(self, path: str) -> dict[str, Any]:
        try:
            reply = await self.client.get(path, timeout=_ROUTE_SECONDS)
        except UnusableRoute as error:
            raise CouldNotRun(str(error)) from None
        except httpx.HTTPError as error:
            raise CouldNotRun(f"GET {path}: {error}; check the port, and whether it is http or https") from None
        if path == "/v1/models":
            self.models_status = reply.status_code
            if redirect := redirection(reply.status_code, reply.headers.raw):
                raise CouldNotRun(f"GET {path}: {redirect}")
        if reply.status_code == 503:
            raise CouldNotRun(f"GET {path} gave HTTP 503; wait until the server has loaded its model")
        try:
            document = reply.json() if reply.is_success else None
        except (ValueError, RecursionError):
            return {}
        return document if isinstance(document, dict) else {}
