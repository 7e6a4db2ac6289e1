"""One line of the doctor's report."""

from typing import Literal

from parity_runner.base.document import Document

State = Literal["ok", "warning", "problem", "unknown"]


class Check(Document):
    subject: str
    state: State
    message: str
    fix: str | None = None


def check(subject: str, state: State, message: str, fix: str | None = None) -> Check:
    return Check(subject=subject, state=state, message=message, fix=fix)


def hidden(subject: str, what: str) -> Check:
    """What could not be looked at is never called ok."""
    return check(subject, "unknown", f"you may not {what}", "have an administrator run this")
