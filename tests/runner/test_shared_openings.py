"""After a reset, a wave's requests may hit each other's first tokens, and nothing more."""

import pytest

from parity_runner.model.openings import hit_only_openings, shared_openings
from parity_runner.model.output import Output
from tests.support.bundles import records
from tests.support.specs import BATCH_DEPENDENT, experiment, fault, matrix, server

DEV_MODE = [{"name": "FURIOSA_SERVER_DEV_MODE", "value": "1"}]


@pytest.mark.parametrize(
    ("prompts", "shared"),
    [
        ([[1, 2, 3]], [0]),
        ([[1, 2, 3], [9, 2], [1, 2, 4], [1, 5]], [2, 0, 2, 1]),
        ([[1, 2], [1, 2, 3], [1, 2]], [2, 2, 2]),
        (["한a", "한b", "c"], [4, 4, 1]),
    ],
)
def test_an_opening_is_the_most_that_another_prompt_shares(prompts, shared):
    assert shared_openings(prompts) == shared


@pytest.mark.parametrize(
    ("length", "hit", "shared", "counted", "harmless"),
    [
        (24, 3, 3, None, True),
        (24, 3, 3, 3, True),
        (4, 3, 3, None, True),
        (200, 100, 100, None, True),
        (24, 4, 3, None, False),
        (24, 3, 3, 16, False),
        (24, None, 3, 3, False),
        (200, 190, 190, None, False),
    ],
)
def test_a_hit_is_harmless_within_a_shared_opening_that_leaves_most_to_compute(length, hit, shared, counted, harmless):
    outputs = [
        Output(request="r", input_sha256="", sent=0, ended=1, prompt_tokens=length, cached_tokens=cached)
        for cached in (0, hit)
    ]

    assert hit_only_openings(outputs, [shared, shared], counted) == harmless
    assert not hit_only_openings(outputs, None, counted)


def run(lab, *flags, workload=None):
    settings = server("furiosa-llm", "--step-ms=2", *flags, env=DEV_MODE)
    return lab.run(experiment(server=settings, workloads=[workload or matrix(concurrency=(3,))]))


def test_a_sound_server_whose_cache_matches_single_tokens_passes(lab):
    run(lab).assert_verdict("Pass")

    assert any(output["cachedTokens"] for wave in records(lab.bundle) if wave.get("cell") for output in wave["outputs"])


def test_a_fault_of_that_server_is_still_the_batchs(lab):
    run(lab, BATCH_DEPENDENT).assert_verdict("Fail", "BatchDependent")


def test_a_reset_that_empties_nothing_is_not_excused(lab):
    run(lab, fault("sticky-cache")).assert_verdict("Inconclusive", "CacheNotIsolated")


def test_prompts_that_are_nearly_all_opening_are_not_excused(lab):
    alike = matrix(prompts={"tokenIds": [[*range(300, 315), last] for last in (400, 401)]})

    run(lab, workload=alike).assert_verdict("Inconclusive", "CacheNotIsolated")
