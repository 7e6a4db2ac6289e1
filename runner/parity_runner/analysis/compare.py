"""Compares one output with another, by the kinds of evidence in `compare`. There is no tolerance here."""

import hashlib
from collections.abc import Sequence

from pydantic_core import to_json

from parity_runner.base.wording import listed
from parity_runner.evidence_kinds import EVIDENCE_KINDS, compares_whole_replies, kinds_in
from parity_runner.evidence_kinds.kind import EvidenceKind, Unit
from parity_runner.model.output import CheckResult, Output, first_difference


def missing_evidence(
    output: Output, compare: Sequence[str], *, streamed: bool = False, timed: bool = False
) -> list[str]:
    """A kind of a later release counts as missing."""
    asked = [] if any(kind.parts for kind in kinds_in(compare)) else compared_kinds(compare, timed=streamed and timed)
    lacks = (
        k for k in asked if (k.is_missing_from_stream(output, timed=timed) if streamed else not k.is_present(output))
    )
    return [*(kind.name for kind in lacks), *(name for name in compare if name not in EVIDENCE_KINDS)]


def kinds_with_parts(compare: Sequence[str]) -> list[EvidenceKind]:
    return kinds_in(dict.fromkeys([*compare, *(part for kind in kinds_in(compare) for part in kind.parts)]))


def compared_kinds(compare: Sequence[str], *, timed: bool) -> list[EvidenceKind]:
    return [kind for kind in kinds_with_parts(compare) if not (timed and kind.replaced_when_timed_by in compare)]


def compare_outputs(
    reference: Output,
    output: Output,
    compare: Sequence[str],
    *,
    streamed: bool = False,
    timed: bool = False,
    same_server: bool = True,
) -> CheckResult:
    """Two servers may count the tokens of one text differently, so their counts are not compared."""
    asked = compared_kinds(compare, timed=streamed and timed)
    kinds = [kind for kind in asked if kind.is_present(reference) and kind.is_present(output)]
    unequal = [kind for kind in kinds if not kind.is_equal(reference, output, streamed=streamed)]
    if streamed and not unequal:
        # These count only against the output: a stream that has few of them has shown little.
        unequal = [k for k in kinds_with_parts(compare) if k not in kinds and k.contradicts(reference, output)]
        kinds += unequal
    elif same_server and not unequal and compares_whole_replies(compare):
        unequal = [kind for kind in asked if kind.is_present(reference) and not kind.is_present(output)]
    differing = tuple(kind.name for kind in unequal)
    if not differing and kinds and (reported := _reported_differently(reference, output, counts=same_server)):
        problem = listed(f"its {name} is {new}, and its reference's {old}" for name, (old, new) in reported.items())
        return CheckResult(tuple(kind.name for kind in kinds), tuple(reported), problem=problem)
    places: dict[Unit, int | None] = {}
    for kind in EVIDENCE_KINDS.values() if differing else ():
        if kind.unit and places.get(kind.unit) is None:
            places[kind.unit] = kind.first_difference(reference, output, differs=kind.name in differing)
    compared = tuple(kind.name for kind in kinds)
    detail = next(filter(None, (kind.detail(reference, output, streamed=streamed) for kind in unequal)), None)
    token, character, byte = (places.get(unit) for unit in ("token", "character", "byte"))
    return CheckResult(compared, differing, token, character, byte, detail=detail)


def compare_replies(reference: Output, output: Output) -> CheckResult:
    """Two replies of a chat. A server may trim white space from a whole reply, and not from its stream."""
    old, new = ("\n".join(filter(None, (each.reasoning, each.text))).strip() for each in (reference, output))
    if "".join(old.split()) == "".join(new.split()) and reference.ending == output.ending:
        return CheckResult(("text",), ())
    both = reference.whole_tokens and output.whole_tokens
    token = first_difference(reference.tokens or (), output.tokens or ()) if both else None
    return CheckResult(("text",), ("text",), token, first_difference(reference.text or "", output.text or ""))


def _reported_differently(reference: Output, output: Output, *, counts: bool) -> dict[str, tuple[object, object]]:
    """What a server says about two equal outputs must be equal too, whatever the spec compares."""
    reports: dict[str, tuple[object, object]] = {"finish reason": (reference.ending, output.ending)}
    if counts:
        reports["token count"] = (reference.token_count, output.token_count)
        reports["prompt token count"] = (reference.prompt_tokens, output.prompt_tokens)
    return {name: pair for name, pair in reports.items() if None not in pair and pair[0] != pair[1]}


def fingerprint(output: Output, compare: Sequence[str]) -> str:
    """Equal for outputs that are equal in every compared way, in any process and release."""
    return hashlib.sha256(to_json([kind.value(output) for kind in kinds_in(sorted(compare))])).hexdigest()[:32]
