"""What `parity plan` shows: the blocks, how the arms differ, the number of requests, and when a schedule fires."""

import shlex
from collections import Counter
from collections.abc import Iterator
from datetime import datetime
from functools import partial
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from rich.console import Console

from parity_runner.base.redaction import Redactor, secrets_in_spec
from parity_runner.base.wording import counted, listed
from parity_runner.loader.pitfalls import sglang_warnings
from parity_runner.model.verdict import Reason
from parity_runner.plan import ExperimentPlan, WorkloadPlan
from parity_runner.report.tables import Table, Value
from parity_runner.report.terminal import print_line, print_table
from parity_runner.spec.cron import times_after
from parity_runner.spec.experiment import Spec
from parity_runner.spec.schedule import ScheduleSpec
from parity_runner.spec.server import Server


def plan_document(name: str, spec: Spec, plan: ExperimentPlan) -> dict[str, Any]:
    redact = Redactor(secrets_in_spec(spec.plain()))
    baseline = spec.server_for(spec.arms[0].name)
    return {
        "name": name,
        "blocks": [
            {"index": block.index, "round": block.round, "arm": block.arm, "stage": block.stage}
            for block in plan.blocks
        ],
        "arms": [
            {
                "name": arm.name,
                "expect": arm.expect,
                "command": redact.within(
                    [url] if (url := spec.server_for(arm.name).url) else list(spec.server_for(arm.name).argv)
                ),
                "differences": redact.within(list(_differences(baseline, spec.server_for(arm.name)))),
            }
            for arm in spec.arms
        ],
        "armsAgree": spec.agreeing_pairs,
        "workloads": [_counts(workload) for workload in plan.workloads],
        "requestsPerBlock": plan.requests_per_block(0),
        "requests": sum(map(plan.requests_per_block, (block.stage for block in plan.blocks))),
    }


def print_plan(document: dict[str, Any], console: Console) -> None:
    say = partial(print_line, console)
    blocks = document["blocks"]
    say(
        f"{document['name']}: {counted(len(blocks), 'block')}, {counted(document['requests'], 'request')}\n",
        "bold",
    )
    say("Blocks", "bold")
    for number in sorted({block["round"] for block in blocks}):
        own = [block for block in blocks if block["round"] == number]
        condition = " (only if an effect shows)" if own[0]["stage"] else ""
        say(f"  round {number}: {', '.join(block['arm'] for block in own)}{condition}")
    say("\nArms", "bold")
    for index, arm in enumerate(document["arms"]):
        say(f"  {arm['name']} ({'baseline, ' if index == 0 else ''}expect {arm['expect']})")
        for line in [shlex.join(arm["command"])] if index == 0 else arm["differences"] or ["same as the baseline"]:
            say(f"    {line}")
    if len(document["arms"]) > 1:
        pairs = listed((" = ".join(pair) for pair in document["armsAgree"]), limit=15)
        say(f"  References must be equal: {pairs}" if pairs else "  The arms' references need not be equal")
    say("")
    counts = ["cells", "warmups", "references", "checked", "timed"]
    rows = [
        [
            Value(each["name"]),
            Value(", ".join(each["compare"]) or "its own checks"),
            *(Value(f"{each[key]:,}") for key in counts),
        ]
        for each in document["workloads"]
    ]
    print_table(Table("Requests per block", "", ["workload", "compare", *counts], rows, 2), console)


def plan_warnings(spec: Spec) -> Iterator[str]:
    """Warnings about specs that are valid but probably not what was meant."""
    for index, arm in enumerate(spec.arms):
        server = spec.server_for(arm.name)
        words = [*server.argv, *(variable.value or "" for variable in server.env)]
        if server.port is None and server.url is None and not any("PORT" in word for word in words):
            yield (
                f"spec.arms[{index}]: its command never uses $(PORT); unless the server reads the PORT variable, "
                "pass it as an argument or set server.port"
            )
        if arm.expect == Reason.ARMS_DIFFER and any(later == arm.name for _, later in spec.agreeing_pairs):
            yield (
                f"spec.arms[{index}].expect: ArmsDiffer fails the experiment while gates.armsAgree "
                "groups this arm with an earlier one; take it out of the group"
            )
    yield from sglang_warnings(spec)


def _counts(workload: WorkloadPlan) -> dict[str, Any]:
    roles = Counter(wave.role for wave in workload.waves for _ in wave.requests)
    return {
        "name": workload.name,
        "compare": workload.compare,
        "onlyIfEffect": workload.only_if_effect,
        "cells": len(workload.cells),
        "warmups": roles["warmup"] + roles["setup"],
        "references": roles["before"] + roles["after"],
        "checked": roles["checked"],
        "timed": roles["timed"],
    }


def _differences(baseline: Server, server: Server) -> Iterator[str]:
    old, new = baseline.plain(), server.plain()
    for field in (field for field in new if new[field] != old[field]):
        if field in ("command", "args"):
            pairs = zip(old[field], new[field], strict=False)
            shared = next((i for i, (a, b) in enumerate(pairs) if a != b), min(len(old[field]), len(new[field])))
            # A changed value is shown with its flag.
            if shared and new[field][shared - 1].startswith("-") and not "".join(new[field][shared:]).startswith("-"):
                shared -= 1
            removed, added = shlex.join(old[field][shared:]), shlex.join(new[field][shared:])
            yield f"{field}: " + " instead of ".join(filter(None, [added or "nothing", removed]))
        elif field == "env":
            changed = [f"{v.name}={v.value or '(from valueFrom)'}" for v in server.env if v not in baseline.env]
            unset = {v.name for v in baseline.env} - {v.name for v in server.env}
            yield "env: " + " ".join([*changed, *(f"no {name}" for name in sorted(unset))])
        else:
            yield f"{field}: {new[field]} instead of {old[field]}"


_TIMES_SHOWN = 3


def schedule_document(spec: ScheduleSpec, now: datetime) -> dict[str, Any]:
    times = islice(times_after(spec.schedule, spec.time_zone, now), _TIMES_SHOWN)
    return {
        "schedule": spec.schedule,
        "timeZone": spec.time_zone,
        "suspend": spec.suspend,
        "nextTimes": [each.astimezone(ZoneInfo(spec.time_zone)).isoformat() for each in times],
        "fleet": spec.fleet.plain() if spec.fleet else None,
    }


def schedule_lines(document: dict[str, Any]) -> list[str]:
    suspended = " (suspended)" if document["suspend"] else ""
    lines = [f"Fires at {document['schedule']} in {document['timeZone']}{suspended}; next:"]
    lines += (f"  {each}" for each in document["nextTimes"])
    if not (fleet := document["fleet"]):
        return [*lines, "Each run is this experiment, on any node with room:"]
    unit = {"Auto": "node, or under DRA device,", "Node": "node", "Device": "device"}[fleet["per"]]
    labels = listed(f"{key}={value}" for key, value in fleet["nodeSelector"].items())
    sample = f", {fleet['sample']} a run in rotation" if fleet["sample"] else ""
    where = f"with {labels}" if labels else "that has the accelerator"
    return [*lines, f"Each {unit} {where} gets this experiment, {fleet['maxParallel']} at a time{sample}:"]
