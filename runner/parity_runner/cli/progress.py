"""Shows a local run's progress on standard error: a bar on a terminal, and a line per block anywhere."""

import asyncio
import time
from itertools import accumulate

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from parity_runner.base.wording import duration
from parity_runner.cli.time_left import TimeLeft
from parity_runner.formats.records import AttemptEnd
from parity_runner.plan import Block, ExperimentPlan

_REDRAW_SECONDS = 0.2
_TICK_SECONDS = 1


class ProgressDisplay:
    def __init__(self, plan: ExperimentPlan, *, may_stop_early: bool = False, indent: str = "") -> None:
        self._plan = plan
        self._may_stop_early = may_stop_early
        self._indent = indent
        self._time = TimeLeft(plan)
        sizes = [plan.requests_per_block(stage) for stage in (0, 1)]
        self._before = [0, *accumulate(sizes[block.stage] for block in plan.blocks)]
        self._uncounted = [_uncounted_work(plan, stage) for stage in (0, 1)]
        self._tick: asyncio.TimerHandle | None = None
        console = Console(stderr=True, highlight=False, markup=False)
        # The bar is drawn between waves only: a drawing thread would delay the reads of a timed wave.
        self.bar = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            TextColumn("{task.fields[left]}", markup=False),
            console=console,
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            disable=not console.is_terminal,
        )
        # How many requests a generated workload will send is not known.
        self._is_open = any(each.is_generated for each in plan.workloads)
        self._task = self.bar.add_task("opening the bundle", total=None if self._is_open else self._before[-1], left="")
        self._began = self._drawn = 0.0

    def _name(self, block: Block) -> str:
        return f"{self._indent}[{block.index + 1}/{self._block_count(block)}] {block.arm}"

    def _later(self, block: Block) -> list[Block]:
        later = self._plan.after(block)
        return [each for each in later if each.round == block.round] if self._may_stop_early else later

    def _block_count(self, block: Block) -> int:
        """How many blocks are sure to have run in the end, as far as is known at this one."""
        return (self._later(block) or [block])[-1].index + 1

    def _left(self, block: Block, requests: int | None) -> str:
        seconds = self._time.seconds(block, requests, self._later(block))
        return f"about {duration(seconds)} left{' in this round' * self._may_stop_early}" if seconds else ""

    def _say(self, line: str) -> None:
        self.bar.console.print(line, soft_wrap=True)

    def _draw(self, block: Block, doing: str, requests: int) -> None:
        self._drawn = time.monotonic()
        # A workload may choose more waves than were planned.
        done = min(self._before[block.index] + requests, self._before[block.index + 1])
        description = f"{self._name(block)}: {doing}"
        total = None if self._is_open else self._before[self._block_count(block)]
        completed = requests if self._is_open else done
        left = self._left(block, requests)
        self.bar.update(self._task, description=description, completed=completed, total=total, left=left, refresh=True)

    def _keep_drawing(self, block: Block, doing: str, requests: int) -> None:
        self._draw(block, doing, requests)
        self._tick = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._keep_drawing, block, doing, requests)

    def _stop_drawing(self) -> None:
        if self._tick:
            self._tick.cancel()

    def skipped(self, block: Block) -> None:
        self._say(f"{self._name(block)}: finished in an earlier run")

    def starting(self, block: Block, attempt: int) -> None:
        self._began = time.monotonic()
        self._time.starting()
        doing = "waiting for the server" + (f" for attempt {attempt}" if attempt else "")
        if self.bar.disable:
            self._say(f"{self._name(block)}: {doing}")
        self._draw(block, doing, 0)

    def progressed(self, block: Block, requests: int) -> None:
        self._stop_drawing()
        if not requests:
            self._time.ready()
        if not self._is_open and (doing := self._uncounted[block.stage].get(requests)):
            self._keep_drawing(block, doing, requests)
        elif not requests or time.monotonic() - self._drawn > _REDRAW_SECONDS:
            self._draw(block, "measuring", requests)

    def ended(self, block: Block, end: AttemptEnd) -> None:
        self._stop_drawing()
        self._time.ended(block)
        line = f"{self._name(block)}: {end.outcome} after {time.monotonic() - self._began:.1f} s"
        self._say("; ".join(filter(None, [line, self._left(block, None)])))


def _uncounted_work(plan: ExperimentPlan, stage: int) -> dict[int, str]:
    """By the count of requests after which it comes. Nothing of it is timed, so the bar may be drawn meanwhile."""
    work, done = {}, 0
    for workload in plan.workloads_of(stage):
        done += sum(len(wave.requests) for wave in workload.waves)
        if workload.candidates:
            work[done] = "scoring"
    return {done: "looking into any mismatches"} | work
