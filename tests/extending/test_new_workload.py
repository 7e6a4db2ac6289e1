"""A workload that is one module, and that chooses waves as it runs."""

import csv
import shutil

import pytest

from tests.support import bundles
from tests.support.cli import BAD_INPUT, FAIL, INCONCLUSIVE, PASS, parity
from tests.support.lab import Lab
from tests.support.specs import arm, experiment, fault

WIDENING = {"name": "w", "widening": {"upTo": 16}}


@pytest.fixture(scope="module")
def failed(extended, tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("widening")) as lab:
        document = experiment(arm("sound"), arm("broken", fault("flip-token:batch=8")), workloads=[WIDENING])
        yield lab.bundle, lab.run(document, env=extended)


def test_its_chosen_waves_are_judged_like_planned_ones(failed):
    _, result = failed

    # The broken arm stopped short of a cell that the other chose, and could not pass without it.
    result.assert_verdict("Fail", "BatchDependent", also=("MissingEvidence", "ConcurrencyNotReached"))
    assert [(each["arm"], each["cell"]) for each in result.findings("BatchDependent")] == [("broken", "w/c8")]
    checks = {(each["arm"], each["id"]): each["outputs"]["checks"] for each in result.json["cells"]}
    assert (checks["sound", "w/c16"], checks["broken", "w/c8"], checks["broken", "w/c16"]) == (64, 32, 0)


@pytest.mark.thorough
def test_it_passes_on_a_sound_server_and_not_without_a_chosen_wave(extended, lab):
    lab.run(experiment(workloads=[{"name": "w", "widening": {"upTo": 4}}]), env=extended).assert_verdict("Pass")
    max(lab.bundle.glob("blocks/000-*/*/records-*")).unlink()
    bundles.redo_hashes(lab.bundle)

    assert parity("verify", lab.bundle, "--json", env=extended).json["currentVerdict"] == "Inconclusive"


def test_a_chosen_wave_is_replayed(extended, failed):
    result = parity("replay", failed[0], "--yes", "--times=1", "--json", env=extended)

    assert result.status == FAIL, result
    assert [(wave["label"].split()[0], wave["reproduced"]) for wave in result.json["waves"]] == [("w/c8", 1)] * 2


def test_its_bundle_verifies_after_its_waves_have_changed(extended, failed, tmp_path):
    module = shutil.copytree(extended["PYTHONPATH"], tmp_path / "later") / "parity_runner/workloads/widening.py"
    module.write_text(module.read_text().replace("range(2)", "range(3)"))
    result = parity("verify", failed[0], "--json", env={"PYTHONPATH": str(tmp_path / "later")})

    assert (result.status, result.json["confirmed"]) == (PASS, True), result


def test_a_release_without_the_workload_analyses_its_bundle_alike_and_does_not_confirm_it(failed):
    result = parity("verify", failed[0], "--json")

    assert (result.status, result.json["intact"], result.json["currentVerdict"]) == (INCONCLUSIVE, True, "Fail")
    assert "spec.workloads.widening" in result.json["unknown"]
    rows = csv.DictReader(parity("report", failed[0], "--format=csv").stdout.splitlines())
    assert {row["cell"] for row in rows if row["mismatch"] == "1"} == {"w/c8"}
    assert "w/c8" in parity("report", failed[0], "--format=html").stdout
    parity("replay", failed[0], "--yes").assert_error(BAD_INPUT, "upgrade fleet-parity")


@pytest.mark.parametrize(("follows_up", "reason"), [(False, "MissingEvidence"), (True, "Incomplete")])
def test_a_chosen_request_that_cannot_be_checked_gives_no_pass(extended, lab, follows_up, reason):
    result = lab.run(experiment(workloads=[{"name": "w", "careless": {"followsUp": follows_up}}]), env=extended)

    assert (result.json["verdict"], result.json["reasons"]) == ("Inconclusive", [reason])
