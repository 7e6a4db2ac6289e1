"""Writes a candidate down as the very requests that were sent, so that a script needs no engine's adapter."""

import secrets

from parity_runner.analysis.compare import compared_kinds
from parity_runner.analysis.forensics import ObservedOutput, describe_mismatch
from parity_runner.base.redaction import Redactor
from parity_runner.client.driver import Driver
from parity_runner.formats.records import AttemptClaim
from parity_runner.formats.shrink import Reduction, ShrunkDivergence, ShrunkRequest, WireRequest
from parity_runner.measure.shrink.candidate import Candidate, Slot
from parity_runner.measure.shrink.search import Confirmed
from parity_runner.measure.shrink.tester import ALONE, FILL
from parity_runner.model.waves import Wave
from parity_runner.plan import WorkloadPlan


def reduction_of(
    driver: Driver,
    workload: WorkloadPlan,
    claim: AttemptClaim,
    original: Candidate,
    chosen: Confirmed,
    redact: Redactor,
) -> Reduction:
    best, salt = chosen.candidate, secrets.token_hex(16)

    def posting(template: Wave, slot: Slot) -> WireRequest:
        call = driver.call_of(workload, template, slot.request, slot.payload or driver.payload_of(slot.request), salt)
        path, body, content_type = call.payload.encode(call, driver.engine)
        return WireRequest(
            path=redact(path),
            body=redact(body.decode()),
            content_type=content_type,
            streamed=call.streamed,
            output_tokens=call.output_tokens if call.fixed_length else None,
        )

    compared = [kind.name for kind in compared_kinds(workload.compare, timed=best.template.as_timed)]
    return Reduction(
        reason=best.reason,
        cell=best.template.cell,
        was=original.size,
        now=best.size,
        prompt_unit="word" if isinstance(best.slots[0].prompt, str) else "token",
        fills=[posting(FILL, slot) for slot in best.fills],
        members=[
            ShrunkRequest(
                request=slot.request.key,
                together=posting(best.template, slot),
                alone=posting(ALONE, slot) if slot.has_reference else None,
                release_at=slot.request.release_at,
            )
            for slot in best.slots
        ],
        width=best.width,
        compare=tuple(name for name in workload.compare if name in (*compared, *chosen.hit.check.differing)),
        salt=salt if driver.cache_mode == "Salt" else None,
        shares_salt=best.template.cache != "Isolated",
        resets_cache=driver.cache_mode == "Reset",
        divergence=_divergence(claim, chosen, redact),
        reproduced=sum(chosen.results),
        tries=len(chosen.results),
    )


def _divergence(claim: AttemptClaim, chosen: Confirmed, redact: Redactor) -> ShrunkDivergence:
    best, hit = chosen.candidate, chosen.hit
    found = describe_mismatch(
        ObservedOutput(claim, hit.reference, chosen.scored),
        ObservedOutput(claim, hit.output),
        hit.check,
        greedy=not best.slots[hit.slot].request.sampling.temperature,
        wave_outputs=(),
        reason=best.reason,
        workload="",
        cell=None,
        wave=None,
        slot=hit.slot,
        streamed=best.template.streamed,
    )
    logprob = found.first_logprob
    return ShrunkDivergence(
        member=hit.slot,
        differing=hit.check.differing,
        place=hit.check.place if found.token is None else f"token {found.token}",
        margin=found.margin,
        expected=hit.reference.text and redact(hit.reference.text),
        actual=hit.output.text and redact(hit.output.text),
        expected_tokens=hit.reference.tokens,
        actual_tokens=hit.output.tokens,
        logprobs=(logprob.reference, logprob.output) if logprob else None,
    )
