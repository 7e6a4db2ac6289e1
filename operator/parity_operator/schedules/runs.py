"""Builds a schedule's runs, for the operator and for `kubectl parity trigger` alike."""

import secrets
from datetime import datetime

from parity_operator.resources.kinds import RUN, SCHEDULE, SCHEDULE_LABEL, Object, owner_reference
from parity_runner.base.clock import timestamp


def run_of(schedule: Object, due: datetime | None) -> Object:
    """The run of a time has that time in its name, so it cannot be made twice. Without one it is a triggered run."""
    metadata, spec = schedule["metadata"], schedule["spec"]
    suffix = int(due.timestamp()) // 60 if due else f"manual-{secrets.token_hex(3)[:5]}"
    return {
        "apiVersion": RUN.api_version,
        "kind": RUN.name,
        "metadata": {
            "name": f"{metadata['name']}-{suffix}",
            "namespace": metadata["namespace"],
            "labels": {SCHEDULE_LABEL: metadata["name"]},
            "ownerReferences": [owner_reference(SCHEDULE, metadata)],
        },
        "spec": {"schedule": metadata["name"]}
        | ({"scheduledFor": timestamp(due)} if due else {})
        | {key: spec[key] for key in ("template", "fleet") if key in spec},
    }
