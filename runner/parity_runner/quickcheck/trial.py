"""A few requests before the experiment, for what no route tells: log-probs, speed and real concurrency."""

import secrets
import time
from dataclasses import dataclass, replace

from parity_runner.analysis.evidence.concurrency import peak_overlap
from parity_runner.analysis.evidence.readings import LogprobReading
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
_CANDIDATES = (20, 5)
"""The default, and the most that OpenAI's own completions route gives."""
_COUNTED_TEXT = "1234567890 Übermäßig Привет 안녕하세요"
"""Tokenizers differ most in digits and in other scripts."""


@dataclass(frozen=True)
class Trial:
    endpoint: Endpoint
    model: str | None
    redact: Redactor
    exact: bool
    """Whether prompts are sent as token IDs."""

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
        return _speed(output)

    async def candidates(self, load: CheckLoad) -> tuple[int, float]:
        """How many candidates per token the server accepts, and its tokens per second with them. 0 if it lists none."""
        for count in _CANDIDATES:
            (output,) = await self._send(load.inputs[0], load.output, candidates=count)
            if output.status not in _INVALID:
                reading = LogprobReading.generated(output)
                lists_none = output.token_count and not output.error and not (reading and reading.usable.any())
                return 0 if lists_none else count, _speed(output)
        return 0, 0

    async def token_ids(self) -> list[int] | None:
        """Of one fixed text."""
        return await self.endpoint.token_ids(self.model, f"{prose('tokenizer', 50)} {_COUNTED_TEXT}")

    async def prompt_tokens(self) -> int | None:
        """For one fixed text. It is all that a server without token IDs shows of its tokenizer."""
        (output,) = await self._send_prompts({"trial/counted": _COUNTED_TEXT}, 1)
        return None if output.error else output.prompt_tokens

    async def ignores_model(self, load: CheckLoad) -> bool:
        """Whether it answers to the name of a model that it does not have."""
        prompts = {"trial/0": await self._prompt(load.inputs[0])}
        (output,) = await replace(self, model="no-such-model")._send_prompts(prompts, 1)
        return not output.error

    async def fits(self, load: CheckLoad) -> bool:
        (output,) = await self._send(max(load.inputs), load.output)
        return not output.error

    async def slots(self, load: CheckLoad) -> int | None:
        outputs = await self._send(load.inputs[0], load.output, width=load.width)
        return None if any(output.error for output in outputs) else peak_overlap(outputs)

    async def max_overlap(self, load: CheckLoad) -> int | None:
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

    async def _send(
        self, length: int, output: int, *, width: int = 1, logprobs: bool = False, candidates: int = 0
    ) -> list[Output]:
        prompts = {f"trial/{slot}": await self._prompt(length) for slot in range(width)}
        return await self._send_prompts(prompts, output, logprobs=logprobs, candidates=candidates)

    async def _send_prompts(
        self, prompts: dict[str, list[int] | str], output: int, *, logprobs: bool = False, candidates: int = 0
    ) -> list[Output]:
        requests = tuple(
            Request(key, Prompt(key, None), output, Sampling(), None, candidates=candidates) for key in prompts
        )
        workload = WorkloadPlan("trial", ("logprobs",) if logprobs else (), (), (), (), None)
        driver = Driver(self.endpoint, Inputs(prompts=prompts), self.model, 0, self.exact, self.redact)
        return (await driver.send(workload, Wave("probe", requests, streamed=len(prompts) > 1), None)).outputs

    async def _prompt(self, length: int) -> list[int] | str:
        """A new one each time, so that the prefix cache neither speeds a trial up nor learns a prompt that counts."""
        text = " ".join(prose(secrets.token_hex(8), length).split()[:length])
        if not self.exact:
            return text
        if tokens := await self.endpoint.token_ids(self.model, text):
            return tokens[:length]
        raise CouldNotRun("the server's /tokenize gave no token IDs; check --engine, or use --engine openai")


def _speed(output: Output) -> float:
    return 0 if output.error else (output.token_count or 0) / max(output.ended - output.sent, 1e-6)
