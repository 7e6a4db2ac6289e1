"""A summary's caveats: what was tolerated, fell short or was interrupted."""

from collections.abc import Iterator, Sequence

from parity_runner.analysis.evidence.series import Series
from parity_runner.analysis.findings.device_use import card_caveats
from parity_runner.base.wording import counted, listed
from parity_runner.formats.caveats import client_bound_caveat, finding_caveat
from parity_runner.formats.summary import CellResult, Finding
from parity_runner.model.verdict import Verdict


def caveats_of(series: Series, findings: Sequence[Finding], cells: Sequence[CellResult]) -> Iterator[str]:
    for finding in findings:
        if not finding.gating and finding.reason.verdict is Verdict.INCONCLUSIVE:
            yield finding_caveat(finding)
    for arm in series.spec.arm_names:
        if short := [cell.id for cell in cells if cell.arm == arm and cell.concurrency_reached is False]:
            yield f"{arm} fell short of the concurrency asked for in {listed(short)}"
        if late := client_bound_caveat(arm, cells):
            yield late
    if series.earlier:
        yield (
            f"the experiment started over {counted(len(series.earlier), 'time')} on another device; the earlier "
            "attempts' checks and findings count, and their timing does not"
        )
    devices = (device for attempt in series.attempts if attempt.provenance for device in attempt.provenance.devices)
    if sharing := sorted({device.sharing for device in devices if device.sharing}):
        yield f"the device is shared ({listed(sharing)}), so other tenants may have distorted the timing"
    if any(attempt.provenance and attempt.provenance.device_unseen for attempt in series.attempts):
        yield "the device is known from its claim and was not seen in the container; check that the server used it"
    yield from card_caveats(series)
    if series.spec.share_node:
        yield "shareNode is set, so other experiments on the node may have distorted the timing"
    for attempt in series.all_attempts():
        if attempt.outcome == "Interrupted":
            voided = f", except {counted(attempt.voided_errors, 'failed request')}" if attempt.voided_errors else ""
            yield f"{attempt.label} was interrupted ({attempt.message}); its checks count{voided}"
