"""Arms that give a url in place of a command."""

from tests.support.cli import COULD_NOT_RUN
from tests.support.specs import experiment


def attached(*urls):
    arms = ({"name": name, "url": url} for name, url in zip("ab", urls, strict=False))
    return experiment(*arms, server={"engine": "llama.cpp"})


def test_a_lone_arm_passes_with_a_caveat(lab, scripted):
    result = lab.run(attached(scripted()))

    result.assert_verdict("Pass", also=("DeviceUnproven",))
    assert [finding["gating"] for finding in result.findings()] == [False]


def test_two_arms_cannot_prove_that_they_share_a_device(lab, scripted):
    lab.run(attached(scripted(), scripted())).assert_verdict("Inconclusive", "DeviceUnproven")


def test_a_dead_url_is_named_before_a_bundle_is_begun(lab, dead_url):
    lab.run(attached(dead_url)).assert_error(COULD_NOT_RUN, dead_url, "could not connect")

    assert not lab.bundle.exists()
