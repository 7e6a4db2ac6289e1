"""Experiments against the scripted server's known distribution, and readings of it without a server."""

import math

import numpy as np

from parity_runner.analysis.evidence.readings import LogprobReading
from parity_runner.model.scores import packed
from tests.scripted import model, softmax
from tests.support.specs import Json, experiment, quirk, server

SCORING_ENGINES = ("llama.cpp", "vllm", "sglang")
ROUNDS = quirk("rounds:size=60")


def distance(name: str = "d", **settings) -> Json:
    return {"name": name, "distance": {"inputTokens": [16], "outputTokens": 16, "sequences": 8, **settings}}


def scored(*arms: Json, engine: str = "vllm", workloads=None, **fields) -> Json:
    shared = server(engine, "--softmax", "--step-ms=2")
    return experiment(*arms, server=shared, workloads=workloads or [distance()], **fields)


def distance_of(result, arm: str = "b") -> Json:
    (found,) = (each["distance"] for each in result.json["comparisons"] if each["arm"] == arm and each["distance"])
    return found


def paths_of(result, arm: str = "b") -> dict[tuple[str, bool], Json]:
    return {(each["path"], each["underLoad"]): each for each in distance_of(result, arm)["paths"]}


def pair_of_readings(prompt: list[int], length: int, noises) -> tuple[LogprobReading, LogprobReading, list[float]]:
    """The baseline's and an arm's scoring of the greedy output, and each position's KL over the whole vocabulary."""
    context, tokens, rows, kls = model.Context(prompt), [], ([], []), []
    for index in range(length):
        old, new = softmax.distribution(context), softmax.distribution(context, noises(index))
        tokens.append(token := next(iter(old)))
        for table, top in zip(rows, (old, new), strict=True):
            table.append([(top[token], token, None), *((p, t, None) for t, p in [*top.items()][:20])])
        kls.append(math.fsum(math.exp(p) * (p - new[t]) for t, p in old.items()))
        context.append(token)
    ids = np.array(tokens, np.uint32)
    old, new = (LogprobReading(str(prompt), "prefill", ids, 0, packed(each, 20, every_text=False)) for each in rows)
    return old, new, kls
