from pathlib import Path

import pytest
from prometheus_client import REGISTRY, CollectorRegistry

import parity_operator.kube.health  # noqa: F401  (importing it registers its metrics)
import testbed.promtool
from tests.monitoring.nights import after_a_night
from tests.support.metrics import Scraper


@pytest.fixture(scope="session")
def promtool() -> Path:
    if reason := testbed.promtool.unavailable():
        pytest.skip(reason)
    return testbed.promtool.program()


@pytest.fixture(scope="session")
def registry() -> CollectorRegistry:
    """All that a leader serves."""
    registry = CollectorRegistry()
    registry.register(REGISTRY)
    registry.register(Scraper(after_a_night()))
    return registry
