"""When a cron line fires, in a time zone.

cronsim follows Debian's cron: a time of day that daylight saving skips fires right after the gap, and one that it
repeats fires once. A line that fires every hour keeps doing so through both changes.
"""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

_MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
_EXAMPLE = 'write minute, hour, day, month and weekday, like "30 2 * * *", or @daily'


def checked_line(line: str) -> str:
    if "TZ=" in line:
        raise ValueError("holds a time zone; put that into timeZone")
    if len(_fields(line).split()) != 5:
        raise ValueError(f"does not have five fields; {_EXAMPLE}")
    try:
        next(times_after(line, "UTC", datetime.now(UTC)))
    except CronSimError as error:
        raise ValueError(f"is no cron line ({str(error).lower()}); {_EXAMPLE}") from None
    except StopIteration:
        raise ValueError("never fires; check its day and month") from None
    return line


def checked_zone(zone: str) -> str:
    try:
        ZoneInfo(zone)
    except (LookupError, ValueError, OSError):
        raise ValueError("is no time zone; use a name from the tz database, like Asia/Seoul") from None
    return zone


def _fields(line: str) -> str:
    return _MACROS.get(line.strip().lower(), line.replace("?", "*"))


def times_after(line: str, zone: str, moment: datetime) -> Iterator[datetime]:
    """In UTC. Within a repeated hour, the local time that comes next may have passed already."""
    times = (each.astimezone(UTC) for each in CronSim(_fields(line), moment.astimezone(ZoneInfo(zone))))
    return (each for each in times if each > moment)


def latest_time(line: str, zone: str, after: datetime, now: datetime) -> datetime | None:
    """The last time that it fired since `after`. It looks back in growing steps, so a long outage costs nothing."""
    span = timedelta(minutes=2)
    while True:
        start = max(after, now - span)
        latest = max(takewhile(lambda each: each <= now, times_after(line, zone, start)), default=None)
        if latest or start == after:
            return latest
        span *= 4
