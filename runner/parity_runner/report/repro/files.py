"""The files under a bundle's repro/."""

from collections.abc import Sequence
from pathlib import PurePosixPath

from parity_runner.base.wording import listed
from parity_runner.bundle.reader import Attempt, read, read_header, read_plan
from parity_runner.bundle.store import Store
from parity_runner.formats import layout
from parity_runner.formats.header import StoredSpec
from parity_runner.formats.records import Provenance
from parity_runner.formats.shrink import Reduction, ShrinkResult
from parity_runner.formats.summary import Finding
from parity_runner.model.verdict import FAIL_REASONS, WITHIN_AN_ARM, Reason
from parity_runner.report.repro.bug_report import code_span, render_bug_report
from parity_runner.report.repro.rendering import render_script

_NOT_SHRINKABLE = "only a mismatch, an invalid reply, an error or a crash within one block can be shrunk"


def repro_files(
    store: Store, spec: StoredSpec, attempts: Sequence[Attempt], findings: Sequence[Finding]
) -> dict[str, str]:
    """By path. Each reason for which an arm failed gets a script and a report, or else a line that says why not."""
    if not spec.shrink:
        return {}
    plan = read_plan(store, read_header(store)) if spec.gates.max_distance else None
    distances = [each.name for each in plan.workloads if each.candidates] if plan else []
    # Arms that differ and need not agree have not failed.
    fails = [f for f in findings if f.reason in FAIL_REASONS and (f.gating or f.reason != Reason.ARMS_DIFFER)]
    allowed = [f for f in fails if not f.gating and f.reason in WITHIN_AN_ARM and _is_tolerated(spec, f, distances)]
    fails = [each for each in fails if each not in allowed]
    gating = {each.arm for each in fails if each.gating}
    files: dict[str, str] = {}
    unshrunk = []
    for arm in sorted(spec.arm_names, key=lambda arm: arm not in gating):
        if not (reasons := dict.fromkeys(each.reason for each in fails if each.arm == arm)):
            continue
        results = shrink_results(store, [each for each in attempts if each.claim.arm == arm])
        best = best_reductions(results)
        wanted = [reason for reason in reasons if reason in best]
        named = arm if files else None
        for reason in wanted:
            reduction, provenance = best[reason]
            script, report = layout.repro(named, None if reason == wanted[0] else reason)
            files[script] = render_script(reduction, provenance.engine)
            files[report] = render_bug_report(reduction, reduction.shortfall, provenance, PurePosixPath(script).name)
        if left := [reason for reason in reasons if reason not in best]:
            shortfalls = [result.shortfall for result, _ in results if result.shortfall and not result.reduction]
            why = code_span(shortfalls[-1]) if shortfalls else _NOT_SHRINKABLE
            unshrunk.append(f"- {arm} ({listed(left)}): {why}.")
    if unshrunk or not files:
        if fails:
            lines = [*unshrunk, "", "`parity replay` sends the whole failing waves again."]
        elif allowed:
            lines = ["No mismatch was shown to be more than the gates allow."]
        else:
            lines = ["No output differed from its reference."]
        files[layout.NOT_SHRUNK] = "\n".join(["# Not shrunk", "", *lines, ""])
    return files


def _is_tolerated(spec: StoredSpec, finding: Finding, distances: Sequence[str]) -> bool:
    """Whether outputs may differ in its workload. `distances` are those that gates.maxDistance limits."""
    return spec.gates.allow_rounding or finding.workload in distances


def shrink_results(store: Store, attempts: Sequence[Attempt]) -> list[tuple[ShrinkResult, Provenance]]:
    return [
        (result, each.provenance)
        for each in attempts
        if each.provenance and (result := read(store, f"{each.directory}/{layout.SHRINK}", ShrinkResult))
    ]


def best_reductions(results: Sequence[tuple[ShrinkResult, Provenance]]) -> dict[str, tuple[Reduction, Provenance]]:
    """Keyed by reason: the first case that was shrunk, or else the last recorded one, whose block knew the most."""
    best: dict[str, tuple[Reduction, Provenance]] = {}
    for result, provenance in results:
        if result.reduction:
            for each in (result.reduction.model_copy(update={"shortfall": result.shortfall}), *result.others):
                if each.reason not in best or best[each.reason][0].is_recorded:
                    best[each.reason] = each, provenance
    return best
