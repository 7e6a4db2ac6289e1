"""A result on one screen: the answer, and below it as much of the evidence as fits."""

from collections.abc import Iterator, Sequence
from itertools import chain

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

from parity_runner.base.wording import counted, printable, shortened
from parity_runner.formats.answer import Answer
from parity_runner.model.verdict import Reason, Verdict
from parity_runner.report.answer import Report, row_values
from parity_runner.report.arms import RESULT
from parity_runner.report.divergences import deciding, mismatch_lines, rescored, top_mismatches
from parity_runner.report.lead import leading_reason
from parity_runner.report.scores import shown_replies
from parity_runner.report.tables import finding_line

COLOURS: dict[str, str] = {Verdict.PASS: "green", Verdict.FAIL: "red", Verdict.INCONCLUSIVE: "yellow"}

_HEIGHT = 38
"""The command adds a line or two on where the bundle is."""
_NARROWEST, _WIDEST = 40, 100
_MAX_FINDINGS, _LINES_OF_A_FINDING = 3, 4
_LINES_OF_A_CRASH = 10
_GAP = "  "


class Screen:
    """Prose is wrapped, also into a pipe. A command never is, so that it can be copied."""

    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self.width = max(_NARROWEST, min(self._console.width, _WIDEST))

    def wrapped(self, text: str, style: str = "", max_lines: int | None = None, indent: str = "") -> list[Text]:
        whole = Text(" ".join(printable(text).split()))
        lines = [each.plain.rstrip() for each in whole.wrap(self._console, self.width - len(indent))] if whole else []
        if max_lines is not None and lines[max_lines:]:
            lines[max_lines - 1 :] = [f"{lines[max_lines - 1]} {lines[max_lines]}…"]
        return [self.cut(indent + line, style) for line in lines]

    def cut(self, text: str, style: str = "") -> Text:
        line = Text(printable(text), style)
        line.truncate(self.width, overflow="ellipsis")
        return line

    def opening(self, title: str, headline: str, sentence: str, advice: str) -> list[Text]:
        colour = COLOURS.get(headline.partition(" ")[0], "")
        return [*self.wrapped(f"{title}: {headline}", f"bold {colour}"), *self.wrapped(sentence), *self.wrapped(advice)]

    def arms(self, answer: Answer) -> list[Text]:
        """Each arm's change is on a line below its figures. Columns that do not fit go into a second table."""
        if not answer.columns and len(answer.rows) == 1:
            return []
        values = [dict(row_values(answer, row)) for row in answer.rows]
        titles = {name: (*name.split(" ", 1), "")[:2] if " " in name else ("", name) for name in values[0]}
        widths = {name: max(map(cell_len, [*titles[name], *(each[name] for each in values)])) for name in titles}
        names = max(len("arm"), *(len(row.name) for row in answer.rows))
        lines: list[Text] = []
        for columns in self._side_by_side(widths, self.width - names):
            for level in (0, 1):
                heads = [_padded(titles[name][level], name, widths[name]) for name in columns]
                lines.append(Text(_GAP.join([("", "arm")[level].ljust(names), *heads]).rstrip(), "dim"))
            for row, own in zip(answer.rows, values, strict=True):
                cells = [
                    Text(_padded(printable(own[name]), name, widths[name]), "bold red" * (name in row.alarming))
                    for name in columns
                ]
                lines.append(Text(_GAP).join([Text(printable(row.name).ljust(names), "bold"), *cells]))
                lines[-1].rstrip()
                if row.change and RESULT in columns:
                    lines.append(self.cut(f"  {row.change}", "dim"))
        return [*(line for line in lines if line.plain), *self.wrapped(answer.legend, "dim")]

    @staticmethod
    def _side_by_side(widths: dict[str, int], room: int) -> Iterator[list[str]]:
        columns: list[str] = []
        for name in widths:
            if columns and sum(widths[each] + len(_GAP) for each in (*columns, name)) > room:
                yield columns
                columns = []
            columns.append(name)
        yield columns

    def next_command(self, command: str) -> list[Text]:
        return [Text.assemble("Next: ", (printable(command), "bold"))]

    def limits(self, answer: Answer) -> list[Text]:
        return self.wrapped(" ".join(answer.limits))

    def show(self, *paragraphs: Sequence[Text]) -> None:
        for number, lines in enumerate(each for each in paragraphs if each):
            self._console.print(*[""] * (number > 0), *lines, sep="\n", soft_wrap=True)


def print_answer(report: Report, *, has_details: bool = False) -> None:
    """If the details are to follow, it leaves out what they say again."""
    screen, answer = Screen(), report.answer
    paragraphs = [
        screen.opening(report.summary.name, report.headline, answer.sentence, answer.advice),
        screen.arms(answer),
        screen.next_command(report.next_command),
    ]
    if has_details:
        paragraphs.append(_crash(screen, report))
    else:
        ending = [screen.limits(answer), screen.wrapped("Add --verbose for every cell, timing and finding.", "dim")]
        crash, findings = _crash(screen, report), _findings(screen, report)
        by_weight = (crash, findings) if Reason.SERVER_CRASHED in report.summary.reasons else (findings, crash)
        for evidence in (*by_weight, _example(screen, report)):
            if sum(len(each) + 1 for each in (*paragraphs, evidence, *ending) if each) - 1 <= _HEIGHT:
                paragraphs.append(evidence)
        paragraphs += ending
    screen.show(*paragraphs)


def _crash(screen: Screen, report: Report) -> list[Text]:
    if report.crash is None:
        return []
    room = _LINES_OF_A_CRASH // len(report.crash.lines)
    requests = (screen.wrapped(each, max_lines=room, indent=_GAP) for each in report.crash.lines)
    return [*screen.wrapped(report.crash.heading), *chain.from_iterable(requests)]


def _findings(screen: Screen, report: Report) -> list[Text]:
    """One for each reason that decided the verdict."""
    summary, first = report.summary, leading_reason(report.summary)
    gating = [each for each in summary.findings if each.gating]
    kept = sorted({each.reason: each for each in reversed(gating)}.values(), key=gating.index)
    kept = sorted(kept, key=lambda each: each.reason != first)[:_MAX_FINDINGS]
    lines = [line for each in kept for line in screen.wrapped(finding_line(each), max_lines=_LINES_OF_A_FINDING)]
    more = len(gating) - len(kept)
    return lines + screen.wrapped(f"And {counted(more, 'more finding')}." * bool(more), "dim")


def _example(screen: Screen, report: Report) -> list[Text]:
    """In a Pass, only of a fault that was expected."""
    summary = report.summary
    expected = {(arm.name, arm.expect) for arm in summary.arms} if summary.verdict is Verdict.PASS else set()
    shown = [each for each in top_mismatches(summary) if deciding(summary)(each)]
    shown += (each for each in summary.mismatches if (each.output.arm, each.reason) in expected)
    if not report.header.experiment.spec.gates.allow_rounding:
        shown = [each.model_copy(update={"rescored": rescored(each)}) for each in shown[:1]]
    if shown and (sides := mismatch_lines(shown[0], screen.width)[1:]):
        where = shortened(f"{shown[0].output.arm}, {shown[0].request}", screen.width - 20)
        return [screen.cut(f"For example ({where}):"), *map(screen.cut, sides)]
    if summary.verdict is Verdict.FAIL and (replies := shown_replies(summary, 1)):
        return [screen.cut(line) for line in replies[0].lines(screen.width - 16)]
    return []


def _padded(text: str, column: str, width: int) -> str:
    padding = " " * (width - cell_len(text))
    return text + padding if column == RESULT else padding + text
