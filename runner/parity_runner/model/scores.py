"""A server's distribution over the next token at each position of a sequence, packed to keep a million of them."""

import math
import struct
import sys
import zlib
from collections.abc import Sequence
from typing import Literal, Self

from pydantic import ConfigDict, Field, model_validator

from parity_runner.base.document import Document

TokenCandidate = tuple[float | None, int | None, str | None]
"""One of the likeliest tokens at a position: its log-prob, its ID and its text, as far as the engine gave them."""

ScoringPath = Literal["prefill", "forced decode"]
"""How an engine scores tokens that it is given: as part of a prompt, or by decoding them one by one."""

NO_TOKEN = 0xFFFFFFFF
_LARGEST = 1e30


class Scores(Document):
    """Two tables of `width` columns, with a row for each position. The first column is the sequence's own token, and
    the others are the likeliest tokens beside it. A cell with no log-prob holds NaN."""

    model_config = ConfigDict(ser_json_bytes="base64", val_json_bytes="base64")

    width: int = Field(ge=1)
    """How many columns each table has."""
    ids: bytes
    """Little-endian uint32, stored in URL-safe Base64."""
    logprobs: bytes
    """Little-endian float32, stored in the same way."""
    texts: dict[int, str] = Field(default_factory=dict)
    """By ID, as far as the engine gave them."""
    by_text: bool = False
    """The engine gave no IDs, so each is the CRC-32 of its token's text."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.ids) != len(self.logprobs) or len(self.ids) % (4 * self.width):
            raise ValueError("its tables are not of one shape")
        return self


def candidate(logprob: object, token_id: object, text: object) -> TokenCandidate:
    """A part of the wrong type is left out. That is no error, and can only make evidence missing."""
    return (
        float(logprob) if isinstance(logprob, int | float) and abs(logprob) <= sys.float_info.max else None,
        token_id if isinstance(token_id, int) else None,
        text if isinstance(text, str) else None,
    )


def text_key(text: str | None) -> int:
    """Parts of characters and special tokens all have the same few texts, so those name no token."""
    return zlib.crc32(text.encode()) if text and "\ufffd" not in text else NO_TOKEN


def packed(rows: Sequence[Sequence[TokenCandidate]], candidates: int, *, every_text: bool) -> Scores | None:
    """Each row begins with its own token. Without `every_text`, only the texts that a report can show are kept."""
    if not rows:
        return None
    by_text, width = rows[0][0][1] is None, candidates + 1
    ids: list[int] = []
    logprobs: list[float] = []
    texts: dict[int, str] = {}
    for row in rows:
        cells: dict[int, float] = {}
        for logprob, token, text in (row[0], *sorted(row[1:], key=_least_likely_last)):
            key = text_key(text) if by_text else token if token is not None and 0 <= token < NO_TOKEN else NO_TOKEN
            value = math.nan if logprob is None or key == NO_TOKEN else max(-_LARGEST, min(logprob, _LARGEST))
            if not cells or (key != NO_TOKEN and (len(cells) < width or key in cells)):
                cells[key] = value if math.isnan(cells.get(key, math.nan)) else cells[key]
                if text is not None and key != NO_TOKEN and (every_text or len(cells) <= 2 or token == row[0][1]):
                    texts.setdefault(key, text)
        ids += [*cells, *[NO_TOKEN] * (width - len(cells))]
        logprobs += [*cells.values(), *[math.nan] * (width - len(cells))]
    return Scores(
        width=width,
        ids=struct.pack(f"<{len(ids)}I", *ids),
        logprobs=struct.pack(f"<{len(ids)}f", *logprobs),
        texts=texts,
        by_text=by_text,
    )


def _least_likely_last(candidate: TokenCandidate) -> float:
    return math.inf if candidate[0] is None else -candidate[0]


def generated_rows(
    tokens: Sequence[int] | None,
    pieces: Sequence[str] | None,
    logprobs: Sequence[float | None],
    candidates: Sequence[Sequence[TokenCandidate]],
) -> list[list[TokenCandidate]]:
    """The rows of an output's own log-probs. There are none if those cannot be matched with its tokens."""
    own: list[tuple[int | None, str | None]] = (
        [(token, None) for token in tokens] if tokens else [(None, piece) for piece in pieces or ()]
    )
    if len(own) != len(logprobs):
        return []
    tops = candidates if len(candidates) == len(own) else [()] * len(own)
    return [[(logprob, *token), *top] for logprob, token, top in zip(logprobs, own, tops, strict=True)]
