"""What `parity plan` shows: the blocks, how the arms differ, the number of requests, and its warnings."""

import shlex
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from rich.console import Console

from parity_runner.base.redaction import Redactor, secrets_in_spec
from parity_runner.base.wording import counted, listed
from parity_runner.engines import ENGINES
from parity_runner.loader.pitfalls import sglang_warnings
from parity_runner.model.output import first_difference
from parity_runner.model.verdict import Reason
from parity_runner.plan import ExperimentPlan, WorkloadPlan
from parity_runner.report.cost import cost_document, cost_lines
from parity_runner.report.distance import limits_in_words
from parity_runner.report.tables import Table, Value
from parity_runner.report.terminal import print_line, print_table
from parity_runner.spec.experiment import Spec
from parity_runner.spec.server import Server
from parity_runner.workloads.distance import Distance
from parity_runner.workloads.fuzz import Fuzz


def plan_document(name: str, spec: Spec, plan: ExperimentPlan) -> dict[str, Any]:
    redact = Redactor(secrets_in_spec(spec.plain()))
    servers = [spec.server_for(name) for name in spec.arm_names]
    baseline, source = servers[0], spec.server.source
    copied = [f"(that of {source.kind} {source.name})"] if source and not baseline.command else []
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
                "command": redact.within([server.url] if server.url else [*copied, *server.argv]),
                "differences": redact.within(list(differences(baseline, server))),
            }
            for arm, server in zip(spec.arms, servers, strict=True)
        ],
        "armsAgree": spec.agreeing_pairs,
        "maxDistance": spec.gates.max_distance.limits if spec.gates.max_distance else {},
        "allowRounding": spec.gates.allow_rounding,
        "distances": [
            {"workload": name, "reference": redact.within(reference)} for name, reference in _distances(spec).items()
        ],
        "workloads": [_counts(workload) for workload in plan.workloads],
        "generated": [
            {"workload": each.name, "seconds": each.kind.seconds, "requests": each.kind.requests}
            for each in spec.workloads
            if isinstance(each.kind, Fuzz)
        ],
        "rounds": spec.rounds,
        "cost": cost_document(spec, plan),
        "requestsPerBlock": plan.requests_per_block(0),
        "requests": sum(map(plan.requests_per_block, (block.stage for block in plan.blocks))),
    }


def print_plan(document: dict[str, Any], console: Console) -> None:
    def section(heading: str, lines: Iterable[str]) -> None:
        print_line(console, heading, "bold")
        print_line(console, "\n".join(f"  {line}" for line in lines))

    print_line(console, _title(document), "bold")
    section("\nBlocks", _round_lines(document))
    section("\nArms", _arm_lines(document))
    if lines := [*_gate_lines(document)]:
        section("\nDistance and rounding", lines)
    print_line(console, "")
    if (table := _requests_table(document)).rows:
        print_table(table, console)
    for line in _uncounted_lines(document):
        print_line(console, line)
    section("Card time", cost_lines(document["cost"]))


def _title(document: dict[str, Any]) -> str:
    requests = ["generated requests"] if document["generated"] else []
    if document["requests"] or not requests:
        requests.insert(0, counted(document["requests"], "request"))
    at_most = "at most " if document["rounds"] == "Auto" else ""
    return f"{document['name']}: {at_most}{counted(len(document['blocks']), 'block')}, {listed(requests)}"


def _round_lines(document: dict[str, Any]) -> Iterator[str]:
    blocks = document["blocks"]
    for number in sorted({block["round"] for block in blocks}):
        own = [block for block in blocks if block["round"] == number]
        condition = " (only if an effect shows)" if own[0]["stage"] else ""
        rounds = sorted({block["round"] for block in blocks if block["stage"] == own[0]["stage"]})
        if document["rounds"] != "Auto" or number == rounds[0]:
            yield f"round {number}: {', '.join(block['arm'] for block in own)}{condition}"
        elif number == rounds[-1]:
            yield f"and up to {counted(len(rounds) - 1, 'more round')}, until every gate is decided"


def _arm_lines(document: dict[str, Any]) -> Iterator[str]:
    baseline, *others = document["arms"]
    yield f"{baseline['name']} (baseline, expect {baseline['expect']})"
    yield f"  {shlex.join(baseline['command'])}"
    for arm in others:
        yield f"{arm['name']} (expect {arm['expect']})"
        yield from (f"  {line}" for line in arm["differences"] or ["same as the baseline"])
    if others:
        pairs = listed((" = ".join(pair) for pair in document["armsAgree"]), limit=15)
        yield f"References must be equal: {pairs}" if pairs else "The arms' references need not be equal"


def _requests_table(document: dict[str, Any]) -> Table:
    counts = ["cells", "warmups", "references", "checked", "timed"]
    generated = {each["workload"] for each in document["generated"]}
    rows = [
        [
            Value(each["name"]),
            Value(", ".join(each["compare"]) or "its own checks"),
            *(Value(f"{each[key]:,}") for key in counts),
        ]
        for each in document["workloads"]
        if each["name"] not in generated
    ]
    return Table("Requests per block", "", ["workload", "compare", *counts], rows, 2)


def _uncounted_lines(document: dict[str, Any]) -> Iterator[str]:
    for each in document["generated"]:
        seconds = each["seconds"] and f"{each['seconds']:g} s"
        requests = each["requests"] and counted(each["requests"], "request")
        limit = listed(filter(None, [seconds, requests]), last="or")
        yield f"{each['workload']} generates requests as it runs, for {limit} a block."
    if document["distances"] or document["allowRounding"]:
        yield "Scoring requests come on top of these counts; how many depends on the outputs."


def _gate_lines(document: dict[str, Any]) -> Iterator[str]:
    first, *others = (arm["name"] for arm in document["arms"])
    for each in document["distances"]:
        if each["reference"]:
            yield f"{each['workload']} measures every arm against the bundle {each['reference']}"
        else:
            yield f"{each['workload']} measures {listed(others) or first} against {first if others else 'itself'}"
    if limits := document["maxDistance"]:
        yield f"maxDistance: {limits_in_words(limits)}"
        yield "  An arm is TooFar beyond any of that, on any path, alone or under load"
    if document["allowRounding"]:
        yield "allowRounding: a mismatch within one arm is scored again"
        yield "  It is Corrupted if it lies beyond the server's own noise"
    if limits or document["allowRounding"]:
        yield "A Pass is not parity"


def plan_warnings(spec: Spec) -> Iterator[str]:
    """Warnings about specs that are valid but probably not what was meant."""
    for index, arm in enumerate(spec.arms):
        server = spec.server_for(arm.name)
        words = [*server.argv, *(variable.value or "" for variable in server.env)]
        if (
            server.port is None
            and server.url is None
            and not spec.server.awaits_copy
            and not any("PORT" in word for word in words)
        ):
            yield (
                f"spec.arms[{index}]: its command never uses $(PORT); unless the server reads the PORT variable, "
                "pass it as an argument or set server.port"
            )
        if arm.expect == Reason.ARMS_DIFFER and any(later == arm.name for _, later in spec.agreeing_pairs):
            yield (
                f"spec.arms[{index}].expect: ArmsDiffer fails the experiment while gates.armsAgree "
                "groups this arm with an earlier one; take it out of the group"
            )
    for index, workload in enumerate(spec.workloads):
        at_urls = any(spec.server_for(arm).url for arm in spec.arm_names)
        if at_urls and isinstance(workload.kind, Fuzz) and not workload.kind.gentle:
            yield f"spec.workloads[{index}]: fuzzing may crash the server; do not aim it at one that others depend on"
    if all(arm.expect == "Observe" for arm in spec.arms) and not spec.agreeing_pairs:
        yield "spec.arms: every arm is Observe and no two must agree, so this is a survey, which never passes"
    yield from _unscored_warnings(spec)
    yield from _ungated_warnings(spec)
    yield from sglang_warnings(spec)


def _distances(spec: Spec) -> dict[str, str | None]:
    """The distance workloads, with their reference bundles."""
    return {each.name: each.kind.reference for each in spec.workloads if isinstance(each.kind, Distance)}


def _unscored_warnings(spec: Spec) -> Iterator[str]:
    engines = [spec.server_for(arm).engine for arm in spec.arm_names]
    able = listed((name for name, engine in ENGINES.items() if engine.scoring_path), last="or")
    for index, engine in enumerate(engines):
        if ENGINES[engine].scoring_path:
            continue
        cannot = f"spec.arms[{index}]: the engine {engine} cannot score given tokens"
        if spec.gates.allow_rounding:
            yield f"{cannot}, so gates.allowRounding can let none of its mismatches stand; that takes {able}"
        for name, reference in _distances(spec).items():
            if not reference and ENGINES[engines[0]].scoring_path:
                yield f'{cannot}, so "{name}" measures only its decoding, which the first arm scores'
            else:
                yield (
                    f'{cannot}, so "{name}" can compare outputs only until they diverge, which may end '
                    f"Inconclusive; measure against an arm of {able}"
                )


def _ungated_warnings(spec: Spec) -> Iterator[str]:
    gates = spec.gates
    within = not gates.allow_rounding and any(arm.expect == "Exact" for arm in spec.arms)
    for name, reference in _distances(spec).items():
        between = spec.agreeing_pairs or (reference and gates.arms_agree is None)
        if not gates.max_distance and (between or within):
            yield (
                f'spec.gates: the distance of "{name}" has no limit, so exact parity still gates'
                f"{'' if between else ' within each arm'}; to allow a distance, set maxDistance"
            )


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


def differences(baseline: Server, server: Server) -> Iterator[str]:
    old, new = baseline.plain(), server.plain()
    for field in (field for field in new if new[field] != old[field]):
        if field in ("command", "args"):
            shared = first_difference(old[field], new[field]) or 0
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
