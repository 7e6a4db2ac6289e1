"""The forest plot of the timing ratios, on a logarithmic axis around 1."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from markupsafe import Markup

from parity_runner.formats.summary import Comparison, Ratio, Summary
from parity_runner.report.ratios import telling_rows
from parity_runner.report.strips import Axis, Shape, rule

_MAX_CELLS = 24
_REACHES = {1.02: 1.01, 1.1: 1.05, 1.25: 1.1, 1.5: 1.25, 2: 1.5, 4: 2, 10: 3, 100: 10}
"""The ends that the axis can have, each with the tick before it."""
_MAX_DRAWN_RATIO = 2
"""An interval that reaches further is cut off, or one noisy cell would flatten all the others."""


@dataclass(frozen=True)
class Forest:
    axis: Markup
    groups: list[tuple[Comparison, list[tuple[Ratio, Markup]]]]
    cells_left_out: int


def forest(summary: Summary) -> Forest | None:
    rows, left = telling_rows(summary, _MAX_CELLS)
    if not rows:
        return None
    axis = _axis([ratio for _, ratios in rows for ratio in ratios])
    groups = [
        (comparison, [(ratio, axis.strip(list(_shapes(ratio, axis)))) for _, ratios in own for ratio in ratios])
        for comparison, own in groupby(rows, key=lambda row: row[0])
    ]
    return Forest(axis.labels(), groups, left)


def _position(value: float) -> float:
    """The summary rounds to six places, so the low end of a very wide interval can be 0."""
    return math.log(max(value, 1e-6))


def _axis(ratios: Sequence[Ratio]) -> Axis:
    points = [abs(_position(value)) for each in ratios for value in (each.estimate, 1 + (each.limit or 0))]
    ends = [abs(_position(end)) for each in ratios for end in (each.low, each.high) if end is not None]
    needed = max(max(points) * 1.05, min(max(ends, default=0), math.log(_MAX_DRAWN_RATIO)))
    reach = next((each for each in _REACHES if math.log(each) >= needed), max(_REACHES))
    ticks = (1 / reach, 1 / _REACHES[reach], 1, _REACHES[reach], reach)
    return Axis(-math.log(reach), math.log(reach), {math.log(at): f"{round(at, 2):g}" for at in ticks}, 260)


def _shapes(ratio: Ratio, axis: Axis) -> Iterator[Shape]:
    style = ratio.outcome or "ungated"
    yield rule("unity", 0)
    if ratio.limit is not None:
        yield rule("limit", _position(1 + ratio.limit))
    if ratio.low is not None and ratio.high is not None:
        ends = _position(ratio.low), _position(ratio.high)
        yield Shape(f"whisker {style}", [(axis.clamped(end), 0) for end in ends])
        for end in ends:
            tip = axis.clamped(end)
            back = tip if tip == end else tip * 0.94
            yield Shape(f"whisker {style}" + " cut" * (tip != end), [(back, -0.3), (tip, 0), (back, 0.3)])
    hollow = " hollow" * (ratio.low is None)
    yield Shape(f"estimate {style}{hollow}", [(axis.clamped(_position(ratio.estimate)), 0)], dots=True)
