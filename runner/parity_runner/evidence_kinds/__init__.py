"""The kinds of evidence: the parts of an output that can be compared with its reference. Parity is exact."""

from collections.abc import Iterable

from parity_runner.base.registry import registered
from parity_runner.evidence_kinds.kind import EvidenceKind

_CLASSES = registered(
    __name__,
    "tokens.Tokens",
    "text.GeneratedText",
    "logprobs.Logprobs",
    "binary.Bytes",
    "reply.Reply",
)

EVIDENCE_KINDS: dict[str, EvidenceKind] = {name: kind() for name, kind in _CLASSES.items()}
"""Where two kinds locate a difference in the same unit, the earlier one counts."""


def kinds_in(compare: Iterable[str]) -> list[EvidenceKind]:
    """Without those of a later release."""
    return [EVIDENCE_KINDS[name] for name in compare if name in EVIDENCE_KINDS]


def compares_whole_replies(compare: Iterable[str]) -> bool:
    """As the workloads do whose requests are the user's own or made up, and may ask for anything that the API has."""
    return "reply" in compare
