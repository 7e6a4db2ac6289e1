"""A server's distributions along a sequence, whether it generated that sequence or was given it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self
from weakref import WeakValueDictionary

import numpy as np
from numpy.typing import NDArray

from parity_runner.formats.records import WaveRecord
from parity_runner.model.output import Output
from parity_runner.model.reference import StoredReading
from parity_runner.model.scores import NO_TOKEN, Scores, TokenCandidate, generated_rows, packed, text_key
from parity_runner.request_kinds.continuation import Continuation

Ids = NDArray[np.uint32]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]

DECODE = "decode"
_NO_VOCABULARY = 1 << 31
_MAX_MASS = 1.05
"""Log-probs in 16 bits can add up to a little over 1. Raw logits and constants add up to far more."""


@dataclass(frozen=True, eq=False)
class LogprobReading:
    source: str
    """The hash of its prompt."""
    path: str
    tokens: Ids
    """The whole sequence."""
    start: int
    scores: Scores
    barred: tuple[int, ...] = ()
    under_load: bool = False

    @classmethod
    def generated(cls, output: Output, *, under_load: bool = False) -> Self | None:
        rows = [] if output.scores else _rows(output)
        scores = output.scores or packed(rows, max(map(len, rows), default=1) - 1, every_text=False)
        if scores is None or output.error:
            return None
        tokens = np.frombuffer(scores.ids, "<u4")[:: scores.width].copy()
        return cls(output.input_sha256, DECODE, tokens, 0, scores, output.barred, under_load)

    @classmethod
    def scored(cls, given: Continuation, output: Output, *, under_load: bool = False) -> Self | None:
        if output.scores is None or output.error or not all(0 <= token < NO_TOKEN for token in given.tokens):
            return None
        tokens = np.array(given.tokens, np.uint32)
        reading = cls(given.source, given.path, tokens, given.start, output.scores, (), under_load)
        return reading if np.array_equal(reading.ids[:, 0], tokens[given.start : given.end]) else None

    @classmethod
    def stored(cls, each: StoredReading) -> Self:
        return cls(each.input_sha256, each.path, np.array(each.tokens, np.uint32), each.start, each.scores, each.barred)

    def to_store(self, texts: dict[int, str]) -> StoredReading:
        named = {token: texts[token] for token in set(self.ids[:, :2].ravel().tolist()) if token in texts}
        return StoredReading(
            input_sha256=self.source,
            path=self.path,
            tokens=self.tokens.tolist(),
            start=self.start,
            scores=self.scores.model_copy(update={"texts": dict(sorted(named.items()))}),
            barred=self.barred,
        )

    @property
    def ids(self) -> Ids:
        return np.frombuffer(self.scores.ids, "<u4").reshape(-1, self.scores.width)

    @property
    def logprobs(self) -> Floats:
        return np.frombuffer(self.scores.logprobs, "<f4").reshape(-1, self.scores.width).astype(np.float64)

    @property
    def end(self) -> int:
        return self.start + len(self.ids)

    @cached_property
    def usable(self) -> Flags:
        """The rows that hold a distribution: some candidate beside the token, and no more than all of the mass."""
        logprobs = self.logprobs
        mass = np.nansum(np.exp(np.minimum(logprobs, 1)), axis=1)
        found: Flags = np.isfinite(logprobs[:, 1:]).any(axis=1) & (mass <= _MAX_MASS)
        return found

    def reach(self, other: "LogprobReading") -> int:
        """How many positions have the same tokens before them in both. The first that differs is the last of those."""
        length = min(len(self.tokens), len(other.tokens))
        own = self.tokens[:length]
        differing = np.flatnonzero((own != other.tokens[:length]) | (own == NO_TOKEN))
        return int(differing[0]) + 1 if differing.size else length

    def keyed_by_text(self, texts: dict[int, str]) -> Self:
        """For comparing it with an engine that gives no IDs."""
        if self.scores.by_text:
            return self

        def keys(ids: Ids) -> Ids:
            return np.array([text_key(texts.get(each)) for each in ids.ravel().tolist()], "<u4").reshape(ids.shape)

        ids = keys(self.ids)
        repeated = np.tril(ids[:, :, None] == ids[:, None, :], -1).any(axis=2)
        logprobs = np.where((ids == NO_TOKEN) | repeated, np.nan, self.logprobs).astype("<f4")
        scores = Scores(width=self.scores.width, ids=ids.tobytes(), logprobs=logprobs.tobytes(), by_text=True)
        return replace(self, tokens=keys(self.tokens), scores=scores, barred=())


def _rows(output: Output) -> list[list[TokenCandidate]]:
    if output.tokens and not output.whole_tokens:
        return []
    rows = generated_rows(output.tokens, output.pieces, output.logprobs or (), output.candidates or ())
    return [*map(_with_ids, rows)] if output.tokens else rows


def _with_ids(row: list[TokenCandidate]) -> list[TokenCandidate]:
    """SGLang's OpenAI routes give a token's ID and only the texts of its candidates. These get IDs of no vocabulary."""
    own, *others = row
    return [
        own,
        *(
            (logprob, own[1] if logprob == own[0] else text_key(text) | _NO_VOCABULARY, text)
            if token is None
            else (logprob, token, text)
            for logprob, token, text in others
        ),
    ]


def looked_up(ids: Ids, in_ids: Ids, logprobs: Floats) -> Floats:
    """For each cell of `ids`, the log-prob that the same row of the other table gives its token, or NaN."""
    columns = (ids[:, :, None] == in_ids[:, None, :]).argmax(axis=2)
    rows = np.arange(len(ids))[:, None]
    return np.where((in_ids[rows, columns] == ids) & (ids != NO_TOKEN), logprobs[rows, columns], np.nan)


def choosable(ids: Ids, logprobs: Floats, barred: tuple[int, ...]) -> Floats:
    """Minus infinity for an empty cell, and for a token that the engine was told not to choose."""
    return np.where(np.isnan(logprobs) | np.isin(ids, barred), -np.inf, logprobs)


@dataclass
class DistanceEvidence:
    """What one attempt generated and scored in a distance workload."""

    readings: list[LogprobReading] = field(default_factory=list)
    requests: dict[str, str] = field(default_factory=dict)
    """By the hash of its prompt, a sequence's name."""
    texts: dict[int, str] = field(default_factory=dict)
    lacking: int = 0
    """The outputs that came without log-probs and candidates for their tokens."""
    why_unscored: str | None = None

    def compacted(self, record: WaveRecord) -> WaveRecord:
        """With its tables interned and their texts moved here, since its outputs may be kept."""
        outputs = []
        for output in record.outputs:
            self.texts |= output.scores.texts if output.scores else {}
            outputs.append(output.model_copy(update={"scores": _interned(output.scores)}) if output.scores else output)
        return record.model_copy(update={"outputs": outputs})

    def add(self, record: WaveRecord) -> None:
        under_load = record.wave.width > 1
        given = {each.key: each.input for each in record.requests}
        for output in () if record.streamed else record.outputs:
            if isinstance(sequence := given.get(output.request), Continuation):
                reading = LogprobReading.scored(sequence, output, under_load=under_load)
                if not (reading and reading.usable.any()):
                    self.why_unscored = self.why_unscored or output.error or "its reply had no log-probs of them"
                    continue
            elif output.error or output.token_count == 0:
                continue
            else:
                self.requests.setdefault(output.input_sha256, output.request)
                reading = LogprobReading.generated(output, under_load=under_load)
                if not reading or reading.usable.sum() + output.excused_logprobs < (output.token_count or 1):
                    self.lacking += 1
                    continue
            self.readings.append(reading)


_TABLES: WeakValueDictionary[tuple[int, bytes, bytes, bool], Scores] = WeakValueDictionary()


def _interned(scores: Scores) -> Scores:
    """Without its texts. A server repeats most of its lone readings exactly, and they take most of the memory."""
    key = (scores.width, scores.ids, scores.logprobs, scores.by_text)
    return _TABLES.setdefault(key, scores.model_copy(update={"texts": {}}))
