"""A few requests before the experiment, for what no route tells: log-probs, speed and real concurrency."""

import secrets
import time
from dataclasses import dataclass

from parity_runner.analysis.evidence.concurrency import peak_overlap
from parity_runner.base.errors import CouldNotRun
from parity_runner.base.redaction import Redactor
from parity_runner.client.driver import Driver
from parity_runner.client.endpoint import Endpoint
from parity_runner.engines.engine import NoJson
from parity_runner.formats.records import Inputs
from parity_runner.model.output import Output
from parity_runner.model.prose import prose
from parity_runner.model.sampling import Sampling
from parity_runner.model.waves import Request, Wave
from parity_runner.plan import WorkloadPlan
from parity_runner.quickcheck.load import CheckLoad
from parity_runner.request_kinds.completion import Prompt

_INVALID = (400, 422, 501)
_OVERLAP_TRIES = 3


@dataclass(frozen=True)
class Trial:
    endpoint: Endpoint
    model: str | None
    redact: Redactor

    @property
    def exact(self) -> bool:
        return "token IDs" in self.endpoint.engine.capabilities

    async def has_logprobs(self, load: CheckLoad) -> bool:
        """A server may refuse them, ignore them, or give only nulls. This also warms it up."""
        (output,) = await self._send(load.inputs[0], 4, logprobs=True)
        if output.status in _INVALID:
            return False
        return any(score is not None for score in output.logprobs or ()) or bool(output.error)

    async def tokens_per_second(self, load: CheckLoad) -> float:
        (output,) = await self._send(load.inputs[0], load.output)
        if output.error and output.status is not None and 400 <= output.status < 500:
            message = f"the server refused a lone request ({output.error}); check --model and --engine"
            raise NoJson(message, output.status)
        # Any other failure is for the experiment to find and record.
        return 0 if output.error else (output.token_count or 0) / max(output.ended - output.sent, 1e-6)

    async def fits(self, load: CheckLoad) -> bool:
        (output,) = await self._send(max(load.inputs), load.output)
        return not output.error

    async def slots(self, load: CheckLoad) -> int | None:
        outputs = await self._send(load.inputs[0], load.output, width=load.width)
        return None if any(output.error for output in outputs) else peak_overlap(outputs)

    async def most_overlap(self, load: CheckLoad) -> int | None:
        """The best of a few tries, since an output may end early."""
        most = 0
        for _ in range(_OVERLAP_TRIES):
            most = max(most, peak_overlap(await self._send(load.inputs[0], load.output, width=load.width)) or 0)
            if most == load.width:
                break
        return most or None

    async def reset_seconds(self) -> float:
        """What emptying the cache adds to each wave."""
        if not self.endpoint.engine.resets_by_reloading:
            return 0
        began = time.monotonic()
        await self.endpoint.engine.reset_cache(self.endpoint.ask, self.model)
        return time.monotonic() - began

    async def _send(self, length: int, output: int, *, width: int = 1, logprobs: bool = False) -> list[Output]:
        prompts = {f"trial/{slot}": await self._prompt(length) for slot in range(width)}
        requests = tuple(Request(key, Prompt(key, length), output, Sampling(), None) for key in prompts)
        workload = WorkloadPlan("trial", ("logprobs",) if logprobs else (), (), (), (), None)
        driver = Driver(self.endpoint, Inputs(prompts=prompts), self.model, 0, self.exact, self.redact)
        return (await driver.send(workload, Wave("probe", requests, streamed=width > 1), None)).outputs

    async def _prompt(self, length: int) -> list[int] | str:
        """A new one each time, so that the prefix cache neither speeds a trial up nor learns a prompt that counts."""
        text = " ".join(prose(secrets.token_hex(8), length).split()[:length])
        if not self.exact:
            return text
        if tokens := await self.endpoint.token_ids(self.model, text):
            return tokens[:length]
        raise CouldNotRun("the server's /tokenize gave no token IDs; check --engine, or use --engine openai")
