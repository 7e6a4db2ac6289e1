"""The plans of the example studies."""

from collections import Counter

import pytest

from parity_runner.cli.plan import plan_and_warn
from parity_runner.loader.load import load
from testbed.images import CHECKOUT

STUDIES = CHECKOUT / "examples" / "studies"
NAMES = (
    "rngd-batch-dependence",
    "mixed-chunk-intruder",
    "prefill-split-point",
    "sampler-refactor",
    "structured-output-crash",
)


def spec_of(study):
    return load(str(STUDIES / f"{study}.yaml")).spec


def plan_of(study):
    file = str(STUDIES / f"{study}.yaml")
    return plan_and_warn(load(file), file, for_a_run=True)[1]


def workload_of(study, name):
    return next(workload for workload in plan_of(study).workloads if workload.name == name)


def sent(workload, role="checked"):
    """Requests per block, by concurrency."""
    return Counter(wave.width for wave in workload.waves if wave.role == role for _ in wave.requests)


@pytest.mark.parametrize("study", NAMES)
def test_a_study_plans_without_a_warning_and_needs_nothing_local(study, capsys):
    plan_of(study)
    spec = spec_of(study)

    assert capsys.readouterr().err == ""
    assert spec.accelerator
    assert all(server.image and not server.url for server in map(spec.server_for, spec.arm_names))
    assert not any(workload.source and workload.source.location.file for workload in spec.workloads)


def test_the_full_rngd_matrix_waits_for_an_effect():
    full = workload_of("rngd-batch-dependence", "full")

    assert (len(full.cells), full.only_if_effect) == (24, "screen")
    assert sent(full) == sent(full, "timed") == {1: 8, 4: 32, 16: 128}


def test_the_closed_loop_sends_32_prompts_at_each_concurrency():
    assert sent(workload_of("mixed-chunk-intruder", "closed-loop")) == {1: 32, 8: 32}


def test_batch_sizes_from_1_to_50_give_1275_responses():
    assert sent(workload_of("prefill-split-point", "batch-sizes")).total() == 1275


def test_the_split_is_tried_24_times_off_the_grid_and_12_times_on_it():
    cells = workload_of("prefill-split-point", "split").cells
    tries = Counter(cell.params["onGrid"] for cell in cells for wave in cell.waves if wave.role == "checked")

    assert tries == {False: 24, True: 12}


def test_each_model_is_compared_only_with_itself():
    assert spec_of("sampler-refactor").agreeing_pairs == [("small-old", "small-new"), ("large-old", "large-new")]


def test_the_crash_is_sought_with_30_pairs():
    assert sent(workload_of("structured-output-crash", "pairs")) == {2: 60}
