"""What to do about a result, in one line and as a command."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from typing import Literal

from parity_runner.base.wording import listed, percent_bound
from parity_runner.formats import layout
from parity_runner.formats.header import StoredSpec
from parity_runner.formats.summary import Summary
from parity_runner.model.verdict import FAIL_REASONS, WITHIN_AN_ARM, Reason
from parity_runner.report.arms import evidence_by_arm
from parity_runner.report.lead import fixes, leading_reason

NextStep = Literal["replay", "script", "details", "publish", "rerun"]

_SCRIPT, _BUG_REPORT = layout.repro(None)
_COSTLY = 1.2
"""A smaller latency ratio may be the noise of one round."""
_REPORT_IT = "Replay it to confirm it, then report it to the engine's maintainers."
_ADVICE: dict[str, tuple[str, NextStep]] = {
    Reason.NOT_REPEATABLE: ("Look for an unseeded sampler, kernel autotuning or a cache that stays on.", "replay"),
    Reason.BATCH_DEPENDENT: (
        "Try the engine's batch-invariant settings, or accept it with allowRounding.",
        "replay",
    ),
    Reason.ARMS_DIFFER: ("If they need not be identical, measure and limit their distance instead.", "details"),
    Reason.REQUEST_ERRORS: ("Read the errors, and the server's log.", "details"),
    Reason.SERVER_CRASHED: ("Read the server's log, start it again, and replay its last requests.", "replay"),
    Reason.CACHE_DEPENDENT: ("Turn the prefix cache off, or accept it with allowRounding.", "replay"),
    Reason.PREFILL_DECODE_DIFFER: (
        "Do not mix scored and generated log-probs, or accept it with allowRounding.",
        "replay",
    ),
    Reason.INVALID_OUTPUT: (_REPORT_IT, "replay"),
    Reason.QUALITY_DROPPED: ("Read the replies that went wrong before you ship this change.", "details"),
    Reason.SLOWER: ("Hold the change back, or raise gates.maxSlowdown if it is worth the time.", "details"),
    Reason.MORE_MISMATCHES: ("Hold the change back: it makes the output depend on the batch more.", "replay"),
    Reason.TOO_FAR: ("Do not ship it as a like-for-like replacement without a test of its quality.", "details"),
    Reason.CORRUPTED: (f"Do not ship it. {_REPORT_IT}", "replay"),
    Reason.STREAM_DIFFERS: (_REPORT_IT, "replay"),
    Reason.CONCURRENCY_NOT_REACHED: ("Give the server more slots, or lower the concurrency, and run again.", "rerun"),
    Reason.MISSING_EVIDENCE: ("Supply what the finding names as missing, and run again.", "rerun"),
    Reason.DEGENERATE_OUTPUT: ("Check that the model gives sensible text for these prompts, and run again.", "rerun"),
    Reason.CACHE_NOT_ISOLATED: ("Turn the server's prefix cache off, and run again.", "rerun"),
    Reason.SEED_IGNORED: ("Turn on the engine's seeded sampling, or use temperature 0, and run again.", "rerun"),
    Reason.TIMING_UNRESOLVED: ("Set rounds: Auto, or stop other work on the node, and run again.", "rerun"),
    Reason.DISTANCE_UNRESOLVED: ("Give the distance workload more sequences, and run again.", "rerun"),
    Reason.DEVICE_UNPROVEN: ("Give every server the same one device, and run again.", "rerun"),
    Reason.PROVENANCE_CHANGED: ("Pin the image and the model's files, and run again.", "rerun"),
    Reason.NOT_REPRODUCED: ("Raise the load or the repeats until the fault shows; only then can a fix pass.", "rerun"),
    Reason.NOT_EXERCISED: ("Turn the feature on, or raise the load until it takes part, and run again.", "rerun"),
    Reason.INCOMPLETE: ("Fix what ended it, and run again.", "rerun"),
    Reason.SURVEY_ONLY: ("To get a verdict, give the arm that you choose expect: Exact, and run again.", "rerun"),
}


@dataclass(frozen=True)
class BundleCommands:
    """The commands that a report offers, which depend on where its bundle is."""

    bundle: str | None
    """None if it was not kept."""
    rerun: Sequence[str] = ()
    """The command that would run it afresh and keep the bundle, where that is known."""

    def command(self, step: str) -> str:
        if self.bundle is None or (step == "rerun" and self.rerun):
            return shlex.join(self.rerun)
        commands = {
            "replay": ["parity", "replay", self.bundle],
            "script": ["cat", f"{self.bundle.rstrip('/')}/{_BUG_REPORT}".removeprefix("./")],
            "publish": ["parity", "report", self.bundle, "--format", "markdown"],
            "verify": ["parity", "verify", self.bundle],
        }
        if step == "script" and "://" in self.bundle:
            step = "replay"
        return shlex.join(commands.get(step, ["parity", "report", self.bundle, "--verbose"]))


HERE = BundleCommands(".")
"""For a page, which lies in its bundle or is passed on to where this machine's paths mean nothing."""


def advice_of(spec: StoredSpec, summary: Summary, paths: Collection[str]) -> tuple[str, NextStep]:
    """`paths` are the bundle's files."""
    if (reason := leading_reason(summary)) is None:
        return _after_a_pass(spec, summary), "publish"
    advice, step = _ADVICE.get(reason, ("Upgrade fleet-parity, which does not know this reason.", "details"))
    if step == "replay" and _BUG_REPORT in paths:
        return f"Confirm it with the bundle's {_SCRIPT}, then send its draft bug report.", "script"
    failing = {each.arm for each in summary.findings if each.gating and each.reason == reason}
    causes = [each for each in summary.forensics if each.arm in failing and each.reason == reason in WITHIN_AN_ARM]
    if any(each.corrupted for each in causes):
        return "Scoring it again shows more than rounding: replay it, and report it as a bug.", step
    if any(each.confident_flips > each.rounding for each in causes):
        return "The tokens that flipped were not near-ties, so suspect a bug: replay it.", step
    if reason == Reason.ARMS_DIFFER and any(each.distance for each in summary.comparisons):
        return "If they need not be identical, set gates.maxDistance to what you can accept.", step
    return advice, step


def _after_a_pass(spec: StoredSpec, summary: Summary) -> str:
    if not spec.gates.tolerances and any(arm.expect not in ("Exact", "Observe") for arm in summary.arms):
        if names := fixes(summary):
            return f"Use the settings of {listed(names, limit=2, last='or')}{_if_worth_it(spec, summary, names)}."
        return "Add an arm with the change that might fix it."
    observed = {arm.name for arm in summary.arms if arm.expect == "Observe"}
    faults = [each for each in summary.findings if each.arm in observed and each.reason in FAIL_REASONS]
    if faults := [each for each in faults if each.reason != Reason.ARMS_DIFFER]:
        arms, reasons = dict.fromkeys(e.arm for e in faults), dict.fromkeys(e.reason for e in faults)
        return f"The Pass does not cover {listed(arms, limit=2)}, which showed {listed(reasons, limit=2)}."
    if spec.gates.tolerances:
        return "If that tolerance suits your use, there is nothing to fix."
    if missed := max((arm.missed_fault_rate or 0 for arm in summary.arms if arm.gating), default=0):
        return f"Nothing to fix, but a fault in up to {percent_bound(missed)}% of batches could have been missed."
    return "Nothing to fix, but other prompts or larger batches could still differ."


def _if_worth_it(spec: StoredSpec, summary: Summary, fixed: Collection[str]) -> str:
    ratios = [arm.latency_ratio or 1 for arm in evidence_by_arm(spec, summary) if arm.name in fixed]
    if min(ratios) < _COSTLY:
        return ", and keep this spec as a regression test"
    return f", if that is worth about {min(ratios):.1f} times the latency"
