"""Everything that a workload is asked to send gets sent, and under the load that was asked for."""

import json

import pytest

from parity_runner.analysis.evidence.cell import CellEvidence, measures
from parity_runner.base.errors import BadInput
from parity_runner.formats.records import WaveRecord
from parity_runner.loader.load import parse
from parity_runner.model.output import Output
from parity_runner.plan import make_plan
from tests.support.workloads import EVERY_VARIETY, small, trial


def checked_waves(workload):
    spec = parse(json.dumps(trial([workload])).encode(), "spec").experiment.spec
    return [wave.requests for wave in make_plan(spec, {}).workloads[0].waves if wave.role == "checked"]


def test_more_lengths_than_slots_are_all_sent_in_full_waves():
    waves = checked_waves(small("mixed", inputTokens=[16, 24, 32]))

    assert [[request.input.tokens for request in wave] for wave in waves] == [[16, 24], [32, 16]]


def test_a_mix_longer_than_its_waves_is_sent_whole():
    waves = checked_waves(small("json", concurrency=[2]))

    assert {request.key.split("/")[1] for wave in waves for request in wave} == set(EVERY_VARIETY)


def test_every_prefix_group_is_sent():
    waves = checked_waves(small("prefix", prefixTokens=[8, 16, 24, 32], batches=2))

    assert sorted(request.input.tokens for wave in waves for request in wave) == [8, 16, 24, 32]


def test_batches_too_few_for_the_groups_are_refused():
    with pytest.raises(BadInput, match="too few to send every one"):
        checked_waves(small("prefix", prefixTokens=[8, 16, 24]))


def test_a_sampling_seed_of_zero_is_a_seed():
    (wave,) = checked_waves(small("json", mix=["json"], concurrency=[2]) | {"sampling": {"temperature": 1, "seed": 0}})

    assert [request.sampling.seed for request in wave] == [0, 1]


@pytest.mark.parametrize("per_event", [1, 2])
def test_a_cost_that_grows_with_position_shows_in_each_quarter(per_event):
    counts = list(range(per_event, 33, per_event))
    times = [sum(0.01 * (1 + index // 8) for index in range(count)) for count in counts]
    stream = Output(
        request="r", input_sha256="", sent=0, ended=times[-1], token_count=32, event_times=times, event_tokens=counts
    )
    tally = CellEvidence()
    tally.timing.add(WaveRecord(workload="w", role="timed", outputs=[stream]))

    stretches = [(each.first, each.last, each.p50) for each in measures([tally], [tally]).seconds_per_token]
    assert stretches == [(0, 7, 0.01), (8, 15, 0.02), (16, 23, 0.03), (24, 31, 0.04)]
