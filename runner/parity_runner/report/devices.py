"""The table of each block's cards: whether they were used, and their temperature, throttling and errors."""

import sys

from parity_runner.base.wording import counted, printable, shortened
from parity_runner.devices.health import Health, health_of
from parity_runner.devices.use import uses
from parity_runner.formats.summary import Summary
from parity_runner.report.tables import NOT_MEASURED, Table, Value

_NOTE = "°C: when ready, and after the last wave. errors: new in the block."
_USES = {"Used": "used", "Idle": "idle", "Foreign": "not its own", "Unknown": "unknown"}


def card_tables(summary: Summary, max_rows: int = sys.maxsize) -> list[Table]:
    """Empty where no card was read. Of too many rows, those that show trouble are kept."""
    rows = []
    for block in summary.blocks:
        if not (block.provenance and (readings := block.provenance.card_readings)):
            continue
        healths = {each.id: each for each in health_of(block.provenance.devices, readings)}
        label = f"{block.index}.{block.attempt}" if block.attempt else str(block.index)
        for card in uses(block.provenance.devices, readings):
            use = card.use if block.outcome == "Complete" or card.use == "Foreign" else "Unknown"
            rows.append(
                [
                    Value(label),
                    Value(block.arm),
                    Value(_short(card.id)),
                    Value(_USES[use], use in ("Idle", "Foreign")),
                    *_health(healths.get(card.id)),
                ]
            )
    troubled_first = sorted(range(len(rows)), key=lambda at: not any(value.alarming for value in rows[at]))
    kept = sorted(troubled_first[:max_rows])
    more = f" report.html has {counted(len(rows) - max_rows, 'more row')}." if len(rows) > max_rows else ""
    columns = ["block", "arm", "card", "use", "throttling", "errors", "°C"]
    return [Table("Cards", _NOTE + more, columns, [rows[at] for at in kept], 6)] if rows else []


def _short(id: str) -> str:
    """The start of a UUID, or a PCI address without its node."""
    return printable(id.partition("/")[2] if "/" in id and not id.startswith("MIG-") else shortened(id, 13))


def _health(health: Health | None) -> list[Value]:
    if health is None:
        return [Value(NOT_MEASURED)] * 3
    throttling = ", ".join(health.throttling or ())
    if throttling and health.throttled_seconds:
        throttling += f" {health.throttled_seconds:.1f} s"
    errors = [f"{count:,} {kind}" for kind, count in (health.new_errors or {}).items() if count]
    errors += filter(None, [health.fault])
    degrees = [NOT_MEASURED if each is None else f"{each:.0f}" for each in health.celsius]
    return [
        Value(printable(throttling), True) if throttling else _none_seen(health.throttling),
        Value(printable(", ".join(errors)), True) if errors else _none_seen(health.new_errors),
        Value(NOT_MEASURED if health.celsius == (None, None) else " to ".join(degrees)),
    ]


def _none_seen(reading: object) -> Value:
    return Value(NOT_MEASURED if reading is None else "none")
