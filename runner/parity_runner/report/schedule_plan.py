"""What `parity plan` shows of a schedule: when it fires, and on which nodes."""

from datetime import datetime
from itertools import islice
from typing import Any
from zoneinfo import ZoneInfo

from parity_runner.base.wording import listed
from parity_runner.spec.cron import times_after
from parity_runner.spec.schedule import ScheduleSpec

_TIMES_SHOWN = 3


def schedule_document(spec: ScheduleSpec, now: datetime) -> dict[str, Any]:
    times = islice(times_after(spec.schedule, spec.time_zone, now), _TIMES_SHOWN)
    return {
        "schedule": spec.schedule,
        "timeZone": spec.time_zone,
        "suspend": spec.suspend,
        "nextTimes": [each.astimezone(ZoneInfo(spec.time_zone)).isoformat() for each in times],
        "fleet": spec.fleet.plain() if spec.fleet else None,
    }


def schedule_lines(document: dict[str, Any]) -> list[str]:
    suspended = " (suspended)" if document["suspend"] else ""
    lines = [f"Fires at {document['schedule']} in {document['timeZone']}{suspended}; next:"]
    lines += (f"  {each}" for each in document["nextTimes"])
    if not (fleet := document["fleet"]):
        return [*lines, "Each run is this experiment, on any node with room:"]
    unit = {"Auto": "node, or under DRA device,", "Node": "node", "Device": "device"}[fleet["per"]]
    labels = listed(f"{key}={value}" for key, value in fleet["nodeSelector"].items())
    sample = f", {fleet['sample']} a run in rotation" if fleet["sample"] else ""
    where = f"with {labels}" if labels else "that has the accelerator"
    return [*lines, f"Each {unit} {where} gets this experiment, {fleet['maxParallel']} at a time{sample}:"]
