"""Shows progress on standard error: one live line on a terminal, and elsewhere a line per change."""

import sys
import time
from datetime import timedelta
from typing import Self

from rich.console import Console
from rich.progress import Progress, SpinnerColumn, TextColumn, TimeElapsedColumn
from rich.table import Column

from parity_runner.base.redaction import without_url_secrets
from parity_runner.base.wording import printable


def one_line(text: str) -> str:
    """A line break from the cluster could pass for a line of this program, or for a command to a CI system."""
    return " ".join(printable(without_url_secrets(text)).split())


def note(text: str) -> None:
    print(one_line(text), file=sys.stderr, flush=True)


class LiveLine:
    def __init__(self) -> None:
        console = Console(stderr=True, highlight=False, markup=False, emoji=False)
        self._bar = Progress(
            SpinnerColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.description}", markup=False, table_column=Column(ratio=1, no_wrap=False)),
            console=console,
            expand=True,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_interactive,
        )
        self._task = self._bar.add_task("")
        self._began = time.monotonic()
        self._shown = ""

    def __enter__(self) -> Self:
        self._bar.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._bar.live.stop()

    def say(self, text: str) -> None:
        """Print a line that is not overwritten."""
        elapsed = timedelta(seconds=int(time.monotonic() - self._began))
        self._bar.console.print(f"{elapsed} {one_line(text)}", soft_wrap=True)

    def show(self, text: str) -> None:
        if text != self._shown and self._bar.disable:
            self.say(text)
        self._shown = text
        self._bar.update(self._task, description=one_line(text))
