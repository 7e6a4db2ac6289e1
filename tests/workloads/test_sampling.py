"""Seeded sampling, as the server sees it."""

from tests.support.workloads import SAMPLED, trial


def test_a_sound_sampler_passes_and_gets_the_seed(lab):
    result = lab.run(trial([SAMPLED]))

    result.assert_verdict("Pass")
    assert {body["seed"] for body in lab.bodies() if body["temperature"]} == {0}
