"""Gives every output the check that its request names. The analysis, the reruns, replay and the CSV all use it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

from parity_runner.analysis.compare import compare_outputs, compare_replies, missing_evidence
from parity_runner.formats.records import WaveRecord
from parity_runner.model.output import CheckResult, Output, bits, invalid
from parity_runner.model.waves import Grader, Request, Rule, Validator
from parity_runner.workloads.api_rules import FollowsTheApi, broken_promise, withheld_end

UNCHECKED_ROLES = ("warmup", "setup")

_UNTIMED = [name for name in Output.model_fields if name not in ("sent", "ended", "event_times")]


@dataclass(frozen=True)
class CheckedOutput:
    record: WaveRecord
    slot: int
    request: Request
    result: CheckResult
    reference: Output | None = None
    """What it was compared with."""
    marks: dict[str, bool] | None = None
    """What its grader gave it."""
    reply_change: CheckResult | None = None
    """For a graded reply that is judged for rounding: how it compares with `reference`, the same item's lone reply."""

    @property
    def output(self) -> Output:
        return self.record.outputs[self.slot]

    @property
    def streamed(self) -> bool:
        return _is_streamed(self.record, self.request, self.output)


def _is_streamed(record: WaveRecord, request: Request, output: Output) -> bool:
    return (record.streamed or request.streamed) and not output.embeddings


@dataclass
class Checker:
    """For one workload in one attempt. It needs only the records, in the order in which they were sent."""

    references: dict[str, Output] = field(default_factory=dict)
    marks_alone: dict[str, dict[str, bool]] = field(default_factory=dict)
    missing: Counter[str] = field(default_factory=Counter)
    """By kind of evidence, how many outputs lacked it."""
    known: dict[str, Output] = field(default_factory=dict)
    """The references of other attempts, which are reused where they are equal, to save memory."""
    applies_rules: bool = True
    """If false, it only compares with references, which is cheap enough to do between waves."""
    replies_alone: dict[str, Output] = field(default_factory=dict)
    """Those of the graded items that are judged for rounding."""
    _streamed_parts: set[tuple[object, str]] = field(default_factory=set)
    _waiting: list[tuple[WaveRecord, int, Request]] = field(default_factory=list)

    def check(self, record: WaveRecord) -> list[CheckedOutput]:
        """Leaves out what failed, has no check, became a reference, or still waits for its reference."""
        if record.number is None or record.role in UNCHECKED_ROLES:
            return []
        found = (
            self._check(record, slot, request) for slot, request in record.sent() if not record.outputs[slot].error
        )
        return [each for each in found if each]

    def finish(self) -> Iterator[CheckedOutput]:
        """Compares the outputs whose first reference failed with their second."""
        waiting, self._waiting = self._waiting, []
        return (self._compared(*each) for each in waiting if each[2].key in self.references)

    def _check(self, record: WaveRecord, slot: int, request: Request) -> CheckedOutput | None:
        rule = request.check
        if rule == "reference":
            return self._by_reference(record, slot, request)
        if isinstance(rule, Validator if self.applies_rules else FollowsTheApi):
            return self._validated(record, slot, request, rule)
        if self.applies_rules and isinstance(rule, Grader):
            return self._graded(record, slot, request, rule)
        return None

    def _by_reference(self, record: WaveRecord, slot: int, request: Request) -> CheckedOutput | None:
        output, wave = record.outputs[slot], record.wave
        streamed = _is_streamed(record, request, output)
        self.missing.update(missing_evidence(output, record.compare, streamed=streamed, timed=wave.as_timed))
        if request.key in self.references:
            return self._compared(record, slot, request)
        if not wave.gives_references:
            self._waiting.append((record, slot, request))
            return None
        self.references[request.key] = self._shared(output)
        broken = self._of_a_reference(request, output)
        return CheckedOutput(record, slot, request, broken) if broken else None

    def _validated(self, record: WaveRecord, slot: int, request: Request, rule: Validator) -> CheckedOutput:
        output = record.outputs[slot]
        source = self.references.get(request.follow_up.source if request.follow_up else request.key)
        result = _invalid(rule, request, output) or rule.check(output, source)
        if not result.differing and (lost := self._withheld(record, request, output)):
            result = invalid(lost)
        if not result.compared:
            self.missing["scores to compare"] += 1
        return CheckedOutput(record, slot, request, result)

    def _graded(self, record: WaveRecord, slot: int, request: Request, rule: Grader) -> CheckedOutput:
        output, width = record.outputs[slot], record.wave.width
        marks, result = rule.marks(output), CheckResult((), ())
        if width == 1:
            self.marks_alone.setdefault(request.key, marks)
            if request.judged:
                self.replies_alone.setdefault(request.key, output)
        elif alone := self.marks_alone.get(request.key):
            result = CheckResult(("marks",), ("marks",) if marks != alone else ())
        reply = self.replies_alone.get(request.key) if width > 1 else None
        change = compare_replies(reply, output) if reply else None
        result = _invalid(rule, request, output) or result
        return CheckedOutput(record, slot, request, result, reference=reply, marks=marks, reply_change=change)

    def _compared(self, record: WaveRecord, slot: int, request: Request) -> CheckedOutput:
        reference, output, wave = self.references[request.key], record.outputs[slot], record.wave
        streamed = _is_streamed(record, request, output)
        result = compare_outputs(reference, output, record.compare, streamed=streamed, timed=wave.as_timed)
        if streamed and record.compares_whole_replies and not result.differing:
            result = self._lost_from_stream(request, reference, output, timed=wave.as_timed) or result
        # A reply that equals its reference can break only the rules on what is not compared.
        may_break = result.differing or output.extra or (output.cached_tokens or 0) > (output.prompt_tokens or 0)
        if may_break and (problem := broken_promise(request, output)) and not broken_promise(request, reference):
            if not result.differing:
                return CheckedOutput(record, slot, request, invalid(problem))
            result = replace(result, differing=(*result.differing, "validity"), problem=problem)
        elif result.differing and (lost := self._withheld(record, request, output)):
            result = replace(result, differing=(*result.differing, "validity"), problem=lost)
        return CheckedOutput(record, slot, request, result, reference)

    def _lost_from_stream(self, request: Request, whole: Output, stream: Output, *, timed: bool) -> CheckResult | None:
        """Some servers never stream usage or log-probs. Once one has, a stream that lacks them is a mismatch."""
        features = request.input.features
        parts = {"usage": (whole.prompt_tokens, stream.prompt_tokens)}
        if not timed and stream.text and "tools" not in features:
            parts["log-probs"] = (len(whole.logprobs or ()), len(stream.logprobs or ()))
        for part, (had, has) in parts.items():
            if has:
                self._streamed_parts.add((features[:1], part))
            elif had and (features[:1], part) in self._streamed_parts:
                return CheckResult(("reply",), ("reply",), detail=f"it lacks the {part} that other streams have")
        return None

    def _withheld(self, record: WaveRecord, request: Request, output: Output) -> str | None:
        is_streamed = _is_streamed(record, request, output)
        return withheld_end(request, self.references.get(request.key), output) if is_streamed else None

    def _of_a_reference(self, request: Request, output: Output) -> CheckResult | None:
        """What it breaks by itself. Its other outputs must equal it, so they need no such check."""
        if problem := broken_promise(request, output):
            return invalid(problem)
        if (relation := request.relation) and all(key in self.references for key in relation.sources):
            result = relation.check(request, output, [self.references[key] for key in relation.sources])
            self.missing.update(() if result.compared else ["known relation"])
            return result if result.differing else None
        return None

    def _shared(self, output: Output) -> Output:
        """An equal reference of another attempt, if there is one. Their times may differ, since none is read."""
        known = self.known.setdefault(output.request, output)
        equal = all(getattr(known, name) == getattr(output, name) for name in _UNTIMED)
        return known if equal and bits(known.logprobs) == bits(output.logprobs) else output


def _invalid(rule: Rule, request: Request, output: Output) -> CheckResult | None:
    problem = rule.why_invalid(request, output)
    return invalid(problem) if problem else None
