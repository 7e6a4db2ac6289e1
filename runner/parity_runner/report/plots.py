"""The HTML report's plots: timing ratios, margins and the timeline of blocks.

Each plot is a table of strips, which are SVG images one row high. They share an axis, can break across printed pages,
and leave every label but the ticks to the template.
"""

import math
import sys
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache
from itertools import groupby
from typing import Any
from xml.etree import ElementTree

from markupsafe import Markup

from parity_runner.formats.mismatch import NEAR_TIE, Mismatch
from parity_runner.formats.summary import BlockResult, Comparison, Forensics, Ratio, Summary
from parity_runner.report.ratios import notable_rows

Point = tuple[float, float]
"""The position on the axis, and a height from -1 to 1."""

_HEIGHT = 24
_SIDE = 18
_NEEDLESS = ("defs", "title", "desc", "rect")


@dataclass(frozen=True)
class Shape:
    style: str
    """Its classes in the page's style sheet."""
    points: Sequence[Point]
    dots: bool = False


def vertical_line(style: str, at: float) -> Shape:
    return Shape(style, [(at, -1), (at, 1)])


@dataclass(frozen=True)
class Axis:
    low: float
    high: float
    ticks: Mapping[float, str]
    width: int

    def clamped(self, value: float) -> float:
        return min(max(value, self.low), self.high)

    def labels(self) -> Markup:
        labels = [{"value": at, "label": label} for at, label in self.ticks.items()]
        return self._drawn([vertical_line("blank", self.low)], x_labels=labels, truncate_label=-1)

    def strip(self, shapes: Sequence[Shape]) -> Markup:
        return self._drawn([*(vertical_line("grid", at) for at in self.ticks), *shapes], show_x_labels=False)

    def _drawn(self, shapes: Sequence[Shape], **options: Any) -> Markup:
        chart = _chart_class()(
            width=self.width,
            height=_HEIGHT,
            xrange=(self.low, self.high),
            range=(-1, 1),
            margin=0,
            margin_left=_SIDE,
            margin_right=_SIDE,
            show_legend=False,
            show_y_labels=False,
            css=[],
            js=[],
            **options,
        )
        for shape in shapes:
            chart.add("", list(shape.points), stroke=not shape.dots, show_dots=shape.dots, dots_size=3.5)
        # Parsed again, since pygal builds its tree with lxml where that is installed.
        root = ElementTree.fromstring(chart.render())
        _pare(root, shapes)
        root.attrib = {"viewBox": f"0 0 {self.width} {_HEIGHT}", "width": str(self.width), "aria-hidden": "true"}
        return Markup(ElementTree.tostring(root, encoding="unicode"))


@cache
def _chart_class() -> Any:
    # Commands that draw nothing should not pay for this import.
    import pygal  # type: ignore[import-untyped]

    # pygal adds an outdated import hook for its maps, over which Python 3.11 warns at every import that fails.
    sys.meta_path[:] = [finder for finder in sys.meta_path if type(finder).__module__ != "pygal"]
    return pygal.XY


def _pare(parent: ElementTree.Element, shapes: Sequence[Shape]) -> None:
    """Keeps only the geometry: no script, and no colours, which could not follow the reader's scheme."""
    parent.tag = parent.tag.rpartition("}")[2]
    classes = parent.attrib.pop("class", "").split()
    if "series" in classes:
        parent.set("class", shapes[int(classes[1].removeprefix("serie-"))].style)
    for child in list(parent):
        _pare(child, shapes)
        if child.tag in _NEEDLESS or (child.tag == "g" and not len(child)):
            parent.remove(child)


_MAX_CELLS = 24
_RATIO_AXIS_ENDS = {1.02: 1.01, 1.1: 1.05, 1.25: 1.1, 1.5: 1.25, 2: 1.5, 4: 2, 10: 3, 100: 10}
"""The ends that the axis can have, each with the tick before it."""
_MAX_DRAWN_RATIO = 2
"""An interval that reaches further is cut off, or one noisy cell would flatten all the others."""


@dataclass(frozen=True)
class Forest:
    axis: Markup
    groups: list[tuple[Comparison, list[tuple[Ratio, Markup]]]]
    cells_left_out: int


def forest(summary: Summary) -> Forest | None:
    rows, left = notable_rows(summary, _MAX_CELLS)
    if not rows:
        return None
    axis = _ratio_axis([ratio for _, ratios in rows for ratio in ratios])
    groups = [
        (comparison, [(ratio, axis.strip(list(_ratio_shapes(ratio, axis)))) for _, ratios in own for ratio in ratios])
        for comparison, own in groupby(rows, key=lambda row: row[0])
    ]
    return Forest(axis.labels(), groups, left)


def _position(value: float) -> float:
    """The summary rounds to six places, so the low end of a very wide interval can be 0."""
    return math.log(max(value, 1e-6))


def _ratio_axis(ratios: Sequence[Ratio]) -> Axis:
    points = [abs(_position(value)) for each in ratios for value in (each.estimate, 1 + (each.limit or 0))]
    ends = [abs(_position(end)) for each in ratios for end in (each.low, each.high) if end is not None]
    needed = max(max(points) * 1.05, min(max(ends, default=0), math.log(_MAX_DRAWN_RATIO)))
    reach = next((each for each in _RATIO_AXIS_ENDS if math.log(each) >= needed), max(_RATIO_AXIS_ENDS))
    ticks = (1 / reach, 1 / _RATIO_AXIS_ENDS[reach], 1, _RATIO_AXIS_ENDS[reach], reach)
    return Axis(-math.log(reach), math.log(reach), {math.log(at): f"{round(at, 2):g}" for at in ticks}, 260)


def _ratio_shapes(ratio: Ratio, axis: Axis) -> Iterator[Shape]:
    style = ratio.outcome or "ungated"
    yield vertical_line("unity", 0)
    if ratio.limit is not None:
        yield vertical_line("limit", _position(1 + ratio.limit))
    if ratio.low is not None and ratio.high is not None:
        ends = _position(ratio.low), _position(ratio.high)
        yield Shape(f"whisker {style}", [(axis.clamped(end), 0) for end in ends])
        for end in ends:
            tip = axis.clamped(end)
            back = tip if tip == end else tip * 0.94
            yield Shape(f"whisker {style}" + " cut" * (tip != end), [(back, -0.3), (tip, 0), (back, 0.3)])
    hollow = " hollow" * (ratio.low is None)
    yield Shape(f"estimate {style}{hollow}", [(axis.clamped(_position(ratio.estimate)), 0)], dots=True)


_MARGIN_AXIS = Axis(-3, 1.5, {-3: "≤0.001", -2: "0.01", -1: "0.1", 0: "1", 1: "10"}, 300)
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
            at = _MARGIN_AXIS.clamped(math.log10(max(each.margin, 1e-9)))
            places[each.output.arm, each.reason].add((each.kind, round(at * _STEPS_PER_DECADE) / _STEPS_PER_DECADE))
    rows = [(each, _margin_strip(places[each.arm, each.reason])) for each in summary.forensics]
    return Margins(_MARGIN_AXIS.labels() if any(strip for _, strip in rows) else None, rows)


def _margin_strip(places: set[tuple[str, float]]) -> Markup | None:
    dots = [
        Shape(f"margin {kind}", sorted((at, 0) for own, at in places if own == kind), dots=True)
        for kind in sorted({kind for kind, _ in places})
    ]
    return _MARGIN_AXIS.strip([vertical_line("limit", math.log10(NEAR_TIE)), *dots]) if dots else None


_UNITS = ((2 * 86400, 86400, "d"), (4 * 3600, 3600, "h"), (300, 60, "min"), (0, 1, "s"))
_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60)
_MAX_TICKS = 7


@dataclass(frozen=True)
class Lane:
    arm: str
    node: str | None
    devices: tuple[str, ...]
    strip: Markup


@dataclass(frozen=True)
class Timeline:
    axis: Markup
    lanes: list[Lane]


def timeline(summary: Summary) -> Timeline | None:
    if not summary.blocks:
        return None
    spans = [
        (block, _seconds(block.started_at), _seconds(block.ended_at or block.started_at)) for block in summary.blocks
    ]
    origin = min(start for _, start, _ in spans)
    axis = _time_axis(max(1, *(max(start, end) - origin for _, start, end in spans)))
    lanes = defaultdict(list)
    for block, start, end in spans:
        lanes[block.arm, block.node, tuple(block.devices)].append(_bar(block, start - origin, end - origin, axis))
    return Timeline(axis.labels(), [Lane(*key, axis.strip(bars)) for key, bars in lanes.items()])


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _time_axis(length: float) -> Axis:
    size, unit = next((size, unit) for least, size, unit in _UNITS if length >= least)
    step = next((each for each in _STEPS if length / size / each < _MAX_TICKS), length // size)
    ticks = {index * step * size: f"{index * step:g} {unit}" for index in range(int(length / size / step) + 1)}
    return Axis(0, length, ticks, 560)


def _bar(block: BlockResult, start: float, end: float, axis: Axis) -> Shape:
    """A gap parts two blocks of one arm, and a block with no known end still shows."""
    pixel = axis.high / axis.width
    return Shape(f"bar {block.outcome}", [(start, 0), (max(end - 2 * pixel, start + 2 * pixel), 0)])
