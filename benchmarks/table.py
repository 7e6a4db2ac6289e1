"""A benchmark's result: what was measured, beside its goal."""

from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    what: str
    measured: str
    goal: str = ""
    met: bool | None = None
    """None for a figure that has no goal, or that could not be measured."""


def show(rows: Iterable[Row]) -> None:
    """As Markdown, a row at a time, since some take minutes."""
    print("| What | Measured | Goal | |\n|---|---|---|---|", flush=True)
    for row in rows:
        verdict = {True: "met", False: "MISSED", None: ""}[row.met]
        print(f"| {row.what} | {row.measured} | {row.goal} | {verdict} |", flush=True)
