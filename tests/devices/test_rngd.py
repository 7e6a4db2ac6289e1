import shutil

import pytest

from parity_runner.devices import Device, ServerCommand
from tests.devices.machine import ids, uuid


def npu(number):
    return uuid(number).upper()


def test_only_cards_with_device_files_count(machine):
    machine.rngd(0, given=False)
    machine.rngd(13)

    reading = machine.read("rngd", labels={"furiosa.ai/driver.version": "stale"})

    assert reading.problem is None
    assert reading.devices == [
        Device(id=npu(13), model="RNGD", serial="RNGD13", driver="2026.4.1, 4d5e6f7", firmware="2026.4.0, 0a1b2c3")
    ]


def test_labels_give_the_versions_that_sysfs_lacks(machine):
    machine.rngd(0, version="", fw_version="")

    labels = {"furiosa.ai/driver.version": "2026.4.1", "furiosa.ai/firmware.version": "2026.4.0"}
    (device,) = machine.read("rngd", labels=labels).devices

    assert (device.driver, device.firmware) == ("2026.4.1", "2026.4.0")


@pytest.mark.parametrize("text", ["", "unknown", "00000000-0000-0000-0000-000000000000", "F" * 32])
def test_a_card_without_a_uuid_is_not_the_cpu(machine, text):
    machine.rngd(0, device_uuid=text)

    assert "rngd!npu0mgmt/device_uuid" in machine.read_any().problem


def test_a_claim_does_not_excuse_a_card_that_cannot_be_read(machine):
    machine.rngd(0)
    shutil.rmtree(machine.root / "sys")

    assert "cannot be read" in machine.read("rngd", claimed=[Device(id=npu(0))]).problem


def test_cores_without_their_management_device_are_a_problem(machine):
    machine.write("dev/rngd/npu2pe0")

    assert "/dev/rngd/npu2mgmt" in machine.read_any().problem


@pytest.mark.parametrize(
    ("value", "sharing"),
    [("npu:5", None), ("npu:5:*", None), ("npu:5:0-3,npu:5:4-7", None), ("npu:5:0-3", "partition")],
)
def test_the_variable_chooses_by_the_hosts_number(machine, value, sharing):
    machine.rngd(2, device_uuid="")
    machine.rngd(5)

    reading = machine.read("rngd", {"FURIOSA_DEVICES": value})

    assert (ids(reading), reading.devices[0].sharing) == ([npu(5)], sharing)


@pytest.mark.parametrize("value", ["npu:0", "rngd(8)*1", "npu:5:9"])
def test_a_list_that_cannot_be_followed_is_a_problem(machine, value):
    machine.rngd(5)

    assert "choose from npu:5" in machine.read_any(FURIOSA_DEVICES=value).problem


def test_some_of_a_cards_cores_are_a_partition(machine):
    machine.rngd(0, cores=("0", "1", "0-1"))

    assert machine.read("rngd").devices[0].sharing == "partition"


SERVE = ("furiosa-llm", "serve", "model")


@pytest.mark.parametrize(
    "argv",
    [
        (*SERVE, "--devices", "npu:3"),
        (*SERVE, "--devices=npu:3"),
        (*SERVE, "--devices", "npu:3:0-3, npu:3:4-7"),
        (*SERVE, "--devices", "npu:0", "--port", "1", "--devices", "npu:3"),
        ("sh", "-c", "cd /x && exec furiosa-llm serve model --devices 'npu:3';"),
    ],
)
def test_furiosa_llm_chooses_by_its_flag(machine, argv):
    for number in range(4):
        machine.rngd(number)

    reading = machine.read("rngd", {"FURIOSA_DEVICES": "npu:1"}, server=ServerCommand("furiosa-llm", argv))

    assert (ids(reading), reading.devices[0].sharing) == ([npu(3)], None)


@pytest.mark.parametrize(
    "server",
    [
        ServerCommand("furiosa-llm", ("./serve.sh",)),
        ServerCommand("openai", ("python", "-m", "furiosa_llm.server")),
        ServerCommand("furiosa-llm", ("sh", "-c", "furiosa-llm serve model --devices npu:$CARD")),
    ],
)
def test_furiosa_llm_ignores_the_variable_and_the_advice_says_so(machine, server):
    machine.rngd(0)
    machine.rngd(1)

    problem = machine.read("rngd", {"FURIOSA_DEVICES": "npu:1"}, server=server).problem

    assert "sees 2 rngd devices" in problem
    assert "set furiosa-llm's --devices" in problem


def test_a_script_may_pass_the_variable_to_the_flag(machine):
    machine.rngd(0)
    machine.rngd(1)
    server = ServerCommand("furiosa-llm", ("sh", "-c", 'furiosa-llm serve model --devices "$FURIOSA_DEVICES"'))

    assert ids(machine.read("rngd", {"FURIOSA_DEVICES": "npu:1"}, server=server)) == [npu(1)]


def test_a_flag_that_names_a_card_of_another_pod_is_a_problem(machine):
    machine.rngd(5)

    problem = machine.read("rngd", server=ServerCommand("furiosa-llm", (*SERVE, "--devices", "npu:0"))).problem

    assert problem == '--devices: "npu:0" names no card that the server has; choose from npu:5'
