"""The smallest workload of each kind that can show its fault on the scripted server."""

import json

from tests.support.specs import Json, arm, experiment, matrix, quirk

SUMS = {f"What is {n}+{n + 1}?": str(2 * n + 1) for n in range(1, 5)}
SUMS_CSV = "question,answer\n" + "".join(f"{question},{answer}\n" for question, answer in SUMS.items())
SAMPLED = matrix("sampled", sampling={"temperature": 0.7, "seed": 0})
EVERY_VARIETY = ["json", "streamedJson", "plain", "streamedPlain", "reasoning", "toolCall"]
# The server would wait for the intruder's connection before the target's first token.
AWAITS_INTRUDER = quirk("gather-late:at=5")

_SMALL: dict[str, tuple[str, Json]] = {
    "closed-loop": (
        "matrix",
        {
            "arrival": "ClosedLoop",
            "mixLengths": True,
            "inputTokens": [16, 1600],
            "outputTokens": [12],
            "concurrency": [2],
            "requests": 3,
        },
    ),
    "mixed": ("matrix", {"mixLengths": True, "inputTokens": [16, 24], "outputTokens": [12], "concurrency": [2]}),
    "identical": ("matrix", {"identicalPrompts": True, "inputTokens": [16], "outputTokens": [12], "concurrency": [2]}),
    "sizes": ("matrix", {"batchSizes": {"from": 1, "to": 4}, "inputTokens": [16], "outputTokens": [12]}),
    "intruder": ("intruder", {"inputTokens": 16, "outputTokens": 64, "intruderTokens": [30], "atToken": [4]}),
    "split": ("splitPoint", {"inputTokens": 100, "outputTokens": 12, "grid": 8, "neighbourTokens": [16, 21]}),
    "prefix": ("sharedPrefix", {"prefixTokens": [16, 24], "outputTokens": 12, "batches": 1, "maxBatchSize": 2}),
    "cache": ("cacheHit", {"prefixTokens": [16], "suffixTokens": 8, "outputTokens": 12}),
    "rescore": ("prefillVsDecode", {"inputTokens": [16], "outputTokens": 12, "sequences": 2}),
    "json": ("structured", {"mix": EVERY_VARIETY, "concurrency": [6], "repeats": 1}),
    "sums": ("quality", {"dataset": {"file": "sums.csv"}, "pattern": r".* is (\d+)\.", "concurrency": [4]}),
    "audio": ("binary", {"bodies": [json.dumps({"input": text}) for text in ("one", "two")], "concurrency": [2]}),
}
NAMES = tuple(_SMALL)


def small(name: str, **settings: object) -> Json:
    kind, usual = _SMALL[name]
    return {"name": name, kind: usual | settings}


def trial(workloads: list[Json], *args: str, engine: str = "vllm", **fields: object) -> Json:
    """One arm, whose server prefills 32 tokens in a step."""
    return experiment(arm("a", "--chunk=32", *args), engine=engine, workloads=workloads, **fields)


def beside_a_matrix(workload: Json, *args: str, **fields: object) -> Json:
    return trial([matrix(concurrency=(2, 4)), workload], *args, **fields)
