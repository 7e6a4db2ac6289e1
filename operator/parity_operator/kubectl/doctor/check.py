"""One line of the doctor's report."""

from typing import Literal

from parity_runner.base.document import Document

CheckState = Literal["ok", "warning", "problem", "unknown"]


class DoctorCheck(Document):
    subject: str
    state: CheckState
    message: str
    fix: str | None = None


def check(subject: str, state: CheckState, message: str, fix: str | None = None) -> DoctorCheck:
    return DoctorCheck(subject=subject, state=state, message=message, fix=fix)


def not_permitted(subject: str, what: str) -> DoctorCheck:
    """What could not be read is never reported as ok."""
    return check(subject, "unknown", f"you may not {what}", "have an administrator run this")
