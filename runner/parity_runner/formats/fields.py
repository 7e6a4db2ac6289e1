"""Field types that the stored formats share."""

from typing import Annotated

from pydantic import AfterValidator, PlainSerializer, SerializationInfo

from parity_runner.base.unknown import Extensible, note_unknown
from parity_runner.evidence_kinds import EVIDENCE_KINDS
from parity_runner.model.verdict import Reason, UnknownReason

FORMAT_VERSION = 2
"""Of an experiment's bundle. It rises when an earlier release would misread the files."""
FLEET_FORMAT_VERSION = 1
"""Of roll-ups and baselines. It takes its numbers from the same sequence."""

StoredReason = Annotated[Reason, Extensible(UnknownReason)]


def _noted_if_unknown(name: str) -> str:
    if name not in EVIDENCE_KINDS:
        note_unknown(name)
    return name


StoredCompare = tuple[Annotated[str, AfterValidator(_noted_if_unknown)], ...]

WITHOUT_WORDING = "without wording"
"""As the context of a dump, it blanks every Wording."""


def _worded(text: str, info: SerializationInfo) -> str:
    return "" if info.context == WITHOUT_WORDING else text


Wording = Annotated[str, PlainSerializer(_worded)]
"""Text for people. Any release may reword it, so `verify` does not compare it."""
