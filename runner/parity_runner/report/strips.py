"""Draws plots that are one row high. Stacked in a table they share an axis, break across printed pages, and leave
every label but the ticks to the template, which escapes it."""

import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any
from xml.etree import ElementTree

from markupsafe import Markup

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


def rule(style: str, at: float) -> Shape:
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
        return self._drawn([rule("blank", self.low)], x_labels=labels, truncate_label=-1)

    def strip(self, shapes: Sequence[Shape]) -> Markup:
        return self._drawn([*(rule("grid", at) for at in self.ticks), *shapes], show_x_labels=False)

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
