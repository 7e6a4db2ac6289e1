"""The report as JUnit XML: a case per cell and arm, and one for the verdict.

A gating Fail is a failure and a gating Inconclusive is an error, so that no CI system shows either as green.
"""

from collections import defaultdict
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from parity_runner.base.wording import printable
from parity_runner.formats.summary import Finding, Summary
from parity_runner.model.verdict import Verdict
from parity_runner.report.divergences import MAX_EXAMPLES, mismatch_lines
from parity_runner.report.ratios import ratio_line
from parity_runner.report.tables import finding_line, headline


def render_junit(summary: Summary) -> str:
    root = Element("testsuites", name="fleet-parity")
    suite = SubElement(root, "testsuite", name=summary.name)
    verdict = _case(suite, summary.name, "verdict", summary.findings)
    said = [headline(summary), summary.statement, *(each.statement for each in summary.comparisons)]
    said += [*(each.statement for each in summary.forensics), *_divergences(summary, None, None)]
    SubElement(verdict, "system-out").text = printable("\n".join(said))
    ratios = defaultdict(list)
    for comparison in summary.comparisons:
        for ratio in comparison.timing:
            ratios[comparison.arm, ratio.cell].append(ratio_line(ratio, comparison.against))
    for cell in summary.cells:
        findings = [finding for finding in summary.findings if (finding.arm, finding.cell) == (cell.arm, cell.id)]
        case = _case(suite, f"{summary.name}.{cell.arm}", cell.id, findings)
        if not cell.outputs.checks and not len(case):
            SubElement(case, "skipped", message="nothing was checked")
        lines = [f"{cell.outputs.mismatches} of {cell.outputs.checks} differed", *map(finding_line, findings)]
        lines += [*ratios[cell.arm, cell.id], *_divergences(summary, cell.arm, cell.id)]
        SubElement(case, "system-out").text = printable("\n".join(lines))
    for attribute, tag in {
        "tests": "testcase",
        "failures": "failure",
        "errors": "error",
        "skipped": "skipped",
    }.items():
        for element in (root, suite):
            element.set(attribute, str(len(list(suite.iter(tag)))))
    indent(root)
    return '<?xml version="1.0" encoding="UTF-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _divergences(summary: Summary, arm: str | None, cell: str | None) -> list[str]:
    own = [each for each in summary.mismatches if each.cell == cell and arm in (None, each.output.arm)]
    return [line for each in own[:MAX_EXAMPLES] for line in mismatch_lines(each)]


def _case(suite: Element, group: str, name: str, findings: list[Finding]) -> Element:
    case = SubElement(suite, "testcase", classname=group, name=name)
    for tag, verdict in (("failure", Verdict.FAIL), ("error", Verdict.INCONCLUSIVE)):
        if gating := [f for f in findings if f.gating and f.reason.verdict is verdict]:
            problem = SubElement(case, tag, type=gating[0].reason, message=printable(gating[0].message))
            problem.text = "\n".join(map(finding_line, gating))
            break
    return case
