"""The bytes of a binary reply."""

import base64
from collections.abc import Sequence
from typing import Any

from parity_runner.base.wording import counted
from parity_runner.evidence_kinds.kind import EvidenceKind
from parity_runner.model.garbage import MIN_DISTINCT_VALUES
from parity_runner.model.output import Output, first_difference

_HEADER = 128
"""More bytes than a WAV or NPY file has before its samples."""
_FRAME = 24
"""A multiple of the usual sizes of a sample, in one channel or two."""


class Bytes(EvidenceKind):
    name = "bytes"
    label = "bytes"
    is_selectable = False
    is_bitwise = True
    unit = "byte"

    def value(self, output: Output) -> Any:
        return output.data_sha256

    def first_difference(self, reference: Output, output: Output, *, differs: bool) -> int | None:
        if not differs:
            return None
        return first_difference(base64.b64decode(reference.data or ""), base64.b64decode(output.data or ""))

    def why_degenerate(self, references: Sequence[Output]) -> str | None:
        replies = {each.input_sha256: each.data for each in references if each.data}
        distinct = set(replies.values())
        if len(replies) > 1 and len(distinct) == 1:
            return f"all {len(replies)} requests got the same reply, so a fault could hide; check the route"
        for each in references:
            body = base64.b64decode(each.data or "")[_HEADER:]
            if len(body) >= _HEADER and body[_FRAME:] == body[:-_FRAME]:
                return f"the reply to {each.request} repeats one value, as silence and NaN do; check that request"
        data = b"".join(map(base64.b64decode, distinct))
        if len(set(data)) < MIN_DISTINCT_VALUES <= len(data):
            values = counted(len(set(data)), "distinct byte")
            return f"the references hold only {values} in {len(data):,}, as silence does; check the requests"
        return None
