"""JUnit XML from what the cluster knows: a case for the verdict, and one for each cell or target.

As in `parity report`, a Fail is a failure, and all else that is no Pass is an error.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from parity_operator.kubectl.subjects import SUBMITTED_LABEL, Subject
from parity_operator.resources.status import RunStatus
from parity_runner.base.errors import BadInput
from parity_runner.base.wording import printable
from parity_runner.formats.jobs import Digest
from parity_runner.model.verdict import Exit

_Mark = Literal["failure", "error", "skipped"] | None
_MARKS: dict[Exit, _Mark] = {Exit.PASS: None, Exit.FAIL: "failure"}
_COUNTS = {"tests": "testcase", "failures": "failure", "errors": "error", "skipped": "skipped"}


@dataclass(frozen=True)
class Case:
    group: str
    name: str
    mark: _Mark
    reason: str
    message: str


def error_cases(message: str) -> list[Case]:
    return [Case("fleet-parity", "verdict", "error", "CouldNotRun", message)]


def result_cases(subject: Subject, digest: Digest | None) -> list[Case]:
    status, resource = subject.status, subject.resource
    # A CI system keeps a test's history by its name, so that has no suffix.
    group = resource["spec"].get("schedule") or resource["metadata"].get("labels", {}).get(
        SUBMITTED_LABEL, subject.name
    )
    reason = (*status.reasons, status.phase)[0]
    lines = [f"{subject.title}: {subject.headline}", status.message, subject.evidence.url if subject.evidence else ""]
    verdict = Case(group, "verdict", _MARKS.get(subject.exit_status, "error"), reason, "\n".join(filter(None, lines)))
    return [
        verdict,
        *(_targets(group, subject, status) if isinstance(status, RunStatus) else _cells(group, subject, digest)),
    ]


def _targets(group: str, subject: Subject, status: RunStatus) -> Iterator[Case]:
    for target in status.targets:
        mark: _Mark
        if target.state == "Pass":
            # Until the roll-up is sealed, nothing has been held against its peers or the baseline.
            mark = None if subject.evidence else "skipped"
        elif subject.exit_status is Exit.PASS:
            # fleet.minCoverage allowed it.
            mark = "skipped"
        else:
            mark = "failure" if target.state == "Fail" else "error"
        message = ": ".join(filter(None, [target.state, ", ".join(target.reasons), target.message]))
        yield Case(f"{group}.targets", target.place, mark, (*target.reasons, target.state)[0], message)


def _cells(group: str, subject: Subject, digest: Digest | None) -> Iterator[Case]:
    """A digest has counts and no findings, so only an experiment's Pass can vouch for a cell."""
    exact = {arm["name"] for arm in subject.resource["spec"]["arms"] if arm.get("expect", "Exact") == "Exact"}
    outcome = subject.exit_status
    for cell in digest.cells if digest else ():
        message = f"{cell.outputs.mismatches} of {cell.outputs.checks} differed, and {cell.errors} requests failed"
        mark: _Mark = "skipped"
        if outcome is Exit.FAIL and cell.arm in exact and (cell.outputs.mismatches or cell.errors):
            mark = "failure"
        elif outcome is not Exit.PASS:
            message += "; the verdict's case says why the experiment did not pass"
        elif cell.outputs.checks:
            mark = None
        yield Case(f"{group}.{cell.arm}", cell.id, mark, "Mismatches" if cell.outputs.mismatches else "Errors", message)


def write_junit(path: str, cases: Sequence[Case]) -> None:
    root = Element("testsuites", name="fleet-parity")
    suite = SubElement(root, "testsuite", name=printable(cases[0].group))
    for case in cases:
        element = SubElement(suite, "testcase", classname=printable(case.group), name=printable(case.name))
        message = printable(case.message)
        if case.mark == "skipped":
            SubElement(element, case.mark, message=message)
        elif case.mark:
            SubElement(element, case.mark, type=printable(case.reason), message=message).text = message
        else:
            SubElement(element, "system-out").text = message
    for attribute, tag in _COUNTS.items():
        for counter in (root, suite):
            counter.set(attribute, str(len(list(suite.iter(tag)))))
    indent(root)
    text = f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'
    try:
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Path(path).write_bytes(text.encode())
    except OSError as error:
        raise BadInput(f'--junit "{path}": {error.strerror}; give the path of a file that you may write') from None
