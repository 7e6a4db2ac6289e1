"""Fixtures for every tier, and the marks by which the make targets choose tests."""

import gc
from collections.abc import Iterator
from pathlib import Path

import pytest

gc.set_threshold(20_000, 2, 2)  # as in the product
pytest.register_assert_rewrite("tests.support", "tests.verdicts.table", "tests.real.trials", "tests.real.shapes")

from tests.support.lab import Lab  # noqa: E402  (its assertions are rewritten only if imported now)

_NOT_QUICK_MARKS = {"cluster", "llama", "real"}
# These need root, or a program that would have to be installed.
_NOT_QUICK_FIXTURES = {"chromium", "disk", "kubectl", "promtool", "store"}
# Beginnings of test ids, below tests/.
_NOT_QUICK = (
    # More that install programs.
    "compatibility/test_release.py",
    "datasets/test_sources.py::test_every_source",
    "integrations/",
    "limits/test_input_limits.py::test_a_dataset_at_a_url",
    "monitoring/test_alerts.py",
    "monitoring/test_chart.py",
    "monitoring/test_conventions.py",
    "monitoring/test_dashboard_queries.py",
    "plugin/test_doctors_rights.py",
    "runner/test_signing.py",
    "test_manual.py::test_generated_files",
    # The slowest.
    "check/test_comparing.py",
    "compatibility/test_snapshots.py::test_every_json_output",
    "distance/",
    "extending/test_new_workload.py",
    "fleet/test_compare.py",
    "limits/test_input_limits.py::test_too_much",
    "limits/test_server_limits.py::test_endless",
    "operator/test_any_order.py",
    "operator/test_schedules.py::test_restarts",
    "repro/",
    "search/",
    "traffic/test_fuzz.py",
    "runner/test_installation.py",
    "runner/test_interruptions.py",
    "runner/test_method.py::test_the_full_matrix",
    "runner/test_starting_over.py",
    "runner/test_timing_statistics.py",
    "workloads/test_arms.py",
)
_UNHURRIED = (
    "compatibility/test_resources.py",
    "distance/test_estimates.py",
    "inputs/test_spec_forms.py",
    "monitoring/test_alerts.py",
    "operator/test_any_order.py",
    "operator/test_policies.py",
    "operator/test_rollback.py",
    "operator/test_scale.py",
    "operator/test_schedules.py",
    "runner/test_timing_statistics.py",
    "search/test_strategies.py",
    "verdicts/",
)
_USUAL_SEEDS = 6
# The first test of an engine also installs and starts it.
_REAL_ENGINE_SECONDS = 1200


def pytest_addoption(parser: pytest.Parser) -> None:
    parser.addoption("--thorough", action="store_true", help="also run the slow variants that `make test` leaves out")


def _is_thorough(item: pytest.Function) -> bool:
    if mark := item.get_closest_marker("thorough"):
        case = item.name.removeprefix(item.originalname)
        return not any(words in case for words in mark.kwargs.get("but", ()))
    is_simulation = item.nodeid.startswith("tests/operator/") and hasattr(item, "callspec")
    return is_simulation and item.callspec.params.get("seed", 0) >= _USUAL_SEEDS


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(config: pytest.Config, items: list[pytest.Function]) -> None:
    for item in items:
        if _is_thorough(item) and not config.getoption("thorough"):
            item.add_marker(pytest.mark.skip("runs in `make test-all`, or with --thorough"))
        if item.nodeid.startswith("tests/real/"):
            item.add_marker(pytest.mark.real)
            item.add_marker(pytest.mark.timeout(_REAL_ENGINE_SECONDS))
        if not (
            _NOT_QUICK_MARKS & {mark.name for mark in item.iter_markers()}
            or _NOT_QUICK_FIXTURES & set(item.fixturenames)
            or item.nodeid.removeprefix("tests/").startswith(_NOT_QUICK)
            or "[busybox" in item.name
        ):
            item.add_marker(pytest.mark.quick)
        if item.nodeid.removeprefix("tests/").startswith(_UNHURRIED):
            item.add_marker(pytest.mark.unhurried)


def pytest_collection_finish() -> None:
    gc.freeze()  # or each search for garbage would go through every module and test again


@pytest.fixture
def lab(tmp_path: Path) -> Iterator[Lab]:
    with Lab(tmp_path) as lab:
        yield lab
