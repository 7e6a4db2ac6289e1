"""A reference warms the prefix cache for the request that is compared with it, so a Pass needs
evidence that there was no hit."""

import pytest

from tests.support.specs import experiment, fault, server

CACHE_OFF = "--no-enable-prefix-caching"
DETAILS = "--enable-prompt-tokens-details"
SILENT = fault("silent-cache")
STICKY = fault("sticky-cache")
DEV_MODE = [{"name": "VLLM_SERVER_DEV_MODE", "value": "1"}]

ISOLATED = {
    "llama.cpp reports no hit": server("llama.cpp"),
    "salted, and replies report no hit": server("vllm", DETAILS, fault("no-metrics"), prefixCache="Salt"),
    "salted, and the hit counter stays": server("vllm", prefixCache="Salt"),
    "switched off by its flag": server("vllm", CACHE_OFF, SILENT, prefixCache="Disabled"),
    "every reset is acknowledged": server("vllm", SILENT, prefixCache="Reset", env=DEV_MODE),
    "Auto finds that only a reset shows anything": server("vllm", SILENT, env=DEV_MODE),
}

NOT_ISOLATED = {
    "llama.cpp reports a hit": server("llama.cpp", STICKY),
    "only streams report the hit": server("llama.cpp", STICKY, fault("deny-hit:stream=0")),
    "a hit in one block is enough": server("llama.cpp", fault("sticky-cache:start=2")),
    "replies report a hit": server("vllm", STICKY, DETAILS, fault("no-metrics")),
    "the hit counter moves": server("vllm", STICKY),
    "a hit outweighs the flag": server("vllm", STICKY, CACHE_OFF),
    "a hit outweighs an acknowledged reset": server("vllm", STICKY, prefixCache="Reset", env=DEV_MODE),
    "a salt alone shows nothing": server("vllm", SILENT),
    "Disabled is only claimed": server("vllm", SILENT, prefixCache="Disabled"),
    "there is no route to reset": server("vllm", SILENT, prefixCache="Reset"),
}


@pytest.mark.parametrize("case", ISOLATED)
def test_an_isolated_cache_passes_and_really_had_no_hit(lab, case):
    lab.run(experiment(server=ISOLATED[case])).assert_verdict("Pass")

    measured = [request for request in lab.journal("done") if request["tokens"] > 1]  # not Auto's probes
    assert {request["cached"] for request in measured} == {0}


@pytest.mark.parametrize("case", NOT_ISOLATED)
def test_a_hit_or_no_evidence_of_none_is_inconclusive(lab, case):
    lab.run(experiment(server=NOT_ISOLATED[case])).assert_verdict("Inconclusive", "CacheNotIsolated")


def test_a_reset_that_fails_inside_a_200_shows_nothing_and_is_waited_for_only_once(lab):
    busy = server("vllm", SILENT, fault("refuse-reset:start=2"), prefixCache="Reset", env=DEV_MODE)

    lab.run(experiment(server=busy)).assert_verdict("Inconclusive", "CacheNotIsolated")

    events = [entry["event"] for entry in lab.journal("call", "completion", start=2)]
    after_the_first_request = events[events.index("completion") :]
    assert after_the_first_request.count("call") <= after_the_first_request.count("completion")
