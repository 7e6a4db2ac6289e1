"""Seeded sampling is compared as exactly as greedy decoding."""

from tests.support.specs import fault, matrix
from tests.support.workloads import trial

SAMPLED = matrix("sampled", sampling={"temperature": 0.7, "seed": 0})


def test_a_sound_sampler_passes_and_gets_the_seed(lab):
    result = lab.run(trial([SAMPLED]))

    result.assert_verdict("Pass")
    assert {body["seed"] for body in lab.bodies() if body["temperature"]} == {0}


def test_a_sampler_that_depends_on_the_batch_is_found_where_greedy_is_sound(lab):
    result = lab.run(trial([matrix(), SAMPLED], fault("flip-token:sampled=1,batch=2")))

    result.assert_verdict("Fail", "BatchDependent")
    assert {finding["workload"] for finding in result.findings()} == {"sampled"}


def test_an_ignored_seed_is_named_as_the_cause(lab):
    result = lab.run(trial([SAMPLED], fault("ignore-seed")))

    result.assert_verdict("Inconclusive", "SeedIgnored")


def test_the_seed_is_not_blamed_where_greedy_wanders_too(lab):
    result = lab.run(trial([SAMPLED], fault("ignore-seed"), fault("flip-token:start=2")))

    assert result.json["verdict"] == "Fail"
    assert result.findings("NotRepeatable")
    assert result.findings("SeedIgnored") == []


def test_a_server_that_never_samples_does_not_pass(lab):
    result = lab.run(trial([SAMPLED], fault("ignore-temperature")))

    result.assert_verdict("Inconclusive", "DegenerateOutput")
