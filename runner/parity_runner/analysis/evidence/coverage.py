"""Which parts of the API a workload's requests were checked with, and what its cancels and returns showed."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from parity_runner.base.wording import shortened
from parity_runner.formats.records import WaveRecord
from parity_runner.formats.summary import Covered
from parity_runner.model.output import Output
from parity_runner.model.waves import Request

_ASK_FOR_LOGPROBS = frozenset(("logprobs", "top_logprobs"))


@dataclass
class CoverageEvidence:
    checked: Counter[str] = field(default_factory=Counter)
    tried: dict[str, str | None] = field(default_factory=dict)
    """By feature, the first refusal of a request that had it."""
    refused: dict[str, str] = field(default_factory=dict)
    """By request, what the server said when it came alone."""
    refused_trials: dict[str, str] = field(default_factory=dict)
    """The same, for those that only asked whether the server accepts something."""
    shed: int = 0
    """How many requests the server turned away for want of room."""
    checked_by_rules: int = 0
    """How many replies were checked only by the API's rules, and not compared with a reference."""
    cancelled: int = 0
    """How many streams were hung up on between their first token and their last."""
    evicted: int = 0
    """How often a lone request found less of its prompt in the cache than it had before."""
    models: set[str] = field(default_factory=set)
    _hits: dict[str, int] = field(default_factory=dict)
    _replies: dict[tuple[str, int], dict[str | None, int]] = field(default_factory=dict)

    def add(self, record: WaveRecord) -> None:
        is_lone = record.wave.is_lone
        for slot, request in record.sent():
            output = record.outputs[slot]
            features = [*dict.fromkeys(_features(request, output, streamed=record.streamed or request.streamed))]
            if output.request in record.refused and output.is_refusal:
                self._add_refusal(record, request, output, features)
            elif output.cancelled:
                self.cancelled += request.timing.hangs_up and bool(output.event_times) and not output.finish_reason
            elif request.check and not output.error and record.role != "before":
                self._add_checked(request, output, features)
            elif record.role == "setup" and not output.error:
                self.tried = dict.fromkeys(features) | self.tried
            if is_lone and not output.error:
                self._add_lone(record, request, output)

    def _add_refusal(self, record: WaveRecord, request: Request, output: Output, features: Sequence[str]) -> None:
        if output.was_shed or not record.wave.is_lone:
            self.shed += 1
        elif record.role != "warmup":
            refused = self.refused if request.check else self.refused_trials
            refused.setdefault(request.key, output.error or "")
            self.tried |= {each: self.tried.get(each) or output.error for each in features}

    def _add_checked(self, request: Request, output: Output, features: Sequence[str]) -> None:
        """Log-probs that were asked for and not given count only as tried."""
        unheeded = _ASK_FOR_LOGPROBS.intersection(() if output.logprobs else features)
        self.checked.update(each for each in features if each not in unheeded)
        if unheeded:
            self.tried = dict.fromkeys(unheeded) | self.tried
        self.checked_by_rules += request.check != "reference"
        if request.model:
            self.models.add(request.model)

    def _add_lone(self, record: WaveRecord, request: Request, output: Output) -> None:
        hit = record.cache_hits if output.cached_tokens is None else output.cached_tokens
        if record.cell and record.cache == "Kept" and hit is not None:
            self.evicted += hit < self._hits.get(request.key, 0)
            self._hits[request.key] = hit
        if record.wave.gives_references and not request.sampling.temperature:
            replies = self._replies.setdefault((output.input_sha256, request.output_tokens), {})
            replies.setdefault(request.model, hash(output.text))

    @property
    def unlike_models(self) -> set[str]:
        """Those that were seen to answer a prompt unlike every other model that got it."""
        return {
            model
            for replies in self._replies.values()
            for model, reply in replies.items()
            if model and len(replies) > 1 and [*replies.values()].count(reply) == 1
        }


def _features(request: Request, output: Output, *, streamed: bool) -> Iterator[str]:
    yield from request.input.features
    if streamed and not output.embeddings:
        yield "streams"
    if request.sampling.temperature:
        yield "seed"
    if output.logprobs or (request.wants_logprobs and not request.check):
        yield "logprobs"
    if output.tool_calls:
        yield "tool calls"
    if output.reasoning:
        yield "reasoning"


def coverage_of(every: Sequence[CoverageEvidence], ignored: Collection[str]) -> list[Covered]:
    """What was checked comes first. `ignored` are the fields that the engine is known to accept and ignore."""
    checked = sum((each.checked for each in every), Counter[str]())
    tried = {feature: refusal for each in every for feature, refusal in each.tried.items()}
    tried |= {feature: None for feature in ignored if checked.pop(feature, 0)}
    return [
        *(Covered(feature=feature, checks=count) for feature, count in checked.items()),
        *(
            Covered(feature=feature, checks=0, detail=shortened(refusal, 200) if refusal else None)
            for feature, refusal in tried.items()
            if feature not in checked
        ),
    ]
