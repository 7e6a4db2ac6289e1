"""/v1/audio/speech. The "audio" is the fake model's output, two bytes to a token, sent as it is made."""

from contextlib import aclosing

from engine import Engine, Job
from wire import Exchange

_TOKENS = 32


async def speak(engine: Engine, exchange: Exchange, body: dict) -> None:
    text = "" if engine.plants.find("ignore-input") else body.get("input", "")
    job = Job(f"say {text}", _TOKENS, stream=True, logprobs=False, use_cache=False)
    job.facts["route"] = "speech"
    engine.admit(job, body)
    async with aclosing(engine.generate(job)) as tokens:
        async for token in tokens:
            await exchange.chunk(token.text.encode(), "audio/pcm")
    await exchange.end_events()
