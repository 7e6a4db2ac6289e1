"""Prints lines and tables to a terminal."""

import os
import textwrap
from itertools import groupby

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from parity_runner.base.wording import printable
from parity_runner.report.tables import Table, Value

_UNLIMITED_WIDTH = 400


def wrapped(text: str, console: Console) -> str:
    """A hash or a path stays in one piece."""
    width = console.width - 2
    return textwrap.fill(printable(text), max(width, 1), break_long_words=False, break_on_hyphens=False)


def print_line(console: Console, text: str, style: str = "") -> None:
    console.print(Text(printable(text), style), soft_wrap=True)


def print_table(table: Table, console: Console) -> None:
    console.print(Text(table.title, "bold"))
    whole = _rich_table(table.columns, table.rows, table.text_columns)
    if console.measure(whole, options=console.options.update_width(_UNLIMITED_WIDTH)).maximum <= console.width:
        console.print(whole)
    else:
        # Too wide: the first column's values become headings.
        for heading, rows in groupby(table.rows, key=lambda row: row[0].text):
            console.print(Text(printable(heading), "underline"))
            console.print(_rich_table(table.columns[1:], [row[1:] for row in rows], table.text_columns - 1))
    print_line(console, wrapped(table.note, console) + "\n" * bool(table.note), "dim")


def _rich_table(columns: list[str], rows: list[list[Value]], text_columns: int) -> RichTable:
    drawn = RichTable(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for index, column in enumerate(columns):
        drawn.add_column(Text(printable(column)), justify="left" if index < text_columns else "right", overflow="fold")
    for row in rows:
        drawn.add_row(*(Text(printable(value.text), "bold red" if value.alarming else "") for value in row))
    return drawn


def standard_output() -> Console:
    """A file or a pipe has no width unless COLUMNS gives it one, so its rows are not wrapped."""
    console = Console(highlight=False)
    return (
        console if console.is_terminal or "COLUMNS" in os.environ else Console(highlight=False, width=_UNLIMITED_WIDTH)
    )
