"""The size of a drift, and schedules whose template has a tolerance."""

import json
import shutil

import pytest

from parity_runner.base.errors import CouldNotRun
from parity_runner.bundle.manifest import write_manifest
from parity_runner.bundle.store import Store
from parity_runner.fleet.archive import accept
from parity_runner.formats.drift import farthest
from parity_runner.formats.fields import FLEET_FORMAT_VERSION
from tests.fleet.nights import result
from tests.support.cli import parity
from tests.support.lab import Lab
from tests.support.specs import arm, experiment, fault, quirk

DISTANCE = {"name": "d", "distance": {"inputTokens": [16], "outputTokens": 16, "sequences": 8}}


@pytest.fixture(scope="module")
def originals(originals, tmp_path_factory):
    def softmax(*plants, **fields):
        return experiment(arm("a", "--softmax", *plants), workloads=[DISTANCE], **fields)

    documents = {
        "base": softmax(),
        "near": softmax(fault("skew:size=100")),
        "far": softmax(fault("skew:size=600")),
        "tolerant": softmax(quirk("rounds:size=100"), gates={"allowRounding": True}),
        "restless": softmax(fault("skew:size=100,start=2"), gates={"maxDistance": {"kl": 5}}),
    }
    bundles = dict(originals)
    for name, document in documents.items():
        with Lab(tmp_path_factory.mktemp(name)) as lab:
            lab.run(document)
            bundles[name] = lab.bundle
    return bundles


def test_an_equal_night_lies_at_0_even_once_the_baselines_bundle_has_expired(night, placed):
    first = placed("base", "a")
    assert night("r1", first).drift == []
    shutil.rmtree(first)

    second = night("r2", placed("base", "a"), placed("base", "b"))

    (found,) = farthest(second.drift)
    assert (second.verdict, second.caveats) == ("Pass", [])
    assert (found.basis, found.targets, found.tokens, found.sequences) == ("logprobs", 2, 128, 8)
    assert [each.high for each in found.by_metric.values()] == [0, 0, 0]


def test_a_larger_change_lies_farther_and_still_fails(night, placed):
    night("r1", placed("base", "a"))

    near, far = (night(name, placed(name, "a")) for name in ("near", "far"))

    (small,), (large,) = (farthest(each.drift) for each in (near, far))
    assert result(near) == result(far) == ("Fail", "OutputDrifted")
    assert 0 < small.kl.low < small.kl.high < large.kl.low
    assert large.tokens < 128
    assert "drifted from r1 in " in far.statement and f"of the time (KL {large.kl.estimate:.3g})" in far.statement
    assert (
        f"a (card-a) r1 a d logprobs {large.kl.estimate:.3g} ("
        in parity("report", night.directory / "runs/far", "-v").output
    )


def test_equal_targets_are_read_once_more_and_an_odd_one_has_its_own_size(night, placed):
    night("r1", baseline := placed("base", "a"))
    fleet = [*(placed("near", node) for node in "abcd"), placed("far", "e")]
    night.opened.clear()

    rollup = night("r2", *fleet)

    assert sorted(night.opened[len(fleet) :]) == sorted(map(str, [baseline, fleet[0], fleet[-1]]))
    assert [len(each.members) for each in rollup.drift] == [4, 1]
    assert [each.targets for each in farthest(rollup.drift)] == [1]
    assert "differs from the 4 others of its kind in " in (said := rollup.targets[-1].message) and "(KL " in said


def forget_the_bundle(night, _):
    """As a release from before distances stores a baseline."""
    file = night.directory / "baselines/000001/references.json"
    stored = json.loads(file.read_text())
    for name in ("bundle", "readingsSha256"):
        del stored["standards"]["X1"][name]
    file.write_text(json.dumps(stored))
    file.with_name("manifest.json").unlink()
    write_manifest(Store(str(file.parent)), None, FLEET_FORMAT_VERSION)


@pytest.mark.parametrize(
    ("lose", "cause"),
    [
        (lambda _, bundle: shutil.rmtree(bundle), "no such directory"),
        (lambda _, bundle: (bundle / "summary.json").write_text("{}"), "is not intact"),
        (
            lambda _, bundle: (bundle / "manifest.json").write_text((bundle / "manifest.json").read_text() + " "),
            "changed",
        ),
        (forget_the_bundle, "r1 names no bundle"),
    ],
)
def test_without_the_baselines_bundle_the_tokens_give_the_size(night, placed, lose, cause):
    night("r1", baseline := placed("base", "a"))
    (whole,) = farthest(night("r2", later := placed("far", "a")).drift)
    lose(night, baseline)

    rollup = night("r3", later)

    (found,) = farthest(rollup.drift)
    assert (result(rollup), found.basis, found.kl) == (("Fail", "OutputDrifted"), "tokens", None)
    assert (found.tokens, found.top1_disagreement.estimate) == (whole.tokens, whole.top1_disagreement.estimate)
    assert "of the time. " in rollup.statement and "KL" not in rollup.statement
    assert [each for each in rollup.caveats if "has no KL" in each and cause in each]


def test_without_a_distance_workload_each_output_counts_up_to_its_divergence(night, placed):
    night("r1", placed("sound", "a"))

    rollup = night("r2", placed("other", "a"))

    (found,) = farthest(rollup.drift)
    assert (found.workload, found.basis, found.tokens, found.top1_disagreement.estimate) == (
        "matrix",
        "tokens",
        10,
        0.2,
    )
    assert rollup.caveats == night("r3", placed("reseeded", "a")).drift == []


def test_compare_gives_each_bundles_distance_from_the_first(placed):
    bundles = [placed(name, "a") for name in ("base", "near", "far")]

    printed, found = parity("compare", *bundles), parity("compare", *bundles, "--json").json["drift"]

    assert [(each["members"], each["against"]) for each in found] == [([str(b)], str(bundles[0])) for b in bundles[1:]]
    near, far = (each["workloads"][0]["kl"]["estimate"] for each in found)
    assert (printed.status, 0 < near < far) == (1, True)
    assert f"(KL {near:.3g})" in printed.output and f"logprobs {far:.3g} (" in printed.output


def test_a_pass_under_a_tolerance_is_not_parity_and_excuses_no_drift(night, placed):
    first = night("r1", placed("tolerant", "a"))

    assert (first.verdict, first.statement.partition(":")[0]) == ("Pass", "This is not parity")
    compared = parity("compare", placed("tolerant", "a"), tolerant := placed("tolerant", "b"))
    assert (compared.status, f"{tolerant} is not parity" in compared.output) == (0, True)
    night("r3", placed("base", "a"))
    accept(night.archive, "r3")
    assert result(night("r4", placed("tolerant", "a"))) == ("Fail", "OutputDrifted")


def test_references_that_only_a_tolerance_lets_stand_neither_pass_nor_become_the_baseline(night, placed):
    restless = [placed("restless", node) for node in "ab"]
    assert json.loads((restless[0] / "summary.json").read_text())["verdict"] == "Pass"

    first = night("r1", *restless)

    assert (result(first), night.archive.baseline()) == (("Inconclusive", "MissingEvidence"), None)
    assert "devices and runs are compared exactly" in first.statement
    assert parity("compare", *restless).status == 3
    with pytest.raises(CouldNotRun, match="did not give every reference"):
        accept(night.archive, "r1")
    night("r2", placed("base", "a"))
    later = night("r3", *restless)
    assert (result(later), [each.basis for each in farthest(later.drift)]) == (result(first), ["logprobs"])
