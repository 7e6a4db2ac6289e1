"""What the cards' counters showed around one start of a server. None means not read, and is never 0."""

from typing import Annotated

from pydantic import Field

from parity_runner.base.document import Document

_Figure = Annotated[float, Field(allow_inf_nan=False, ge=-1e20, le=1e20)]


class Card(Document):
    """One card at one moment. A MIG slice or a partition has only the counters of its whole card."""

    id: str
    """As in the block's devices."""
    kind: str
    """Its accelerator.type."""
    by_server: bool | None = None
    """Whether a process of this server holds cores or memory on it."""
    memory_mib: _Figure | None = None
    """The memory in use."""
    busy_percent: _Figure | None = None
    """Its utilization."""
    occupied_cores: int | None = None
    """How many of its cores a process holds."""
    task_cycles: int | None = None
    """The sum over the occupied cores."""
    celsius: _Figure | None = None
    """Its temperature."""
    throttling: list[str] | None = None
    """The reasons for which it is slowed down now."""
    throttled_seconds: dict[str, _Figure] | None = None
    """Since the driver was loaded, by reason."""
    errors: dict[str, int] | None = None
    """Counts since the driver was loaded, by kind."""
    fault: str | None = None
    """A state that its driver does not call healthy."""


class Reading(Document):
    """Every card that the server can reach, whether or not it is meant to use it."""

    cards: list[Card] = Field(default_factory=list)
    """One for each card."""
    problem: str | None = None
    """Why some or all counters could not be read."""

    def card(self, id: str) -> Card | None:
        return next((each for each in self.cards if each.id == id), None)


class CardReadings(Document):
    on_cpu: bool = False
    """The server is meant to use none of the cards."""
    before: Reading
    """Before the server's process started."""
    ready: Reading | None = None
    """Once the server was ready."""
    end: Reading | None = None
    """After the last wave, while the server still ran."""


def first_reading(before: Reading, *, on_cpu: bool) -> CardReadings | None:
    """None for a server on a CPU with no card in reach, which needs no further reading."""
    return None if on_cpu and not before.cards else CardReadings(on_cpu=on_cpu, before=before)
