"""The HTML report's plots: timing ratios, gaps, margins and the timeline of blocks.

Each plot is a table of strips, which are SVG images one row high. They share an axis, can break across printed pages,
and leave every label but the ticks to the template.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from itertools import groupby

from markupsafe import Markup

from parity_runner.base.wording import listed, printable
from parity_runner.formats.mismatch import NEAR_TIE, Mismatch, Rescored
from parity_runner.formats.summary import BlockResult, Comparison, Forensics, Ratio, Summary
from parity_runner.model.verdict import Reason
from parity_runner.report.divergences import VERDICTS, rescored
from parity_runner.report.ratios import notable_rows

Point = tuple[float, float]
"""The position on the axis, and a height from -1 to 1."""

_HEIGHT = 24
_PADDING = 23
"""Room at each end of an axis for half of a tick's label."""
_LABEL_BASELINE = 19
_DOT_RADIUS = 3.5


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
        text = Markup('<text x="{}" y="{}">{}</text>')
        return self._svg(text.format(self._x(at), _LABEL_BASELINE, label) for at, label in self.ticks.items())

    def strip(self, shapes: Sequence[Shape]) -> Markup:
        grid = [vertical_line("grid", at) for at in self.ticks]
        return self._svg(map(self._group, [*grid, *shapes]))

    def _x(self, at: float) -> float:
        return round(_PADDING + (at - self.low) / (self.high - self.low) * (self.width - 2 * _PADDING), 1)

    def _group(self, shape: Shape) -> Markup:
        """Geometry only. Colours come from the style sheet, so that they follow the reader's light or dark scheme."""
        points = [(self._x(at), round((1 - height) * _HEIGHT / 2, 1)) for at, height in shape.points]
        if shape.dots:
            drawn = Markup().join(Markup('<circle cx="{}" cy="{}" r="{}"/>').format(*at, _DOT_RADIUS) for at in points)
        else:
            drawn = Markup('<path d="M{}"/>').format(" L".join(f"{x} {y}" for x, y in points))
        return Markup('<g class="{}">{}</g>').format(printable(shape.style), drawn)

    def _svg(self, elements: Iterable[Markup]) -> Markup:
        svg = Markup('<svg viewBox="0 0 {0} {1}" width="{0}" aria-hidden="true">{2}</svg>')
        return svg.format(self.width, _HEIGHT, Markup().join(elements))


_MAX_FOREST_CELLS = 24
_RATIO_AXIS_ENDS = {1.02: 1.01, 1.1: 1.05, 1.25: 1.1, 1.5: 1.25, 2: 1.5, 4: 2, 10: 3, 100: 10}
"""The possible upper ends of the ratio axis, each with the tick before it."""
_MAX_DRAWN_RATIO = 2
"""An interval that reaches further is cut off, or one noisy cell would squeeze all the others together."""


@dataclass(frozen=True)
class ForestPlot:
    axis: Markup
    groups: list[tuple[Comparison, list[tuple[Ratio, Markup]]]]
    omitted_cells: int


def forest_plot(summary: Summary) -> ForestPlot | None:
    rows, left = notable_rows(summary, _MAX_FOREST_CELLS)
    if not rows:
        return None
    axis = _ratio_axis([ratio for _, ratios in rows for ratio in ratios])
    groups = [
        (comparison, [(ratio, axis.strip(list(_ratio_shapes(ratio, axis)))) for _, ratios in own for ratio in ratios])
        for comparison, own in groupby(rows, key=lambda row: row[0])
    ]
    return ForestPlot(axis.labels(), groups, left)


def _log_ratio(value: float) -> float:
    """The summary rounds to six places, so a tiny ratio can be 0."""
    return math.log(max(value, 1e-6))


def _ratio_axis(ratios: Sequence[Ratio]) -> Axis:
    points = [abs(_log_ratio(value)) for each in ratios for value in (each.estimate, 1 + (each.limit or 0))]
    ends = [abs(_log_ratio(end)) for each in ratios for end in each.shown_bounds or ()]
    needed = max(max(points) * 1.05, min(max(ends, default=0), math.log(_MAX_DRAWN_RATIO)))
    reach = next((each for each in _RATIO_AXIS_ENDS if math.log(each) >= needed), max(_RATIO_AXIS_ENDS))
    ticks = (1 / reach, 1 / _RATIO_AXIS_ENDS[reach], 1, _RATIO_AXIS_ENDS[reach], reach)
    return Axis(-math.log(reach), math.log(reach), {math.log(at): f"{round(at, 2):g}" for at in ticks}, 260)


def _ratio_shapes(ratio: Ratio, axis: Axis) -> Iterator[Shape]:
    style = ratio.outcome or "ungated"
    yield vertical_line("unity", 0)
    if ratio.limit is not None:
        yield vertical_line("limit", _log_ratio(1 + ratio.limit))
    if bounds := ratio.shown_bounds:
        ends = [_log_ratio(end) for end in bounds]
        yield Shape(f"whisker {style}", [(axis.clamped(end), 0) for end in ends])
        for end in ends:
            tip = axis.clamped(end)
            back = tip if tip == end else tip * 0.94
            yield Shape(f"whisker {style}" + " cut" * (tip != end), [(back, -0.3), (tip, 0), (back, 0.3)])
    hollow = " hollow" * (bounds is None)
    yield Shape(f"estimate {style}{hollow}", [(axis.clamped(_log_ratio(ratio.estimate)), 0)], dots=True)


_NATS_AXIS = Axis(-3, 2, {-3: "≤0.001", -2: "0.01", -1: "0.1", 0: "1", 1: "10", 2: "≥100"}, 300)
_STEPS_PER_DECADE = 25
"""Values that would be drawn on top of each other become one dot, which bounds their number."""


def _nats_position(nats: float) -> float:
    return _NATS_AXIS.clamped(math.log10(max(nats, 1e-9)))


def _nats_strip(style: str, values: Iterable[tuple[str, float]], lines: Iterable[float]) -> Markup | None:
    """Each value comes with a class of its own. None if there are no values."""
    places = defaultdict(set)
    for kind, nats in values:
        places[kind].add((round(_nats_position(nats) * _STEPS_PER_DECADE) / _STEPS_PER_DECADE, 0.0))
    dots = [Shape(f"{style} {kind}", sorted(places[kind]), dots=True) for kind in sorted(places)]
    return (
        _NATS_AXIS.strip([*(vertical_line("limit", _nats_position(each)) for each in lines), *dots]) if dots else None
    )


@dataclass(frozen=True)
class GapPlot:
    axis: Markup | None
    rows: list[tuple[str, Markup | None]]


def gap_plot(mismatches: Sequence[Mismatch]) -> GapPlot:
    """The mismatches that were scored again, against what their server's noise allows."""
    groups: dict[tuple[str, str, float | None], list[Rescored]] = defaultdict(list)
    for each in mismatches:
        if found := rescored(each):
            groups[each.output.arm, each.reason, found.allowed].append(found)
    rows = []
    for (arm, reason, allowed), own in groups.items():
        verdicts = Counter(each.verdict for each in own)
        tally = listed(f"{count:,} {VERDICTS.get(verdict, verdict)}" for verdict, count in verdicts.items())
        remark = "no gap was measured" if allowed is None else f"the noise allows {allowed:.2g}"
        gaps = ((each.verdict, each.gap) for each in own if each.gap is not None)
        rows.append((f"{arm}, {reason}: {tally}; {remark}.", _nats_strip("gap", gaps, filter(None, [allowed]))))
    return GapPlot(_NATS_AXIS.labels() if any(strip for _, strip in rows) else None, rows)


@dataclass(frozen=True)
class MarginPlot:
    axis: Markup | None
    rows: list[tuple[Forensics, Markup | None]]
    has_line: bool


def margin_plot(summary: Summary, mismatches: Sequence[Mismatch]) -> MarginPlot:
    """The other mismatches. Other weights tip near-ties too, so those between arms get no line and no colour."""
    margins = defaultdict(list)
    for each in mismatches:
        if each.margin is not None and not rescored(each):
            kind = "between" if each.reason == Reason.ARMS_DIFFER else each.kind
            margins[each.output.arm, each.reason].append((kind, each.margin))
    rows = [
        (own, _nats_strip("margin", margins[own.arm, own.reason], [NEAR_TIE] * (own.reason != Reason.ARMS_DIFFER)))
        for own in summary.forensics
        if own.near_ties + own.confident_flips + own.logprobs_only + own.unexplained > own.rounding + own.corrupted
    ]
    drawn = {own.reason for own, strip in rows if strip}
    return MarginPlot(_NATS_AXIS.labels() if drawn else None, rows, bool(drawn - {Reason.ARMS_DIFFER}))


_TIME_UNITS = ((2 * 86400, 86400, "d"), (4 * 3600, 3600, "h"), (300, 60, "min"), (0, 1, "s"))
_TIME_STEPS = (0.1, 0.2, 0.5, 1, 2, 5, 10, 20, 30, 60)
_MAX_TIME_TICKS = 7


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
    size, unit = next((size, unit) for least, size, unit in _TIME_UNITS if length >= least)
    step = next((each for each in _TIME_STEPS if length / size / each < _MAX_TIME_TICKS), length // size)
    ticks = {index * step * size: f"{index * step:g} {unit}" for index in range(int(length / size / step) + 1)}
    return Axis(0, length, ticks, 560)


def _bar(block: BlockResult, start: float, end: float, axis: Axis) -> Shape:
    """Leaves a gap between two blocks of one arm, and keeps a block with no known end visible."""
    pixel = axis.high / axis.width
    return Shape(f"bar {block.outcome}", [(start, 0), (max(end - 2 * pixel, start + 2 * pixel), 0)])
