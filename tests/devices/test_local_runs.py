"""Whole runs on loopback, with an nvidia-smi of the test's own on PATH."""

import json
import os

import pytest

from tests.devices.machine import Machine, card_line, gpu
from tests.support.specs import arm, experiment

NVIDIA = {"type": "nvidia"}


@pytest.fixture
def host(tmp_path, monkeypatch):
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_MPS_PIPE_DIRECTORY"):
        monkeypatch.delenv(name, raising=False)
    host = Machine(tmp_path / "host", path=os.environ["PATH"])
    monkeypatch.setenv("PATH", host.path)
    return host


def on_card(name, value):
    return arm(name, env=[{"name": "CUDA_VISIBLE_DEVICES", "value": value}])


def test_one_card_gives_a_pass_that_names_it(lab, host):
    host.nvidia(card_line(0))

    lab.run(experiment(accelerator=NVIDIA)).assert_verdict("Pass")

    blocks = json.loads((lab.bundle / "summary.json").read_text())["blocks"]
    assert [block["devices"] for block in blocks] == [[gpu(0)], [gpu(0)]]
    assert blocks[0]["provenance"]["devices"][0]["driver"] == "580.65.06"


def test_a_card_that_changes_between_starts_is_unproven(lab, host):
    asked = host.root / "asked"
    host.tool(
        f"[ $1 = -L ] || exit 0\nif [ -e '{asked}' ]; then echo '{card_line(1)}'; else echo '{card_line(0)}'; fi\n"
        f": >'{asked}'"
    )

    result = lab.run(experiment(accelerator=NVIDIA))

    result.assert_verdict("Inconclusive", "DeviceUnproven")
    assert all(gpu(number) in result.findings()[0]["message"] for number in (0, 1))


@pytest.mark.parametrize("accelerator", [NVIDIA, None], ids=["named", "found"])
def test_a_card_that_cannot_be_read_is_unproven(lab, host, accelerator):
    host.tool("echo 'Failed to initialize NVML: Driver/library version mismatch'; exit 18")

    result = lab.run(experiment(accelerator=accelerator))

    result.assert_verdict("Inconclusive", "DeviceUnproven")
    assert "version mismatch" in result.findings()[0]["message"]


def test_arms_that_choose_different_cards_are_unproven(lab, host):
    host.nvidia(card_line(0), card_line(1))

    result = lab.run(experiment(on_card("a", "0"), on_card("b", "1"), accelerator=None))

    result.assert_verdict("Inconclusive", "DeviceUnproven")
    assert "different devices" in result.findings()[0]["message"]
