"""Frozen: the waves that bundles of format 1 were measured with.

Format 1 stored no plan, and its records name their wave only by number. This works the plan out from the stored spec,
as the JSON of a format 2 plan. It shares no code with the workloads, which are therefore free to change. Never change
what it gives: tests/compatibility holds it to a snapshot and to stored bundles.
"""

import json
import math
import random
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

from parity_runner.model.prose import prose

_Json = dict[str, Any]

_MAX_STEPS = 4_000_000
_MAX_FILLER_WORDS = 50_000_000
"""The spec is not validated here, and may be a stranger's. None that format 1 accepted needs more than these."""


def plan(spec: _Json, rows: Mapping[str, Sequence[_Json]]) -> _Json:
    """`spec` has its defaults filled in, and `rows` are the datasets by workload."""
    budget = _Budget()
    workloads = [_Planner(spec, each, rows.get(each["name"]), budget) for each in spec["workloads"]]
    names, rounds = [arm["name"] for arm in spec["arms"]], spec["rounds"]
    blocks: list[_Json] = []
    for number in range(rounds * (1 + any(each.get("onlyIfEffect") for each in spec["workloads"]))):
        arms = names[::-1] if number % 2 else names
        for arm in arms + arms[::-1]:
            budget.spend(10)
            blocks.append({"index": len(blocks), "round": number, "arm": arm, "stage": number // rounds})
    return {
        "formatVersion": 1,
        "blocks": blocks,
        "workloads": [each.planned() for each in workloads],
        "givenPrompts": {key: given for each in workloads for key, given in each.given.items()},
    }


@dataclass
class _Budget:
    steps: int = _MAX_STEPS
    words: int = _MAX_FILLER_WORDS

    def spend(self, steps: int = 1, *, words: int = 0) -> None:
        self.steps -= steps
        self.words -= words
        if min(self.steps, self.words) < 0:
            raise ValueError("it is larger than format 1 allowed")


class _Planner:
    """One workload. A request is its place in `requests`."""

    def __init__(self, spec: _Json, workload: _Json, rows: Sequence[_Json] | None, budget: _Budget) -> None:
        inline = (own := workload.get("prompts") or {}).get("texts") or own.get("tokenIds")
        self.spec = spec
        self.workload = workload
        self.name: str = workload["name"]
        self.rows = rows or [{"prompt": each} for each in inline or ()]
        self.sampling: _Json = workload["sampling"]
        self.budget = budget
        self.given: _Json = {}
        self.requests: list[_Json] = []
        self.cells: list[_Json] = []
        self.load: list[_Json] = []
        self.unsent_references: list[int] = []
        self._places: dict[tuple[str, int | None], int] = {}

    def prompt(self, slot: int, tokens: int | None, default: int = 128, *, stem: bool = False) -> _Json:
        if self.rows:
            self.given[key := f"{self.name}/given{slot}/{tokens}"] = self.rows[slot]["prompt"]
            return {"kind": "prompt", "key": key, "tokens": tokens}
        length = tokens or default
        if stem:
            key = f"{self.name}/text{slot}/{length}"
            return {"kind": "prompt", "key": key, "tokens": length, "stem": f"{self.name}/{slot}"}
        return {"kind": "prompt", "key": f"in{length}/{slot}", "tokens": length}

    def lengths(self, given: Sequence[int] | None, default: Sequence[int] = (128,)) -> list[int | None]:
        return [*(given or default)] if given or not self.rows else [None]

    def request(self, label: str, content: _Json, output_tokens: int, **how: Any) -> int:
        asked = {"key": f"{self.name}/{label}", "input": content, "outputTokens": output_tokens}
        return self.add(asked | {"sampling": self.sampling, "check": "reference"} | how)

    def add(self, request: _Json) -> int:
        self.budget.spend()
        place = self._places.setdefault((request["key"], request.get("releaseAt")), len(self.requests))
        if place == len(self.requests):
            self.requests.append(request)
        return place

    def cell(self, label: str, **params: Any) -> str:
        self.cells.append({"id": f"{self.name}/{label}", "params": params})
        return f"{self.name}/{label}"

    def wave(self, role: str, requests: Sequence[int], **how: Any) -> None:
        self.budget.spend(max(len(requests), 1))
        self.load.append({"role": role, "requests": requests, **how})

    def twins(self, cell: str, repeat: int, requests: Sequence[int], **how: Any) -> None:
        self.wave("checked", requests, cell=cell, repeat=repeat, **how)
        self.wave("timed", requests, streamed=True, cell=cell, repeat=repeat, **how)

    def planned(self) -> _Json:
        (kind,) = (name for name in _KINDS if self.workload.get(name) is not None)
        _KINDS[kind](self, self.workload[kind])
        sent = [at for wave in self.load for at in wave["requests"]]
        references = list(dict.fromkeys([*filter(self._has_reference, sent), *self.unsent_references]))
        references += self._greedy_controls(references)
        streamed = [wave for wave in self.load if wave.get("streamed")]
        warm_ups = self._warm_ups([*references, *(at for at in sent if not self._has_reference(at))])
        waves = [
            *({"role": "warmup", "requests": [at]} for at in warm_ups),
            *([{"role": "warmup", "requests": warm_ups[:1], "streamed": True}] if streamed else []),
            *({"role": "before", "requests": [at]} for at in references),
            *self.load,
            *({"role": "after", "requests": [at]} for at in references),
            *self._stream_control(streamed),
        ]
        engines = [arm.get("engine") or self.spec["server"]["engine"] for arm in self.spec["arms"]]
        usual = self.spec.get("compare") or (["text"] if "openai" in engines else ["tokens", "text"])
        return {
            "name": self.name,
            "compare": _OWN_EVIDENCE.get(kind, self.workload.get("compare") or usual),
            "onlyIfEffect": self.workload.get("onlyIfEffect"),
            "cells": self.cells,
            "requests": self.requests,
            "references": references,
            "waves": waves,
        }

    def _has_reference(self, at: int) -> bool:
        return bool(self.requests[at]["check"] == "reference")

    def _greedy_controls(self, references: list[int]) -> list[int]:
        prompts = [each for at in references if (each := self.requests[at])["input"]["kind"] == "prompt"]
        sampled = prompts[:4] if self.sampling["temperature"] else []
        return [self.add(each | {"key": f"{each['key']}/greedy", "sampling": {}}) for each in sampled]

    def _warm_ups(self, places: list[int]) -> list[int]:
        lone: dict[str, _Json] = {}
        for request in (self.requests[at] for at in places if "followUp" not in self.requests[at]):
            content = request["input"]
            shape = "".join(f"-{option}" for option in content.get("options", ())) or content.get("tokens") or ""
            if content["kind"] == "prompt" and not self.rows:
                content = {"kind": "prompt", "key": f"in{shape}/warmup", "tokens": content["tokens"]}
            key = f"{self.name}/in{shape}-out{request['outputTokens']}/warmup"
            lone.setdefault(key, request | {"key": key, "input": content, "check": None, "releaseAt": None})
        return [self.add(request) for request in lone.values()]

    def _stream_control(self, streamed: list[_Json]) -> list[_Json]:
        if any(min(len(wave["requests"]), wave.get("limit") or math.inf) < 2 for wave in streamed):
            return []
        checked = [(wave["role"], at) for wave in streamed for at in wave["requests"] if self._has_reference(at)]
        return [{"role": "after", "requests": [at], "streamed": True, "standsFor": role} for role, at in checked[:1]]


def _matrix(planner: _Planner, settings: _Json) -> None:
    sizes, mixed, identical = settings.get("batchSizes"), settings["mixLengths"], settings["identicalPrompts"]
    ranged = range(sizes["from"], sizes["to"] + 1, sizes["step"])[:4096] if sizes else ()
    widths = dict.fromkeys([*(settings.get("concurrency") or (() if sizes else (1, 4, 16))), *ranged])
    every, looped = planner.lengths(settings.get("inputTokens")), settings["arrival"] == "ClosedLoop"
    for lengths, output, width in product([every] if mixed else [[n] for n in every], settings["outputTokens"], widths):
        asked = settings.get("requests") or (0 if identical else len(planner.rows)) or 4 * width * looped
        requests = []
        for position in range(max(width, len(settings.get("inputTokens") or ()) * mixed, asked)):
            slot, length = 0 if identical else position, lengths[position % len(lengths)]
            requests.append(
                planner.request(f"in{length or ''}-out{output}/{slot}", planner.prompt(slot, length), output)
            )
        shape = "mixed" if len(lengths) > 1 else f"in{lengths[0]}" if lengths[0] else "given"
        cell = planner.cell(
            f"{shape}-out{output}-c{width}",
            inputTokens=lengths if len(lengths) > 1 else lengths[0],
            outputTokens=output,
            concurrency=width,
        )
        ring = requests + requests[:width]
        batches = [requests] if looped else [ring[at : at + width] for at in range(0, len(requests), width)]
        for number in range(len(batches) * settings["repeats"]):
            batch = batches[number % len(batches)]
            cache = "Shared" if identical and len(batch) > 1 else "Isolated"
            planner.twins(cell, number, batch, limit=width if looped else None, cache=cache)


def _intruder(planner: _Planner, settings: _Json) -> None:
    lengths = {"inputTokens": settings.get("inputTokens"), "outputTokens": settings["outputTokens"]}
    target = planner.request("target", planner.prompt(0, lengths["inputTokens"]), lengths["outputTokens"])
    for length, at in product(planner.lengths(settings.get("intruderTokens"), (15, 255)), settings["atToken"]):
        label = f"intruder{length or ''}"
        intruder = planner.request(label, planner.prompt(1, length), 1, check=None, releaseAt=at)
        cell = planner.cell(f"{label}-at{at}", **lengths, intruderTokens=length, atToken=at)
        for repeat in range(settings["repeats"]):
            planner.wave("checked", [target, intruder], streamed=True, cell=cell, repeat=repeat)


def _split_point(planner: _Planner, settings: _Json) -> None:
    grid, output = settings["grid"], settings["outputTokens"]
    target = planner.request("long", planner.prompt(0, settings.get("inputTokens"), 3000), output)
    usual = dict.fromkeys([grid, grid + grid // 2 + 1, 4 * grid, 4 * grid + grid // 5 + 1])
    for length in settings.get("neighbourTokens") or usual:
        neighbour = planner.request(f"neighbour{length}", planner.prompt(1, length), output, check=None)
        cell = planner.cell(f"behind{length}", neighbourTokens=length, onGrid=length % grid == 0)
        for repeat in range(settings["repeats"]):
            planner.twins(cell, repeat, [neighbour, target])


def _shared_prefix(planner: _Planner, settings: _Json) -> None:
    lengths, output, widest = settings["prefixTokens"], settings["outputTokens"], settings["maxBatchSize"]
    groups = [planner.request(f"prefix{n}", planner.prompt(0, n, stem=True), output) for n in lengths]
    chance, unsent = random.Random(f"{planner.spec['seed']}/{planner.name}").random, groups[::-1]
    cell = planner.cell("batches", prefixTokens=lengths, outputTokens=output)
    for number in range(settings["batches"]):
        size = min(2 + int(chance() * (widest - 1)) if number else widest, 4096)
        batch = [unsent.pop() if unsent else groups[int(chance() * len(groups))] for _ in range(size)]
        planner.twins(cell, number, batch, cache="Shared")


def _cache_hit(planner: _Planner, settings: _Json) -> None:
    for length in settings["prefixTokens"]:
        prefix = planner.request(f"fill{length}", planner.prompt(0, length, stem=True), 1, check=None)
        prompt = planner.prompt(0, length + settings["suffixTokens"], stem=True)
        whole = planner.request(f"prefix{length}", prompt, settings["outputTokens"])
        cell = planner.cell(f"prefix{length}", prefixTokens=length, suffixTokens=settings["suffixTokens"])
        for repeat in range(settings["repeats"]):
            planner.wave("setup", [prefix], cache="Fill")
            planner.wave("checked", [whole], cell=cell, repeat=repeat, cache="Hit")


def _prefill_vs_decode(planner: _Planner, settings: _Json) -> None:
    for length in planner.lengths(settings.get("inputTokens")):
        shape = f"in{length}" if length else "given"
        cell = planner.cell(shape, inputTokens=length, outputTokens=settings["outputTokens"])
        for slot in range(settings.get("sequences") or len(planner.rows) or 4):
            prompt = planner.prompt(slot, length)
            planner.unsent_references.append(planner.request(f"{shape}/{slot}", prompt, settings["outputTokens"]))
            fed_back = {"kind": "feedBack", "source": f"{planner.name}/{shape}/{slot}"}
            scored = planner.request(
                f"{shape}/{slot}/scored", prompt, 1, check={"kind": "sameScores"}, followUp=fed_back
            )
            planner.wave("checked", [scored], cell=cell, repeat=slot)


def _structured(planner: _Planner, settings: _Json) -> None:
    mix = settings["mix"]
    for width in settings["concurrency"]:
        cell = planner.cell(f"c{width}", concurrency=width, mix=mix)
        repeats = max(settings["repeats"], math.ceil(len(mix) / width))
        for repeat in range(repeats):
            numbers = range(repeat * width, (repeat + 1) * width)
            batch = [_structured_request(planner, settings, mix[number % len(mix)], number) for number in numbers]
            planner.twins(cell, repeat, batch, cache="Shared")
            calls = [each for at in batch if (each := planner.requests[at])["check"]["kind"] == "callsTool"]
            if results := [planner.add(call | _tool_result(call["key"])) for call in calls]:
                planner.wave("checked", results, cell=cell, repeat=repeats + repeat, cache="Shared")


def _tool_result(call: str) -> _Json:
    return {"key": f"{call}/result", "check": {"kind": "finishes"}, "followUp": {"kind": "toolResult", "source": call}}


def _structured_request(planner: _Planner, settings: _Json, variety: str, number: int) -> int:
    schema, seed, rows = json.loads(settings["schema"]), planner.spec["seed"], planner.rows
    options: _Json = {}
    check = {"kind": "finishes"}
    if variety == "toolCall":
        function = {"name": "record", "description": "Records the answer.", "parameters": schema}
        options = {"tools": [{"type": "function", "function": function}], "tool_choice": "required"}
        check = {"kind": "callsTool", "tool": "record", "schema": settings["schema"]}
    elif variety in ("json", "streamedJson", "reasoning"):
        strict = {"name": "reply", "strict": True, "schema": schema}
        options = {"response_format": {"type": "json_schema", "json_schema": strict}}
        options |= {"chat_template_kwargs": {"enable_thinking": True}} if variety == "reasoning" else {}
        check = {"kind": "matchesSchema", "schema": settings["schema"]}
    question = rows[number % len(rows)]["prompt"] if rows else "Suggest a city and a season for a short holiday."
    if words := settings.get("paddingWords"):
        planner.budget.spend(words=abs(words))
        question = f"{prose(f'{seed}/{number}', words)}\n\n{question}"
    own_seed = planner.sampling.get("seed")
    return planner.request(
        f"{variety}/{number}",
        {"kind": "chat", "messages": [{"role": "user", "content": question}], "options": options},
        settings["maxTokens"],
        check=check,
        streamed=variety in ("streamedJson", "streamedPlain", "reasoning"),
        sampling=planner.sampling | {"seed": ((seed if own_seed is None else own_seed) + number) % 2**31},
    )


def _quality(planner: _Planner, settings: _Json) -> None:
    system = [{"role": "system", "content": settings["system"]}] if settings.get("system") else []
    grader = {"kind": "answer", "pattern": settings["pattern"], "tolerance": settings["maxDrop"]}
    items = [
        planner.request(
            f"item{number}",
            {"kind": "chat", "messages": [*system, {"role": "user", "content": str(row["prompt"])}]},
            settings["maxTokens"],
            check=grader | {"expected": str(row["answer"])},
        )
        for number, row in enumerate(planner.rows, 1)
    ]
    alone = planner.cell("c1", concurrency=1)
    for number, item in enumerate(items):
        planner.wave("checked", [item], cell=alone, repeat=number, cache="Shared")
    for width in (width for width in settings["concurrency"] if width > 1):
        planner.twins(planner.cell(f"c{width}", concurrency=width), 0, items, limit=width, cache="Shared")


def _binary(planner: _Planner, settings: _Json) -> None:
    route = {"kind": "post", "path": settings["path"], "contentType": settings["contentType"]}
    posts = [planner.request(f"body{n}", route | {"body": body}, 0) for n, body in enumerate(settings["bodies"])]
    for width in settings["concurrency"]:
        cell = planner.cell(f"c{width}", path=settings["path"], concurrency=width)
        starts = range(0, len(posts), width)
        for number in range(len(starts) * settings["repeats"]):
            batch = [posts[(starts[number % len(starts)] + slot) % len(posts)] for slot in range(min(width, 4096))]
            planner.wave("checked", batch, cell=cell, repeat=number)
            planner.wave("timed", batch, cell=cell, repeat=number)


_KINDS: dict[str, Callable[[_Planner, _Json], None]] = {
    "matrix": _matrix,
    "intruder": _intruder,
    "splitPoint": _split_point,
    "sharedPrefix": _shared_prefix,
    "cacheHit": _cache_hit,
    "prefillVsDecode": _prefill_vs_decode,
    "structured": _structured,
    "quality": _quality,
    "binary": _binary,
}
_OWN_EVIDENCE = {
    "prefillVsDecode": ["tokens", "text", "logprobs"],
    "structured": [],
    "quality": [],
    "binary": ["bytes"],
}
