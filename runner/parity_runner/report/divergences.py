"""One mismatch in words: where two outputs part, and how each went on."""

from dataclasses import dataclass

from parity_runner.analysis.compare import first_difference
from parity_runner.base.wording import counted, listed, literal, printable, shortened
from parity_runner.formats.mismatch import Mismatch, Side
from parity_runner.formats.summary import Summary
from parity_runner.model.verdict import Reason

MAX_EXAMPLES = 3
KINDS: dict[str, str] = {
    "ConfidentFlip": "confident flip",
    "NearTie": "near-tie",
    "LogprobsOnly": "log-probs only",
    "Unexplained": "margin unknown",
}

_LINE_CONTEXT = 20
_LINE_CONTINUATION = 36
_MAX_PROBLEM_LENGTH = 300


@dataclass(frozen=True)
class Branch:
    """One of the two outputs."""

    label: str
    side: Side
    own: str | None
    """Its text after the shared part."""


@dataclass(frozen=True)
class Divergence:
    mismatch: Mismatch
    shared: str
    branches: list[Branch]
    texts_differ: bool

    @property
    def place(self) -> str | None:
        found = self.mismatch
        places = {"token": found.token, "character": found.character, "byte": found.byte}
        return next((f"{unit} {index}" for unit, index in places.items() if index is not None), None)

    @property
    def kind(self) -> str | None:
        """A margin says nothing of a reply that broke a rule, or of bytes."""
        found = self.mismatch
        if found.kind not in KINDS:
            return found.kind
        return None if found.problem or found.byte is not None else KINDS[found.kind]

    @property
    def first_logprob(self) -> str | None:
        if (first := self.mismatch.first_logprob) is None:
            return None
        change, source = first.output - first.reference, ", in a rerun" if first.rerun else ""
        figures = f"{first.reference:.6g} against {first.output:.6g} ({change:+.2g})"
        return f"log-probs first differed at token {first.token}: {figures}{source}"

    @property
    def company(self) -> str:
        found = self.mismatch
        names = [name.removeprefix(f"{found.workload}/") for name in found.batch[:8]]
        unnamed = found.batch_size - 1 - len(names)
        return listed([*names, *([f"{unnamed:,} more"] if unnamed > 0 else [])], most=9)


def divergence_of(found: Mismatch) -> Divergence:
    sides = [(_label(found, found.output, _setting(found)), found.output)]
    if found.reference:
        sides.insert(0, (_label(found, found.reference, "alone"), found.reference))
    texts = [side.continuation for _, side in sides if side.continuation is not None]
    differ = len(set(texts)) == 2
    # Continuations begin at a word's start, which can lie before the first character that differs.
    alike = texts[0][: first_difference(*texts)] if differ else ""
    shared = (found.context or "") + alike
    branches = [
        Branch(label, side, None if side.continuation is None else side.continuation[len(alike) :])
        for label, side in sides
    ]
    return Divergence(found, "…" * (differ and (found.character or 0) > len(shared)) + shared, branches, differ)


def gating_faults(summary: Summary) -> set[tuple[str | None, str]]:
    """The arms and reasons whose mismatches lie behind the verdict."""
    return {(finding.arm, finding.reason) for finding in summary.findings if finding.gating}


def top_mismatches(summary: Summary) -> list[Mismatch]:
    """Those behind the verdict come first."""
    gating = gating_faults(summary)
    return sorted(summary.mismatches, key=lambda each: (each.output.arm, each.reason) not in gating)[:MAX_EXAMPLES]


def mismatch_lines(found: Mismatch) -> list[str]:
    """A heading, and the outputs in columns that line up where they part."""
    divergence = divergence_of(found)
    margin = None if found.margin is None else f"margin {found.margin:.3g}"
    problem = found.problem and literal(shortened(found.problem, _MAX_PROBLEM_LENGTH))
    facts = [divergence.place, divergence.kind and literal(divergence.kind), margin, problem]
    if divergence.place is None and divergence.first_logprob:
        facts.append(divergence.first_logprob)
    heading = literal(f"{found.reason} [{found.output.arm}, {found.request}]: ") + ", ".join(filter(None, facts))
    shared = divergence.shared if len(divergence.shared) <= _LINE_CONTEXT else "…" + divergence.shared[-_LINE_CONTEXT:]
    labels = [b.label + ("" if b.side.token_id is None else f", ID {b.side.token_id}") for b in divergence.branches]
    width, mark = max(map(len, labels)), "▸" * divergence.texts_differ
    lines = [
        f'  {label:<{width}}  "{literal(shared)}{mark}{literal(shortened(branch.own, _LINE_CONTINUATION))}"'
        for label, branch in zip(labels, divergence.branches, strict=True)
        if branch.own is not None
    ]
    return [printable(line) for line in (heading, *lines)]


def _label(found: Mismatch, side: Side, setting: str) -> str:
    if found.wave is not None:
        return setting
    return side.arm if found.reason == Reason.ARMS_DIFFER else f"block {side.block}"


def _setting(found: Mismatch) -> str:
    if found.batch_size > 1:
        setting = f"with {counted(found.batch_size - 1, 'other')}"
    elif found.reason == Reason.CACHE_DEPENDENT:
        setting = "from the cache"
    elif found.reason == Reason.BATCH_DEPENDENT:
        setting = "under load"
    elif found.reason not in set(Reason):
        setting = "output"
    else:
        setting = "alone again" if found.reference else "alone"
    return setting + ", streamed" * found.streamed
