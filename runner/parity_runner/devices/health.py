"""How warm a block's cards were, and whether they were slowed down or counted errors while it measured."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from parity_runner.devices.counters import CardReadings
from parity_runner.devices.device import Device
from parity_runner.devices.use import moments

N = TypeVar("N", int, float)

_MIN_THROTTLED_SECONDS = 0.05


@dataclass(frozen=True)
class Health:
    """None means not read."""

    id: str
    celsius: tuple[float | None, float | None]
    """When the server was ready, and after the last wave."""
    throttling: list[str] | None
    """The reasons that held at either of those moments or, where the driver counts their time, between them."""
    throttled_seconds: float | None
    new_errors: dict[str, int] | None
    """Since before the start, because loading the model can spoil it too."""
    fault: str | None


def health_of(devices: Sequence[Device], readings: CardReadings) -> list[Health]:
    return [] if readings.on_cpu else [_health(device, readings) for device in devices]


def _health(device: Device, readings: CardReadings) -> Health:
    before, ready, end = moments(readings, device.parent or device.id)
    read = [each for each in (ready, end) if each]
    slowed = _rise(ready.throttled_seconds, end.throttled_seconds) if ready and end else None
    reasons = [each.throttling for each in read if each.throttling is not None]
    if slowed is not None:
        reasons.append([reason for reason, seconds in slowed.items() if seconds >= _MIN_THROTTLED_SECONDS])
    counts = [each.errors for each in (before, *read) if each and each.errors]
    return Health(
        id=device.id,
        celsius=(ready.celsius if ready else None, end.celsius if end else None),
        throttling=list(dict.fromkeys(reason for each in reasons for reason in each)) if reasons else None,
        throttled_seconds=max(slowed.values()) if slowed else None,
        new_errors=_rise(counts[0], counts[-1]) if len(counts) > 1 else None,
        fault=next((each.fault for each in read if each.fault), None),
    )


def _rise(earlier: Mapping[str, N] | None, later: Mapping[str, N] | None) -> dict[str, N] | None:
    """A counter that fell was reset, and has counted from 0 since."""
    if not (earlier and later):
        return None
    shared = {kind: (earlier[kind], now) for kind, now in later.items() if kind in earlier}
    return {kind: now - then if now >= then else now for kind, (then, now) in shared.items()} or None
