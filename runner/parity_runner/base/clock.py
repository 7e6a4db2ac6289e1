"""Wall-clock time as it is written in bundles and in status."""

from datetime import UTC, datetime


def timestamp(moment: datetime | None = None) -> str:
    return (moment or datetime.now(UTC)).isoformat(timespec="milliseconds").replace("+00:00", "Z")
