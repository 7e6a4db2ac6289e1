"""Plots how close the choice was at each mismatch, for each line of the forensic summary."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from markupsafe import Markup

from parity_runner.formats.mismatch import NEAR_TIE, Mismatch
from parity_runner.formats.summary import Forensics, Summary
from parity_runner.report.strips import Axis, Shape, rule

_AXIS = Axis(-3, 1.5, {-3: "≤0.001", -2: "0.01", -1: "0.1", 0: "1", 1: "10"}, 300)
_STEPS_PER_DECADE = 25
"""Margins that would be drawn on top of each other become one dot, which bounds their number."""


@dataclass(frozen=True)
class Margins:
    axis: Markup | None
    rows: list[tuple[Forensics, Markup | None]]


def margins(summary: Summary, mismatches: Sequence[Mismatch]) -> Margins:
    places: dict[tuple[str, str], set[tuple[str, float]]] = defaultdict(set)
    for each in mismatches:
        if each.margin is not None:
            at = _AXIS.clamped(math.log10(max(each.margin, 1e-9)))
            places[each.output.arm, each.reason].add((each.kind, round(at * _STEPS_PER_DECADE) / _STEPS_PER_DECADE))
    rows = [(each, _strip(places[each.arm, each.reason])) for each in summary.forensics]
    return Margins(_AXIS.labels() if any(strip for _, strip in rows) else None, rows)


def _strip(places: set[tuple[str, float]]) -> Markup | None:
    dots = [
        Shape(f"margin {kind}", sorted((at, 0) for own, at in places if own == kind), dots=True)
        for kind in sorted({kind for kind, _ in places})
    ]
    return _AXIS.strip([rule("limit", math.log10(NEAR_TIE)), *dots]) if dots else None
