"""What a plan asks of the card. No server is known yet, so its time is that of a typical one."""

import math
from typing import Any

from parity_runner.base.wording import counted, duration
from parity_runner.model.waves import Wave
from parity_runner.plan import Block, ExperimentPlan, input_tokens
from parity_runner.spec.experiment import Spec
from parity_runner.workloads.fuzz import Fuzz

_START_SECONDS = 60
_PROMPT_TOKENS_PER_SECOND = 5000
_STEPS_PER_SECOND = 50
ASSUMPTION = (
    f"That assumes {_START_SECONDS} s for a start, and {_PROMPT_TOKENS_PER_SECOND:,} prompt tokens or "
    f"{_STEPS_PER_SECOND} decode steps a second"
)


def _prompt_tokens(wave: Wave) -> int:
    return sum(map(input_tokens, wave.requests))


def _decode_steps(wave: Wave) -> int:
    """A step gives a token to every request of the batch."""
    outputs = [each.output_tokens for each in wave.requests]
    return max(*outputs, math.ceil(sum(outputs) / wave.width))


def typical_seconds(wave: Wave) -> float:
    return _prompt_tokens(wave) / _PROMPT_TOKENS_PER_SECOND + max(1, _decode_steps(wave)) / _STEPS_PER_SECOND


def cost_document(spec: Spec, plan: ExperimentPlan) -> dict[str, Any]:
    """`least` is without the second stage, and under rounds: Auto with one round."""
    sure = plan.ending_with(plan.blocks[0]) if spec.rounds == "Auto" else plan
    return {
        "least": cost_of(spec, plan, [block for block in sure.blocks if not block.stage]),
        "most": cost_of(spec, plan, [*plan.blocks]),
    }


def cost_of(spec: Spec, plan: ExperimentPlan, blocks: list[Block]) -> dict[str, int]:
    starts = sum(not spec.server_for(block.arm).url for block in blocks)
    tokens = steps = 0
    seconds = float(starts * _START_SECONDS)
    for workload, planned in zip(spec.workloads, plan.workloads, strict=True):
        times = sum(block.stage == planned.stage for block in blocks)
        tokens += times * sum(map(_prompt_tokens, planned.waves))
        steps += times * sum(map(_decode_steps, planned.waves))
        if isinstance(workload.kind, Fuzz):
            seconds += times * (workload.kind.seconds or 0)
    seconds += tokens / _PROMPT_TOKENS_PER_SECOND + steps / _STEPS_PER_SECOND
    return {"starts": starts, "promptTokens": tokens, "decodeSteps": steps, "seconds": round(seconds)}


def cost_lines(document: dict[str, Any]) -> list[str]:
    def line(cost: dict[str, int]) -> str:
        work = f"{counted(cost['promptTokens'], 'prompt token')} and {counted(cost['decodeSteps'], 'decode step')}"
        return f"about {duration(cost['seconds'])}: {counted(cost['starts'], 'server start')}, {work}"

    least, most = document["least"], document["most"]
    lines = [line(most).capitalize()] if least == most else [f"At least {line(least)}", f"At most {line(most)}"]
    return [*lines, ASSUMPTION]
