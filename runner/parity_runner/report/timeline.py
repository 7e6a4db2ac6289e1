"""The blocks on a time line, with a lane for each arm and device."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import datetime

from markupsafe import Markup

from parity_runner.formats.summary import BlockResult, Summary
from parity_runner.report.strips import Axis, Shape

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
    axis = _axis(max(1, *(max(start, end) - origin for _, start, end in spans)))
    lanes = defaultdict(list)
    for block, start, end in spans:
        lanes[block.arm, block.node, tuple(block.devices)].append(_bar(block, start - origin, end - origin, axis))
    return Timeline(axis.labels(), [Lane(*key, axis.strip(bars)) for key, bars in lanes.items()])


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _axis(length: float) -> Axis:
    size, unit = next((size, unit) for least, size, unit in _UNITS if length >= least)
    step = next((each for each in _STEPS if length / size / each < _MAX_TICKS), length // size)
    ticks = {index * step * size: f"{index * step:g} {unit}" for index in range(int(length / size / step) + 1)}
    return Axis(0, length, ticks, 560)


def _bar(block: BlockResult, start: float, end: float, axis: Axis) -> Shape:
    """A gap parts two blocks of one arm, and a block with no known end still shows."""
    pixel = axis.high / axis.width
    return Shape(f"bar {block.outcome}", [(start, 0), (max(end - 2 * pixel, start + 2 * pixel), 0)])
