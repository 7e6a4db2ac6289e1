"""The Grafana dashboards, built with the Foundation SDK. `make generate` writes them into the chart."""

import json
import warnings
from typing import Any

from grafana_foundation_sdk.cog.encoder import JSONEncoder

with warnings.catch_warnings():
    # On import, the SDK recommends its second dashboard schema, which older Grafanas cannot load.
    warnings.filterwarnings("ignore", "Prefer using dashboardv2", DeprecationWarning)
    from generate.dashboards import experiment, fleet, health, trends


def dashboards() -> dict[str, Any]:
    """Each dashboard's JSON model, by its uid."""
    pages = (fleet.dashboard(), experiment.dashboard(), trends.dashboard(), health.dashboard())
    models = [json.loads(JSONEncoder(sort_keys=True).encode(page.build())) for page in pages]
    return {model["uid"]: model for model in models}
