"""A search's result: a sentence to act on, and one table with a row for each candidate."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby

from parity_runner.base.wording import counted, duration, listed, shortened
from parity_runner.formats.fleet import Target
from parity_runner.formats.search import CandidateRow, SearchResult
from parity_runner.report.advice import BundleCommands
from parity_runner.report.csv import csv_line
from parity_runner.report.html import page_templates
from parity_runner.report.junit import JunitCase, junit_xml
from parity_runner.report.markdown import fenced, markdown_table, markdown_text
from parity_runner.report.ratios import with_bounds
from parity_runner.report.screen import Screen
from parity_runner.report.tables import NOT_MEASURED, Table, Value
from parity_runner.report.terminal import print_table, standard_output

_SCREEN_ROWS = 16
_MAX_NOTES = 4
_ANSWER = " <- answer"


def name_of(names: Sequence[str]) -> str:
    return " + ".join(names) or "(bare server)"


def headline(result: SearchResult) -> str:
    if not result.proven:
        return "Could not run" if result.error else "No answer"
    if result.mode == "bisect":
        return f"First bad build: {listed(result.answer, last='or')}"
    return f"{'Culprit' if result.mode == 'culprit' else 'Best'}: {name_of(result.answer)}"


def candidates_table(mode: str, candidates: Sequence[CandidateRow], answer: Sequence[str] | None) -> Table:
    rows = []
    for is_untested, group in groupby(candidates, key=lambda each: not each.steps):
        own = [*group]
        if is_untested:
            first, last = name_of(own[0].names), name_of(own[-1].names)
            names = f"{first} to {last} ({len(own):,})" if own[1:] else first
            rows.append([Value(names), Value("not tested"), *[Value("")] * 4])
        else:
            rows += (_cells(each, mode, answer) for each in own)
    note = (
        "failed: waves (batches of requests) with a fault, out of those sent in all steps. latency: 2 is twice the "
        "baseline's, and ~ is rough."
    )
    columns = ["build" if mode == "bisect" else "changes", "result", "starts", "failed", "latency", "steps"]
    return Table("Candidates", note, columns, rows, 2)


def _cells(row: CandidateRow, mode: str, answer: Sequence[str] | None) -> list[Value]:
    is_answer = answer is not None and (row.names[0] in answer if mode == "bisect" else row.names == tuple(answer))
    bounds = (row.latency_low, row.latency_high) if row.latency_low and row.latency_high else None
    latency = {None: NOT_MEASURED, 1.0: "1.00"}.get(row.latency_ratio) or with_bounds(row.latency_ratio or 1, bounds)
    return [
        Value(name_of(row.names) + _ANSWER * is_answer),
        Value(row.state + (f" ({', '.join(row.reasons)})" if row.reasons else ""), row.state == "Bad"),
        Value(f"{row.starts:,}"),
        Value(_failed_waves(row)),
        Value(latency),
        Value(", ".join(map(str, row.steps))),
    ]


def _table(result: SearchResult) -> Table:
    return candidates_table(result.mode, result.candidates, result.answer if result.proven else None)


def _notes(result: SearchResult) -> Iterator[str]:
    skipped = [each for each in result.candidates if each.state == "Skipped" and each.message]
    for each in skipped[:_MAX_NOTES]:
        yield f"{name_of(each.names)} was skipped: {shortened(' '.join(str(each.message).split()), 240)}"
    yield from (f"Caveat: {each}." for each in result.caveats)
    card = f" on {Target(node=result.node, devices=result.devices).place}" if result.node else ""
    spent = f"{counted(result.starts, 'start')} in {counted(len(result.steps), 'step')} took {duration(result.seconds)}"
    proof = f" The proof is the bundle {result.steps[-1].path}." if result.proven else ""
    yield f"{spent}{card}.{proof}"


def next_command(result: SearchResult, root: str) -> str:
    """The last step is the proof, or shows why there is none."""
    last = f"{root.rstrip('/')}/{result.steps[-1].path}".removeprefix("./") if result.steps else root
    return BundleCommands(last).command("publish" if result.proven else "details")


def print_search(result: SearchResult, root: str, *, verbose: bool) -> None:
    screen, console, table = Screen(), standard_output(), _table(result)
    screen.show(screen.opening(result.name, headline(result), result.statement, ""))
    console.print()
    more = [] if verbose else table.rows[_SCREEN_ROWS:]
    if more:
        kept = sorted(table.rows, key=lambda row: not row[0].text.endswith(_ANSWER))[:_SCREEN_ROWS]
        table = replace(table, rows=[row for row in table.rows if row in kept])
    if not verbose:
        table = replace(table, columns=table.columns[:-1], rows=[row[:-1] for row in table.rows])
    print_table(table, console)
    notes = [*_notes(result), *[f"Add --verbose for {counted(len(more), 'more row')}."] * bool(more)]
    screen.show(screen.next_command(next_command(result, root)), screen.wrapped(" ".join(notes)))


def render_search_markdown(result: SearchResult, root: str) -> str:
    table = _table(result)
    title = f"# {markdown_text(result.name)}: {markdown_text(headline(result))}"
    parts = [title, markdown_text(result.statement), markdown_table(table), markdown_text(table.note)]
    parts += ["Next:", fenced([[next_command(result, root)]], "sh")]
    return "\n\n".join([*parts, "\n".join(f"- {markdown_text(each)}" for each in _notes(result))]) + "\n"


def render_search_html(result: SearchResult) -> str:
    page = page_templates().get_template("search.html")
    return page.render(
        result=result,
        headline=headline(result),
        table=_table(result),
        notes=_notes(result),
        name=name_of,
        command=next_command(result, "."),
    )


def render_search_junit(result: SearchResult) -> str:
    """A bad candidate is what was looked for, so only the lack of an answer is an error."""
    text = result.statement
    if result.proven:
        return junit_xml(result.name, [JunitCase(result.name, result.mode, output=text)])
    return junit_xml(result.name, [JunitCase(result.name, result.mode, "error", "NoAnswer", text, text)])


def render_search_csv(result: SearchResult) -> str:
    fields = CandidateRow.model_fields
    rows = ([" ".join(map(str, v)) if isinstance(v, tuple) else v for _, v in each] for each in result.candidates)
    return "".join(map(csv_line, [[each.alias for each in fields.values()], *rows]))


def _failed_waves(row: CandidateRow) -> str:
    """A Fail that lies between two arms is in no wave."""
    is_told = row.failed_waves or (row.waves and row.state != "Bad")
    return f"{row.failed_waves:,}/{max(row.waves, row.failed_waves):,}" if is_told else NOT_MEASURED
