"""The rules that hold for every vendor."""

from typing import get_args

import pytest

from parity_runner.devices import PRESETS, Device, identify
from parity_runner.devices.probe import SCRIPTS, run_probe
from parity_runner.spec.experiment import Accelerator
from tests.devices.machine import NODE, card_line, gpu, ids


def test_every_accelerator_type_has_a_preset_and_a_probe():
    assert set(PRESETS) == set(get_args(Accelerator.model_fields["type"].annotation))
    assert all((SCRIPTS / f"probe-{kind}.sh").exists() for kind in PRESETS)


def test_a_machine_without_cards_is_its_cpu(machine):
    machine.write("proc/cpuinfo", "processor\t: 0\nmodel name\t: AMD  EPYC 9354\n\nmodel name\t: AMD  EPYC 9354\n")

    assert ids(machine.read_any()) == ids(machine.read("cpu", count=2)) == [f"{NODE}/AMD EPYC 9354"]


@pytest.mark.parametrize("kind", ["rngd", "nvidia", "amd"])
def test_the_claim_is_the_identity_where_the_probe_sees_nothing(machine, kind):
    claimed = [Device(id="one"), Device(id="two")]

    assert ids(machine.read(kind, claimed=claimed, count=2)) == ["one", "two"]
    assert "accelerator.count is 1" in machine.read(kind, claimed=claimed).problem
    assert f"no {kind} device was found" in machine.read(kind).problem


@pytest.mark.parametrize("kind", PRESETS)
@pytest.mark.parametrize("output", ["", "sh: can't open 'probe.sh'", "model=EPYC\nlist_status=0"])
def test_a_probe_that_was_cut_short_proves_nothing(kind, output):
    assert "did not finish" in identify(kind, NODE, output, claimed=[Device(id="one")]).problem


def test_seeing_another_card_than_claimed_is_a_problem(machine):
    machine.nvidia(card_line(0))

    problem = machine.read("nvidia", claimed=[Device(id=gpu(1))]).problem

    assert f"sees {gpu(0)}, but its claim has {gpu(1)}" in problem


def test_the_number_of_cards_must_be_the_one_asked_for(machine):
    machine.nvidia(card_line(0), card_line(1))

    assert "set CUDA_VISIBLE_DEVICES" in machine.read("nvidia").problem
    assert "privileged" in machine.read("nvidia", claimed=[Device(id=gpu(0))]).problem
    assert "accelerator.count is 3" in machine.read("nvidia", count=3).problem
    assert ids(machine.read("nvidia", count=2)) == ids(machine.read_any()) == [gpu(0), gpu(1)]


def test_a_local_probe_works_under_an_arms_own_path():
    assert identify("cpu", NODE, run_probe("cpu", {"PATH": "/nowhere"})).problem is None
