"""Prints schedules, runs, experiments and searches. Whatever did not pass comes first."""

from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime
from typing import get_args

from rich.text import Text

from parity_operator.kubectl.progress import one_line
from parity_operator.kubectl.subjects import Subject
from parity_operator.resources.device import DeviceStatus
from parity_operator.resources.kinds import Object, name_of
from parity_operator.resources.status import DriftStatus, ExperimentStatus, RunStatus, SearchStatus
from parity_runner.base.wording import counted
from parity_runner.formats.answer import Answer
from parity_runner.formats.fleet import Target
from parity_runner.formats.jobs import Digest, DistanceDigest
from parity_runner.report.advice import BundleCommands
from parity_runner.report.distance import with_interval
from parity_runner.report.fleet import state_rank, tally
from parity_runner.report.run_answer import run_answer
from parity_runner.report.screen import Screen
from parity_runner.report.search import candidates_table
from parity_runner.report.terminal import standard_output
from parity_runner.spec.gates import DistanceMetric
from parity_runner.spec.search import MODES

_COLOURS = {
    "Pass": "green",
    "Answered": "green",
    "Good": "green",
    "Bad": "red",
    "Fail": "red",
    "TooFar": "red",
    "Errored": "red",
    "Inconclusive": "yellow",
    "NotCovered": "yellow",
}
_QUIET = ("Waiting", "Pass")
_MAX_QUIET_ROWS = 12
_FIGURES = ("KL", "TOP-1 DISAGREEMENT", "LOG-PROB CHANGE")
_UNITS = (("d", 86400), ("h", 3600), ("m", 60))


class Page:
    def __init__(self, flags: str, *, verbose: bool = False) -> None:
        self._screen = Screen()
        self._verbose = verbose
        self._console = standard_output()
        self._flags = flags
        self._now = datetime.now(UTC)
        self._begun = False

    def overview(
        self,
        schedules: Sequence[Subject],
        runs: Sequence[Subject],
        experiments: Sequence[Subject],
        searches: Sequence[Subject],
    ) -> None:
        rows = []
        for each in schedules:
            status = each.schedule_status
            last = [status.last_run, status.last_verdict, status.baseline]
            rows.append([each.name, _cron(each), self._next(each), *last, "; ".join(self._troubles(each))])
        self._table(["SCHEDULE", "WHEN", "NEXT", "LAST RUN", "VERDICT", "BASELINE", "NOTE"], rows)
        self._table(
            ["RUN", "RESULT", "CREATED", "TARGETS"],
            [[each.name, each.headline, self._when(each.created), _tally(each.status)] for each in runs],
        )
        self._table(
            ["EXPERIMENT", "RESULT", "CREATED", "NODE", "NOTE"],
            [
                [each.name, each.headline, self._when(each.created), own.node, own.obstacle or own.error]
                for each in experiments
                if isinstance(own := each.status, ExperimentStatus)
            ],
        )
        self._table(
            ["SEARCH", "RESULT", "CREATED"], [[each.name, each.headline, self._when(each.created)] for each in searches]
        )

    def schedule(
        self, schedule: Subject, active: Sequence[Subject], last: Subject | None, cards: Sequence[Object]
    ) -> None:
        status = schedule.schedule_status
        self._heading(schedule.title, "")
        unaccepted = status.acceptance if status.acceptance and status.acceptance.state != "Accepted" else None
        self._facts(
            {
                "Attention": "; ".join(self._troubles(schedule)),
                "When": _cron(schedule),
                "Next run": self._next(schedule),
                "Active": ", ".join(f"{each.name} ({each.headline})" for each in active),
                "Last run": None if last else status.last_run or "none has finished",
                "Last Pass": self._when(status.last_successful_time),
                "Baseline": status.baseline or "none yet",
                "Quarantine": ", ".join(f"{each.node} ({each.state})" for each in status.quarantine),
                "Acceptance": unaccepted and f"{unaccepted.run} ({unaccepted.state}) {unaccepted.message}",
            }
        )
        self._cards(cards)
        if last:
            self.result(last, None)

    def _cards(self, cards: Sequence[Object]) -> None:
        statuses = {name_of(each): DeviceStatus.read(each)[0] for each in cards}
        failed_first = sorted(statuses, key=lambda name: (statuses[name].verdict != "Fail", name))
        shown = {name: statuses[name] for name in failed_first[:_MAX_QUIET_ROWS]}
        rows = [
            [own.verdict, name, own.node, ", ".join(own.reasons), own.presence, self._when(own.tested_at), own.run]
            for name, own in shown.items()
        ]
        self._table(["VERDICT", "PARITYDEVICE", "NODE", "REASONS", "PRESENCE", "TESTED", "RUN"], rows)
        self._more(len(cards) - len(rows), "cards")

    def result(self, subject: Subject, digest: Digest | None) -> None:
        status = subject.status
        self._gap()
        self._screen.show(*self._opening(subject, digest.answer if digest else None))
        self._gap()
        if isinstance(status, SearchStatus):
            self._search(subject, status)
        elif isinstance(status, RunStatus):
            self._run(subject, status)
        else:
            self._experiment(subject, status, digest)

    def _search(self, search: Subject, status: SearchStatus) -> None:
        self._facts(
            {
                "So far": status.standing,
                "Caveats": "; ".join(status.caveats),
                "Node": status.node,
                "Devices": ", ".join(status.devices),
                "Starts": status.progress,
                "Finished": self._when(status.finished_at),
                "Evidence": search.evidence and search.evidence.url,
            }
        )
        self._candidates(search, status)

    def _run(self, run: Subject, status: RunStatus) -> None:
        self._facts(
            {
                "Targets": tally(status.targets),
                "Baseline": _baseline(run, status),
                "Images": self._images(status),
                "Finished": self._when(status.finished_at),
                "Report": status.report,
                "Evidence": run.evidence and run.evidence.url,
            }
        )
        self._drift(status.baseline_distance)
        self._targets(status.targets)

    def _experiment(self, experiment: Subject, status: ExperimentStatus, digest: Digest | None) -> None:
        fail, in_run = None if experiment.is_finished else status.fail_so_far, status.in_fleet
        # An answer has said most of this. An operator of an earlier release stores none.
        has_details = self._verbose or not (digest and digest.answer)
        outputs = f"{status.mismatches} of {status.checks} differed, and {status.errors} requests failed"
        details = {
            "Outputs": outputs if status.checks else None,
            "Rescored": digest and _rescored(digest),
            "Exercised": ", ".join(status.exercised),
            "Not exercised": ", ".join(status.not_exercised),
        }
        self._facts(
            {
                "Error": status.error if status.error and status.error not in status.message else None,
                "Fails": fail and f"{', '.join(fail.reasons)}: {fail.message}",
                "In its run": in_run and f"{in_run.state} ({', '.join(in_run.reasons)})",
                "Report": in_run and in_run.report,
                "Node": status.node,
                "Devices": ", ".join(status.devices),
                **(details if has_details else {}),
                "Images": self._images(status),
                "Finished": self._when(status.finished_at),
                "Evidence": experiment.evidence and experiment.evidence.url,
            }
        )
        if digest and has_details:
            self._distances(digest.distances)
            self._cells(digest)

    def _images(self, status: ExperimentStatus | RunStatus) -> str | None:
        return ", ".join(each.digest for each in status.images) if self._verbose else None

    def _opening(self, subject: Subject, answer: Answer | None) -> Iterator[list[Text]]:
        """The same as a local run's, with commands for the cluster."""
        screen, status = self._screen, subject.status
        sentence, advice, detail = one_line(status.message), "", ""
        command = subject.evidence and f"kubectl parity fetch {subject.name} {self._flags}"
        if not subject.is_picked_up:
            sentence, command = "No operator has picked it up.", f"kubectl parity doctor {self._flags}"
        elif isinstance(status, RunStatus) and subject.evidence:
            schedule = subject.resource["spec"]["schedule"]
            own = run_answer(schedule, subject.name, status.reasons, sentence, status.targets, self._flags)
            sentence, advice, command, detail = own.sentence, own.advice, own.command, own.detail
        elif answer:
            sentence, advice = answer.sentence, answer.advice
            command = f"{command} && {BundleCommands(f'out/{subject.name}').command(answer.next_step)}"
            if isinstance(status, ExperimentStatus) and (found := status.in_fleet):
                sentence = f"Beside its peers and the baseline it is {found.state} ({', '.join(found.reasons)})."
                sentence, advice = f"{sentence} By itself: {answer.sentence}", "Read its run's report."
        yield screen.opening(subject.title, subject.headline, sentence, advice)
        yield screen.arms(answer) if answer else []
        yield screen.next_command(command) if command else []
        yield screen.limits(answer) if answer else screen.wrapped(detail)

    def _candidates(self, search: Subject, status: SearchStatus) -> None:
        mode = next((each for each in MODES if each in search.resource["spec"]), "")
        table = candidates_table(mode, status.candidates, status.answer if status.proven else None)
        remarks = [each.message if each.state == "Skipped" else None for each in status.candidates]
        self._table([each.upper() for each in table.columns], [[v.text for v in row] for row in table.rows], remarks)

    def _targets(self, targets: Sequence[Target]) -> None:
        ranked = sorted(targets, key=lambda each: (state_rank(each.state), not each.reasons, each.place))
        notable = [each for each in ranked if each.state not in _QUIET or each.reasons]
        quiet = [each for each in ranked if each.state in _QUIET and not each.reasons]
        shown = ranked if self._verbose else notable[:_MAX_QUIET_ROWS] + quiet[: max(0, _MAX_QUIET_ROWS - len(notable))]
        rows = [
            [
                each.state,
                each.node,
                ", ".join(each.devices),
                ", ".join(each.reasons),
                each.latency_ratio and f"{each.latency_ratio:.2f}x",
                each.experiment,
            ]
            for each in shown
        ]
        remarks = [each.message if each.state != "Pass" or each.reasons else None for each in shown]
        self._table(["STATE", "NODE", "DEVICES", "REASONS", "LATENCY", "EXPERIMENT"], rows, remarks)
        self._more(len(ranked) - len(shown), "targets; `status --verbose` has all")

    def _drift(self, drift: Sequence[DriftStatus]) -> None:
        rows = [
            [each.arm, each.workload, each.basis, *_figures(each), f"{each.tokens:,}", f"{each.targets:,}"]
            for each in drift[:_MAX_QUIET_ROWS]
        ]
        self._table(["DRIFT OF", "WORKLOAD", "BASIS", *_FIGURES, "TOKENS", "TARGETS"], rows)
        self._more(len(drift) - len(rows), "that lie no farther from the baseline")

    def _distances(self, distances: Sequence[DistanceDigest]) -> None:
        """The digest has those that were not within their limit first."""
        notable = sum(each.outcome not in (None, "Within") for each in distances)
        rows = [
            [
                each.arm,
                "itself" if each.against == each.arm else each.against,
                each.workload,
                f"{each.path}, {each.load}",
                *_figures(each),
                each.floor and each.floor.kl and f"{each.floor.kl.estimate:.3g}",
                each.outcome,
            ]
            for each in distances[: notable + _MAX_QUIET_ROWS]
        ]
        self._table(["DISTANCE OF", "FROM", "WORKLOAD", "PATH", *_FIGURES, "FLOOR KL", "LIMIT"], rows)
        self._more(len(distances) - len(rows), "distances")

    def _cells(self, digest: Digest) -> None:
        notable = sum(bool(cell.outputs.mismatches or cell.errors) for cell in digest.cells)
        ranked = sorted(digest.cells, key=lambda cell: not (cell.outputs.mismatches or cell.errors))
        shown = ranked[: notable + _MAX_QUIET_ROWS]
        rows = [[c.arm, c.id, f"{c.outputs.mismatches}/{c.outputs.checks}", str(c.errors)] for c in shown]
        self._table(["ARM", "CELL", "DIFFERED", "ERRORS"], rows)
        self._more(len(ranked) - len(shown) + digest.omitted_cells, "cells")

    def _troubles(self, schedule: Subject) -> list[str]:
        if not schedule.is_picked_up:
            return ["no operator has picked it up"]
        status = schedule.schedule_status
        found = [status.message] if status.message else []
        for count, state in ((status.failed_devices, "failed"), (status.missing_devices, "missing")):
            found += [f"{counted(count, 'card')} {state}"] * bool(count)
        if status.overdue_time and datetime.fromisoformat(status.overdue_time) < self._now:
            found.append("overdue: a run should have completed by now, so its verdict is out of date")
        if status.last_missed_time and status.last_missed_time > (status.last_schedule_time or ""):
            found.append(f"it missed the run of {status.last_missed_time}")
        return found

    def _next(self, schedule: Subject) -> str | None:
        suspended = schedule.resource["spec"].get("suspend")
        return "suspended" if suspended else self._when(schedule.schedule_status.next_schedule_time)

    def _when(self, moment: str | None) -> str | None:
        if moment is None:
            return None
        ahead = (datetime.fromisoformat(moment) - self._now).total_seconds()
        unit, size = next((each for each in _UNITS if abs(ahead) >= 2 * each[1]), ("s", 1))
        span = f"{int(abs(ahead) // size)}{unit}"
        return f"in {span}" if ahead > 0 else f"{span} ago"

    def _heading(self, title: str, headline: str) -> None:
        self._gap()
        self._line(Text.assemble((one_line(title), "bold"), ": " if headline else "", _coloured(headline)))

    def _facts(self, facts: Mapping[str, object]) -> None:
        for label, value in facts.items():
            if value:
                self._line(Text.assemble((f"  {label + ':':<12}", "dim"), one_line(str(value))))

    def _table(self, columns: list[str], rows: Sequence[Sequence[object]], remarks: Sequence[str | None] = ()) -> None:
        """Rows are never wrapped, so that a name can be copied. A column that is empty is left out."""
        if not rows:
            return
        self._gap()
        kept = [index for index in range(len(columns)) if any(row[index] for row in rows)]
        cells = [[Text(columns[index], "dim") for index in kept]]
        cells += [[_coloured(str(row[index] or "-")) for index in kept] for row in rows]
        widths = [max(cell.cell_len for cell in column) for column in zip(*cells, strict=True)]
        for row, remark in zip(cells, [None, *(remarks or [None] * len(rows))], strict=True):
            for cell, width in zip(row[:-1], widths, strict=False):
                cell.pad_right(width - cell.cell_len)
            self._line(Text("  ").join(row))
            if remark:
                self._line(Text(f"  {one_line(remark)}"))

    def _more(self, count: int, what: str) -> None:
        if count:
            self._line(Text(f"and {count:,} more {what}", "dim"))

    def _gap(self) -> None:
        if self._begun:
            self._console.print()
        self._begun = True

    def _line(self, text: Text) -> None:
        self._console.print(text, soft_wrap=True)


def _figures(distance: DistanceDigest | DriftStatus) -> list[object]:
    found = (distance.kl, distance.top1_disagreement, distance.logprob_change)
    return [each and with_interval(each, metric) for metric, each in zip(get_args(DistanceMetric), found, strict=True)]


def _rescored(digest: Digest) -> str:
    return "; ".join(
        f"{arm}: " + ", ".join(f"{count:,} {outcome}" for outcome, count in outcomes.items() if count)
        for arm, outcomes in digest.rescored.items()
        if outcomes.get("Unjudged") != sum(outcomes.values())
    )


def _coloured(text: str) -> Text:
    return Text(one_line(text), _COLOURS.get(text.partition(" ")[0].rstrip(","), ""))


def _cron(schedule: Subject) -> str:
    spec = schedule.resource["spec"]
    return f"{spec['schedule']} {spec.get('timeZone', 'UTC')}"


def _tally(status: object) -> str:
    return tally(status.targets if isinstance(status, RunStatus) else ())


def _baseline(run: Subject, status: RunStatus) -> str | None:
    if status.baseline is None and not run.evidence:
        return None
    ratio = status.baseline_latency_ratio
    latency = f"; latency is {ratio:.2f}x the baseline's" if ratio else ""
    return f"{status.baseline or 'none'}{latency}" + ("; this run became one" if status.became_baseline else "")
