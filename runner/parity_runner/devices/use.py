"""Decides from a block's readings whether its server used the cards that it had, and no others.

Only what the counters show counts against a server. Whatever could have another explanation is Unknown.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from parity_runner.base.wording import counted
from parity_runner.devices.counters import Card, CardReadings
from parity_runner.devices.device import Device

Use = Literal["Used", "Idle", "Foreign", "Unknown"]
"""Foreign is work of the server on a card that is not one of its devices."""

MIN_MODEL_MIB = 64
"""Less than any runtime takes to start on a card."""
_MAX_RESTING_MIB = 1024
"""What a driver and a desktop may hold on a card that serves no model."""


@dataclass(frozen=True)
class CardUse:
    id: str
    use: Use
    because: str
    kind: str | None = None
    """None if the card was never read."""


def uses(devices: Sequence[Device], readings: CardReadings) -> list[CardUse]:
    """One for each of the server's devices, and one for each other card that it used or may have used."""
    own = () if readings.on_cpu else devices
    found = [_own_use(device, readings) for device in own]
    return found + list(_other_uses({name for each in own for name in (each.id, each.parent)}, readings))


def moments(readings: CardReadings, id: str) -> tuple[Card | None, Card | None, Card | None]:
    """The card before the start, when the server was ready, and after the last wave."""
    before, ready, end = (each.card(id) if each else None for each in (readings.before, readings.ready, readings.end))
    return before, ready, end


def _own_use(device: Device, readings: CardReadings) -> CardUse:
    before, ready, end = moments(readings, device.parent or device.id)
    kind = next((each.kind for each in (before, ready, end) if each), None)
    # Some cores of an RNGD card are told apart by the files that the server has open.
    if device.sharing and not (end and end.by_server and end.occupied_cores):
        if end and end.by_server and not device.parent:
            return CardUse(device.id, "Used", "a process of the server held memory on it", kind)
        because = f"it is shared ({device.sharing}), so its counters do not show one tenant's work"
        return CardUse(device.id, "Unknown", because, kind)
    if end and end.occupied_cores is not None:
        return CardUse(device.id, *_by_cores(before, ready, end), kind)
    if end and end.memory_mib is not None:
        return CardUse(device.id, *_by_memory(before, ready, end, end.memory_mib), kind)
    problem = (readings.end.problem or "none was found where the server runs") if readings.end else "the block ended"
    return CardUse(device.id, "Unknown", f"its counters could not be read after the last wave ({problem})", kind)


def _by_cores(before: Card | None, ready: Card | None, end: Card) -> tuple[Use, str]:
    if not end.occupied_cores:
        if end.by_server or (ready and _woke(before, ready)):
            return "Unknown", "the server had taken it, but its cores were free after the last wave"
        return "Idle", "none of its cores was occupied"
    if not ready or ready.task_cycles is None or end.task_cycles is None:
        return "Unknown", "its cores were occupied, but their task cycles could not be read"
    # The count begins again when a core is opened anew, so any change is work.
    if ready.task_cycles == end.task_cycles:
        return "Idle", "its cores were occupied and ran no task"
    if end.by_server or _woke(before, end):
        return "Used", f"{counted(end.occupied_cores, 'core')} ran tasks"
    return "Unknown", "its cores ran tasks, but may have been another process's before the server started"


def _by_memory(before: Card | None, ready: Card | None, end: Card, held: float) -> tuple[Use, str]:
    if before and before.memory_mib is not None and _woke(before, end):
        if end.by_server is False:
            return "Unknown", "its memory in use rose, but no process of the server was seen on it"
        return "Used", f"its memory in use rose by {held - before.memory_mib:,.0f} MiB"
    if end.by_server:
        return "Used", "a process of the server held memory on it"
    if ready and (ready.by_server or _woke(before, ready)):
        return "Unknown", "its memory was in use when the server was ready, and free after the last wave"
    if not before or before.memory_mib is None:
        if held < MIN_MODEL_MIB and not end.busy_percent:
            return "Idle", f"{held:,.0f} MiB of its memory were in use after the last wave"
        return "Unknown", "its counters could not be read before the server started"
    steady = abs(held - before.memory_mib) < MIN_MODEL_MIB
    if steady and end.by_server is False:
        return "Idle", f"its memory in use stayed at {held:,.0f} MiB, and no process of the server was on it"
    if (held < MIN_MODEL_MIB or (steady and held <= _MAX_RESTING_MIB)) and not end.busy_percent:
        return "Idle", f"its memory in use {'stayed at' if steady else 'fell to'} {held:,.0f} MiB"
    return "Unknown", "it was in use before the server started, and nothing shows whose work that is"


def _woke(before: Card | None, later: Card) -> bool:
    if before and before.occupied_cores is not None and later.occupied_cores is not None:
        return later.occupied_cores > before.occupied_cores
    if before and before.memory_mib is not None and later.memory_mib is not None:
        return later.memory_mib - before.memory_mib >= MIN_MODEL_MIB
    return False


def _other_uses(own: set[str | None], readings: CardReadings) -> Iterator[CardUse]:
    later = (card for reading in (readings.ready, readings.end) if reading for card in reading.cards)
    for id, kind in {card.id: card.kind for card in later if card.id not in own}.items():
        before, *since = moments(readings, id)
        if any(card and card.by_server for card in since):
            yield CardUse(id, "Foreign", "a process of the server held it", kind)
        elif all(card and card.by_server is None and _woke(before, card) for card in since):
            because = "it came into use as the server started, and nothing shows whose work that is"
            yield CardUse(id, "Unknown", because, kind)
