"""How analysis treats a bundle whose experiment started over on another device.

Two local runs are joined into one bundle, as two series. The cluster tests make such bundles for real.
"""

import json
import shutil

import pytest

from parity_runner.bundle.store import Store
from parity_runner.sealing.seal import seal
from tests.support import bundles
from tests.support.specs import arm, experiment, fault


def joined(lab, document, series=1):
    lab.run(document, out=str(first := lab.directory / "first"))
    lab.run(document)
    for attempt in lab.bundle.glob("blocks/*/attempt-0"):
        later = attempt.rename(attempt.with_name("attempt-1"))
        bundles.edit(later / "claim.json", attempt=1, series=series)
        bundles.edit(later / "provenance.json", devices=[{"id": "another"}])
    shutil.copytree(first / "blocks", lab.bundle / "blocks", dirs_exist_ok=True)
    (lab.bundle / "manifest.json").unlink()
    return json.loads(seal(Store(str(lab.bundle)), None, series).summary.encoded())


@pytest.mark.parametrize(("series", "verdict"), [(1, ["Pass"]), (0, ["Inconclusive", "DeviceUnproven"])])
def test_two_devices_are_never_compared_with_each_other(lab, series, verdict):
    summary = joined(lab, experiment(arm("a", fault("flip-token:start=1"), fault("flip-token:start=2"))), series)

    assert [summary["verdict"], *summary["reasons"]] == verdict


def test_a_fail_on_the_first_device_stands(lab):
    summary = joined(lab, experiment(arm("a", fault("flip-token:start=2"))))

    assert (summary["verdict"], summary["reasons"]) == ("Fail", ["NotRepeatable"])


def test_a_fault_that_only_the_first_device_showed_is_not_reproduced(lab):
    summary = joined(lab, experiment(arm("a", fault("flip-token:start=1,batch=2"), expect="BatchDependent")))

    assert (summary["verdict"], summary["reasons"]) == ("Inconclusive", ["NotReproduced"])
    assert summary["totals"]["mismatches"] == 4
