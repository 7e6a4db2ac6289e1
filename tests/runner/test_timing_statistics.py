"""The intervals and the gates' arithmetic, on seeded simulations whose truth is known."""

import math
import random
from itertools import product

import numpy as np
import pytest
from scipy import stats

from parity_runner.analysis.stats import (
    BlockTime,
    fit,
    looks_of,
    may_exceed,
    missed_fault_rate,
    missed_rise,
    rate_change,
)
from parity_runner.analysis.timing import ratio
from parity_runner.formats.header import StoredSpec
from parity_runner.spec.rounds import MAX_ROUNDS

CELLS, LIMIT, TRIALS = 24, 0.05, 400
LOOKS = looks_of(StoredSpec(arms=[{"name": "a"}], rounds="Auto"))


def starts(chance, slowdown=0.0, *, rounds=4, noise=0.02, drift=0.01, luck=None):
    order = "".join("BAAB" if number % 2 else "ABBA" for number in range(rounds))
    luck = luck or [chance.gauss(0, noise) for _ in order]
    return [
        BlockTime(place, arm == "A", (1 + drift * place) * (1 + slowdown * (arm == "B")) * math.exp(luck[place]))
        for place, arm in enumerate(order)
    ]


def outcomes(chance, slowdowns, *, shared):
    """With `shared`, all cells of a block have the same luck, as when the whole start is slow."""
    luck = [chance.gauss(0, 0.02) for _ in range(16)] if shared else None
    return [ratio("c", "latency", fit(starts(chance, each, luck=luck)), LIMIT, CELLS).outcome for each in slowdowns]


@pytest.mark.parametrize("rounds", [1, 2, 4])
def test_the_intervals_cover_the_truth(rounds):
    chance = random.Random(rounds)
    intervals = [fit(starts(chance, 0.03, rounds=rounds)).interval() for _ in range(4000)]

    assert 0.93 <= np.mean([low <= 1.03 <= high for low, high in intervals]) <= 0.97


@pytest.mark.parametrize("shared", [False, True])
def test_equal_arms_pass_a_gate_of_five_percent_and_hardly_ever_fail_it(shared):
    chance = random.Random(1)
    runs = [outcomes(chance, [0] * CELLS, shared=shared) for _ in range(TRIALS)]

    assert np.mean([set(run) == {"Within"} for run in runs]) >= 0.80
    assert np.mean(["Slower" in run for run in runs]) <= 0.05


@pytest.mark.parametrize("shared", [False, True])
def test_one_cell_that_is_fifteen_percent_slower_is_found_and_never_passes(shared):
    chance = random.Random(2)
    slow = [outcomes(chance, [0.15], shared=shared)[0] for _ in range(TRIALS)]

    assert np.mean([outcome == "Slower" for outcome in slow]) >= 0.90
    assert "Within" not in slow


def test_arms_right_at_the_limit_rarely_fail_however_many_cells_there_are():
    chance = random.Random(3)

    assert np.mean(["Slower" in outcomes(chance, [LIMIT] * CELLS, shared=False) for _ in range(TRIALS)]) <= 0.05


def auto(chance, slowdowns, noise):
    """What rounds: Auto ends with, and after how many rounds."""
    cells = [starts(chance, each, rounds=MAX_ROUNDS, noise=noise) for each in slowdowns]
    for rounds in range(1, MAX_ROUNDS + 1):
        if (found := verdict(cells, rounds, LOOKS)) != "Unresolved":
            break
    return found, rounds, cells


def verdict(cells, rounds, looks=1):
    found = {ratio("c", "latency", fit(each[: 4 * rounds], looks), LIMIT, len(cells)).outcome for each in cells}
    return next(each for each in ("Slower", "Unresolved", "Within") if each in found)


def test_looking_after_every_round_errs_no_more_often_at_the_limit_than_one_look_may():
    chance = random.Random(11)
    ends = [auto(chance, [LIMIT], 0.02)[0] for _ in range(1500)]

    print({end: ends.count(end) / len(ends) for end in set(ends)})
    assert max(ends.count("Within"), ends.count("Slower")) <= 0.025 * len(ends)


@pytest.mark.thorough
def test_auto_takes_half_the_blocks_of_a_fixed_design_that_errs_no_more_in_its_worst_case():
    """Nobody knows the noise beforehand, so a fixed design must be sized for the worst."""
    chance, spent, worst = random.Random(12), {}, 0
    cases = {}
    for noise, slowdown in product((0.01, 0.02, 0.03), (0, 0.15)):
        right, runs = (
            "Slower" if slowdown else "Within",
            [auto(chance, [slowdown] + [0] * (CELLS - 1), noise) for _ in range(60)],
        )
        spent[noise, slowdown] = np.mean([rounds for _, rounds, _ in runs])
        worst = max(worst, np.mean([end != right for end, _, _ in runs]))
        cases[noise, slowdown] = right, [cells for *_, cells in runs]

    def errs_more(rounds):
        errors = (
            np.mean([verdict(cells, rounds) != right for cells in runs]) for right, runs in reversed(cases.values())
        )
        return any(each > worst for each in errors)

    fixed = next(rounds for rounds in range(1, MAX_ROUNDS + 1) if not errs_more(rounds))
    print(f"fixed: {fixed} rounds, worst error {worst}; Auto:", {case: f"{each:.1f}" for case, each in spent.items()})
    assert np.mean([*spent.values()]) <= fixed / 2


def test_the_fit_is_ordinary_least_squares_also_with_blocks_missing():
    some = starts(random.Random(4), 0.1, drift=0.03)[:-3]
    design = np.array([[1, not each.is_baseline, each.position] for each in some], dtype=float)
    (_, effect, drift), (residual,), *_ = np.linalg.lstsq(design, np.log([each.seconds for each in some]))
    half = stats.t.ppf(0.975, len(some) - 3) * math.sqrt(
        residual / (len(some) - 3) * np.linalg.inv(design.T @ design)[1, 1]
    )

    assert fit(some).interval() == pytest.approx((math.exp(effect - half), math.exp(effect + half)))
    assert fit(some).drift == pytest.approx(drift)


def test_drift_is_shown_and_does_not_enter_the_ratio():
    found = ratio("c", "latency", fit(starts(random.Random(5), noise=0, drift=0.002)), None, 0)

    assert (found.estimate, found.drift) == pytest.approx((1, 0.002), abs=1e-4)
    assert found.spread == pytest.approx(0.0097, abs=5e-4)


def test_the_rounds_that_are_advised_mostly_do():
    chance, resolved = random.Random(6), []
    for _ in range(TRIALS):
        first = ratio("c", "latency", fit(starts(chance, rounds=2, noise=0.04)), LIMIT, 1)
        if first.outcome == "Unresolved":
            again = fit(starts(chance, rounds=min(first.rounds_needed, 40), noise=0.04))
            resolved.append(ratio("c", "latency", again, LIMIT, 1).outcome == "Within")

    assert len(resolved) > 100
    assert np.mean(resolved) >= 0.75


def test_one_block_of_an_arm_gives_no_interval_and_no_pass():
    found = ratio(
        "c", "latency", fit([BlockTime(0, True, 1.0), BlockTime(1, False, 0.5), BlockTime(2, False, 0.5)]), LIMIT, 1
    )

    assert (found.estimate, found.low, found.outcome) == (0.5, None, "Unresolved")


def waves(chance, count, share_of_a_wave):
    return {"c": [[chance.random() < share for _ in range(16)] for share in (share_of_a_wave() for _ in range(count))]}


@pytest.mark.parametrize("count", [4, 16])
@pytest.mark.parametrize("luck", ["independent", "all or nothing", "mixed"])
def test_equal_rates_are_rarely_called_worse_however_a_waves_requests_share_their_luck(count, luck):
    chance = random.Random(7)
    share = {
        "independent": lambda: 0.3,
        "all or nothing": lambda: chance.random() < 0.3,
        "mixed": lambda: chance.betavariate(0.6, 1.4),
    }[luck]
    changes = [rate_change(waves(chance, count, share), waves(chance, count, share)) for _ in range(1000)]

    assert np.mean([change.low > 0 for change in changes]) <= 0.04


def test_one_spoilt_wave_is_one_piece_of_evidence_and_four_half_spoilt_ones_are_more():
    clean = {"c": [[False] * 64] * 4}

    assert rate_change(clean, {"c": [[True] * 64, *clean["c"][1:]]}).low < 0
    assert rate_change(clean, {"c": [[True, False] * 32] * 4}).low > 0


def test_the_rise_that_could_be_missed_allows_for_a_fault_of_whole_waves():
    steady = {"c": [[True, False] * 512] * 4}

    assert missed_rise(steady, steady) == pytest.approx((1 - 0.05**0.25) / 2, abs=1e-4)


@pytest.mark.parametrize("clean", [1, 4, 59, 10_000])
def test_the_bound_on_a_missed_fault_is_clopper_and_pearsons(clean):
    exact = stats.binomtest(0, clean, alternative="less").proportion_ci(0.95, "exact").high

    assert missed_fault_rate(clean) == pytest.approx(exact, abs=1e-6)


@pytest.mark.parametrize(("old", "new"), [(0, 0), (0, 3), (5, 12), (20, 20)])
def test_waves_of_one_output_give_newcombes_interval_from_scipys_wilson(old, new):
    a, b = (stats.binomtest(count, 20).proportion_ci(0.95, "wilson") for count in (old, new))
    change = rate_change(*({"c": [[wave < count] for wave in range(20)]} for count in (old, new)))

    assert change.estimate - change.low == pytest.approx(math.hypot(new / 20 - b.low, a.high - old / 20), abs=2e-6)
    assert change.high - change.estimate == pytest.approx(math.hypot(b.high - new / 20, old / 20 - a.low), abs=2e-6)


def test_equal_times_give_no_effect_and_no_drift_at_all():
    found = fit([BlockTime(place, arm == "A", 0.0123) for place, arm in enumerate("ABBABAAB")])

    assert (found.effect, found.drift) == (0, 0)


@pytest.mark.parametrize(("rate", "least", "most"), [(0.3, 0.9, 1), (0.55, 0, 0.03), (0.675, 0, 0.01)])
def test_later_rounds_pass_a_rate_only_if_it_is_within_the_limit(rate, least, most):
    """Of the experiments that rounds: Auto takes beyond the first round."""
    chance, passes = random.Random(0), []
    while len(passes) < 200:
        old, new = {"cell": []}, {"cell": []}
        for done in range(16):
            for waves, share in ((old, 0.3), (new, rate)):
                waves["cell"] += [[chance.random() < share for _ in range(4)] for _ in range(4)]
            fails = rate_change(old, new, tests=10).low > 0
            if fails or not (is_open := may_exceed(old, new, 0.25, 10 if done else 1)):
                break
        passes += [not (fails or is_open)] * bool(done)

    assert least <= sum(passes) / len(passes) <= most
