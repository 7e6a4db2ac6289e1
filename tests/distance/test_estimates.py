"""The estimates against a truth that is known."""

import random
from statistics import fmean

import numpy as np
import pytest

from parity_runner.analysis.distance.figures import figures_of, mean_interval, sequences_to_settle
from parity_runner.analysis.distance.positions import compared
from parity_runner.analysis.evidence.readings import LogprobReading
from parity_runner.model.scores import packed
from tests.support.softmax import pair_of_readings


def even(chance):
    return lambda index: [("a", 0.2)]


def heavy_tailed(chance):
    """As on real models: some sequences are more sensitive than others, and a few positions carry most of the KL."""
    scale = chance.lognormvariate(0, 0.25)
    return lambda index: [("a", 0.1 * scale * chance.lognormvariate(0, 0.5))]


@pytest.fixture(scope="module", params=[even, heavy_tailed])
def population(request):
    """Each sequence's comparison, and the true mean KL of them all."""
    chance = random.Random(0)
    pairs = [pair_of_readings([number, 1], 32, request.param(chance)) for number in range(1000)]
    return [next(compared(new, [old])) for old, new, _ in pairs], fmean(kl for *_, kls in pairs for kl in kls)


def test_the_kl_is_a_close_lower_bound(population):
    parts, truth = population
    figures = figures_of(parts)

    assert 0.99 * truth < figures.kl.estimate <= 1.001 * truth
    assert figures.covered_mass > 0.999
    assert (figures.tokens, figures.sequences) == (32_000, 1000)


@pytest.mark.parametrize("sequences", [4, 8, 32])
@pytest.mark.thorough(but=["-4", "even-8"])
def test_the_intervals_cover_the_truth(population, sequences):
    parts, truth = population
    whole, chance = figures_of(parts), random.Random(sequences)
    truths = {name: each.estimate for name, each in whole.by_metric.items()} | {"kl": truth}
    samples = [figures_of(chance.sample(parts, sequences)) for _ in range(1500)]

    for name, value in truths.items():
        covered = fmean(each.by_metric[name].low <= value <= each.by_metric[name].high for each in samples)
        assert 0.93 <= covered < 1, name


def test_the_sequences_that_are_asked_for_mostly_settle_it(population):
    parts, truth = population
    chance, limit, settled = random.Random(0), 1.15 * truth, []
    while len(settled) < 100:
        first = figures_of(chance.sample(parts, 8)).kl
        if first.estimate < limit < first.high:
            more = chance.sample(parts, min(sequences_to_settle(first, 8, limit), len(parts)))
            settled.append(figures_of(more).kl.high <= limit)

    assert fmean(settled) > 0.5


def test_one_sequence_has_no_interval_and_one_far_sequence_has_a_lower_end():
    assert mean_interval(np.array([1.0]), np.array([8.0])) is None
    assert mean_interval(np.array([80.0, *[0] * 9]), np.full(10, 8.0)).low == pytest.approx(0.025)


def reading(path, *rows, barred=()):
    table = [[(row[own], own, None), *((p, t, None) for t, p in row.items())] for own, row in rows]
    tokens = np.array([own for own, _ in rows], np.uint32)
    return LogprobReading("prompt", path, tokens, 0, packed(table, 3, every_text=False), barred)


SURE, TIED = {1: -0.1, 2: -3.0, 3: -4.0}, {1: -1.0, 2: -1.0, 3: -4.0}


@pytest.mark.parametrize(
    ("subject", "standard", "disagrees", "is_far"),
    [
        pytest.param(reading("decode", (2, TIED)), reading("decode", (1, TIED)), False, False, id="a tie"),
        pytest.param(reading("decode", (3, SURE)), reading("prefill", (3, SURE)), True, True, id="a wrong choice"),
        pytest.param(
            reading("decode", (2, SURE), barred=(1,)), reading("prefill", (2, SURE)), False, False, id="a barred end"
        ),
        pytest.param(
            reading("decode", (7, {7: -0.1, 8: -3.0})), reading("decode", (1, SURE)), True, True, id="nothing shared"
        ),
        pytest.param(
            reading("prefill", (1, {1: -9999.0, 2: -0.1})), reading("prefill", (1, SURE)), True, True, id="NaN logits"
        ),
    ],
)
def test_one_position(subject, standard, disagrees, is_far):
    (part,) = compared(subject, [standard])

    assert part.disagrees.tolist() == [disagrees]
    assert 1 < part.kl[0] < 100 if is_far else part.kl[0] == 0


@pytest.mark.parametrize("row", [{1: 0.0, 2: 0.0, 3: 0.0}, {1: 12.0, 2: 9.0}, {1: -0.1}])
def test_what_is_no_distribution_is_not_compared(row):
    assert not [*compared(reading("decode", (1, row)), [reading("decode", (1, row))])]
