"""Makes the prompts once, with a server's own tokenizer, and gives every later block the same token IDs."""

from parity_runner.bundle import layout
from parity_runner.bundle.store import Store
from parity_runner.errors import CouldNotRun
from parity_runner.measure.endpoint import Endpoint
from parity_runner.plan import Plan
from parity_runner.prose import prose
from parity_runner.records import Inputs
from parity_runner.workloads.waves import Prompt

_MOST_DRAWS = 200
_CHOOSY_DRAWS = 20
_OPENING = 12
"""Prompts differ within this many tokens, less than one block of a prefix cache, if a few draws get there."""


async def inputs_for(plan: Plan, arm: str, store: Store, endpoint: Endpoint, model: str | None) -> Inputs:
    path = layout.inputs(plan.input_owner(arm))
    if store.get(path) is None:
        store.create(path, (await _make(plan, endpoint, model)).model_dump_json().encode())
    return Inputs.model_validate_json(store.get(path) or b"")


async def _make(plan: Plan, endpoint: Endpoint, model: str | None) -> Inputs:
    prompts: dict[str, list[int]] = {}
    taken: set[tuple[int, ...]] = set()
    # Warm-ups come last, so that they take no opening from a prompt that counts.
    for prompt in sorted(plan.prompts, key=lambda prompt: prompt.key.endswith("warmup")):
        for draw in range(_MOST_DRAWS):
            tokens = await _tokens(prompt, f"{plan.spec.seed}/{prompt.key}/{draw}", endpoint, model)
            if tuple(tokens[:_OPENING] if draw < _CHOOSY_DRAWS else tokens) not in taken:
                break
        else:
            raise CouldNotRun(f"too few different prompts of {prompt.tokens} tokens can be made; raise inputTokens")
        taken |= {tuple(tokens[:_OPENING]), tuple(tokens)}
        prompts[prompt.key] = tokens
    return Inputs(prompts=prompts)


async def _tokens(prompt: Prompt, seed: str, endpoint: Endpoint, model: str | None) -> list[int]:
    # Nearly every tokenizer gives a word at least one token; the margin covers the rest.
    for words in (prompt.tokens + 2, 4 * prompt.tokens + 8):
        reply = await endpoint.engine.tokenize(endpoint.ask, model, prose(seed, words))
        tokens = reply.get("tokens") if isinstance(reply, dict) else None
        if not (isinstance(tokens, list) and all(isinstance(token, int) for token in tokens)):
            break
        if len(tokens) >= prompt.tokens:
            return tokens[: prompt.tokens]
    raise CouldNotRun("the server's /tokenize gave too few token IDs; check that server.engine names this server")
