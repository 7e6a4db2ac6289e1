"""`parity seal`, and what a runner tells the operator before there is a seal."""

import pytest

from parity_runner.bundle.reader import read_header, read_plan
from parity_runner.bundle.store import Store
from parity_runner.pod.measuring import fail_so_far
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, PASS, parity
from tests.support.specs import BATCH_DEPENDENT, arm, experiment


@pytest.mark.parametrize(
    ("first", "reasons", "status"),
    [
        (arm("a"), ["Incomplete"], COULD_NOT_RUN),
        (arm("a", BATCH_DEPENDENT, expect="BatchDependent"), ["Incomplete"], COULD_NOT_RUN),
        (arm("a", BATCH_DEPENDENT), ["BatchDependent"], FAIL),
    ],
)
def test_an_unfinished_bundle_keeps_its_fail_and_cannot_pass(lab, first, reasons, status):
    with lab.stalled_run(experiment(first, arm("b", lab.stall("request=2")))):
        parity("seal", lab.bundle).assert_error(BAD_INPUT, "another run is writing here")
    header = read_header(store := Store(str(lab.bundle)))
    early = fail_so_far(store, header, read_plan(store, header), 0)
    sealed = parity("seal", lab.bundle, "--json")

    assert (sealed.status, sealed.json["reasons"]) == (status, reasons)
    assert (early and [*early.reasons]) == (reasons if status == FAIL else None)
    assert parity("verify", lab.bundle).status == PASS
    assert parity("seal", lab.bundle, "--json").json == sealed.json


def test_a_bundle_that_lacks_only_its_seal_gets_its_verdict(lab):
    whole = lab.run(experiment())
    for name in ("manifest.json", "SHA256SUMS", "summary.json", "ending.json"):
        (lab.bundle / name).unlink()

    sealed = parity("seal", lab.bundle, "--json")

    assert (sealed.status, sealed.json) == (PASS, whole.json)
