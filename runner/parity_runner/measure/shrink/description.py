"""Writes a case down as the very requests that were sent, so that a script needs no engine's adapter."""

import secrets
from dataclasses import dataclass, fields, replace
from typing import Any

from parity_runner.analysis.compare import compared_kinds
from parity_runner.analysis.forensics import ObservedOutput, describe_mismatch
from parity_runner.base.redaction import Redactor
from parity_runner.client.driver import Driver
from parity_runner.formats.records import AttemptClaim
from parity_runner.formats.shrink import Reduction, ShrunkDivergence, ShrunkRequest, ShrunkStep, Size, WireRequest
from parity_runner.measure.shrink.bodies import texts_of
from parity_runner.measure.shrink.case import CaseStep, Slot
from parity_runner.measure.shrink.search import Confirmed
from parity_runner.measure.shrink.tester import ALONE, takes_references_last
from parity_runner.model.output import Output
from parity_runner.model.waves import Wave
from parity_runner.plan import WorkloadPlan
from parity_runner.request_kinds.api import ApiRequest
from parity_runner.request_kinds.chat import Chat
from parity_runner.workloads.relations import EqualsItsItems

_LEFT_OUT = dict.fromkeys(("candidates", "scores", "pieces", "prompt_ids", "event_times", "event_tokens", "data"))
_MAX_BODY = 20_000


@dataclass(frozen=True)
class Describer:
    driver: Driver
    claim: AttemptClaim
    redact: Redactor

    def reduction(self, workload: WorkloadPlan, was: Size, chosen: Confirmed, **more: Any) -> Reduction:
        driver, hit, salt = self.driver, chosen.hit, secrets.token_hex(16)
        best, symptom = hit.sent, hit.sent.symptom

        def posting(template: Wave, slot: Slot) -> WireRequest:
            call = driver.call_of(workload, template, slot.request, slot.payload, salt)
            path, body, content_type = call.payload.encode(call, driver.engine)
            return WireRequest(
                path=self.redact(path),
                body=self.redact(body.decode()),
                content_type=content_type,
                streamed=call.streamed,
                output_tokens=call.output_tokens if call.fixed_length else None,
                is_api=isinstance(slot.payload, ApiRequest | Chat),
            )

        def member(step: CaseStep, slot: Slot, *, is_watched: bool) -> ShrunkRequest:
            relation = slot.request.relation if is_watched else None
            if isinstance(relation, EqualsItsItems) and hit.check.problem:
                # A list that only rounds its items is another finding.
                relation = replace(relation, exact=False)
            return ShrunkRequest(
                request=slot.request.key,
                together=posting(step.template, slot),
                alone=posting(ALONE, slot.alone) if is_watched and symptom.compares else None,
                release_at=slot.request.release_at,
                timing=slot.request.timing,
                is_watched=is_watched,
                relation=self.redact.within({"name": relation.name} | _settings(relation)) if relation else None,
                sources=[posting(ALONE, each) for each in slot.sources] if relation else [],
            )

        last, earlier = best.last, [*best.steps[:-1]]
        fills = earlier.pop().slots if earlier and earlier[-1].template.cache == "Fill" else ()
        # Which tokens no rounding can turn is known for one request only.
        watched = [hit.slot] if symptom.kind == "damaged" else best.watched
        compared = [kind.name for kind in compared_kinds(workload.compare, timed=last.template.as_timed)]
        return Reduction(
            reason=symptom.reason,
            symptom=symptom.kind,
            cell=last.template.cell,
            was=was,
            now=best.size,
            prompt_unit="word" if any(isinstance(t, str) for t in texts_of(last.slots[hit.slot].payload)) else "token",
            earlier=[
                ShrunkStep(
                    members=[member(step, slot, is_watched=False) for slot in step.slots],
                    width=step.wave.width,
                    cache=step.template.cache,
                    times=step.times,
                )
                for step in earlier
            ],
            fills=[posting(Wave("setup", (), cache="Fill"), slot) for slot in fills],
            members=[member(last, slot, is_watched=at in watched) for at, slot in enumerate(last.slots)],
            width=last.wave.width,
            cache=last.template.cache,
            compare=tuple(name for name in workload.compare if name in (*compared, *hit.check.differing)),
            salt=salt if driver.cache_mode == "Salt" else None,
            shares_salt=last.template.cache != "Isolated",
            resets_cache=driver.cache_mode == "Reset",
            references_last=takes_references_last(driver, workload, best),
            model=driver.model and self.redact(driver.model),
            divergence=self._divergence(chosen),
            reproduced=sum(chosen.results),
            tries=len(chosen.results),
            **more,
        )

    def _divergence(self, chosen: Confirmed) -> ShrunkDivergence:
        hit, redact, symptom = chosen.hit, self.redact, chosen.hit.sent.symptom
        output = hit.output if symptom.kind != "crash" else None
        reference, last = hit.reference if symptom.compares else None, hit.sent.last
        request = last.slots[hit.slot].request
        found = (
            reference
            and output
            and describe_mismatch(
                ObservedOutput(self.claim, reference, chosen.scored),
                ObservedOutput(self.claim, output),
                hit.check,
                greedy=not request.sampling.temperature,
                wave_outputs=(),
                reason=symptom.reason,
                workload="",
                cell=None,
                wave=None,
                slot=hit.slot,
                streamed=last.template.streamed or request.streamed,
            )
        )
        logprob, problem = found and found.first_logprob, hit.check.problem or hit.check.detail
        is_judged = symptom.kind == "damaged" and reference and not request.sampling.temperature
        return ShrunkDivergence(
            member=hit.slot,
            differing=hit.check.differing,
            place="" if not found else hit.check.place if found.token is None else f"token {found.token}",
            margin=found and found.margin,
            expected=reference and reference.text and redact(reference.text),
            actual=output and output.text and redact(output.text),
            expected_tokens=reference and reference.tokens,
            actual_tokens=output and output.tokens,
            logprobs=(logprob.reference, logprob.output) if logprob else None,
            problem=problem and redact(problem),
            reference=reference and _brief(reference),
            output=output and _brief(output),
            nats=symptom.nats if symptom.kind == "damaged" else None,
            confident=symptom.confident_tokens(reference) if reference and is_judged else [],
        )


def _settings(relation: Any) -> dict[str, Any]:
    return {each.name: getattr(relation, each.name) for each in fields(relation) if each.name != "sources"}


def _brief(output: Output) -> Output:
    """An output holds no secret, or it would not have been kept."""
    return output.model_copy(update=_LEFT_OUT | {"body": output.body if len(output.body or "") < _MAX_BODY else None})
