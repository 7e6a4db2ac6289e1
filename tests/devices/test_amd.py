import shutil

import pytest

from parity_runner.devices import PRESETS, Device
from tests.devices.machine import NODE, card_line, gpu, ids


def at(bus):
    return f"{NODE}/0000:{bus:02x}:00.0"


def published(name, kind, address):
    attributes = {"type": {"string": kind}, "resource.kubernetes.io/pciBusID": {"string": address}}
    return PRESETS["amd"].from_slice(NODE, {"name": name, "attributes": attributes})


def test_a_card_is_its_node_and_address(machine):
    machine.amd(128, 0x05, 2, given=False)
    machine.amd(136, 0xC5, 3, unique_id=0xDEADBEEF0BADF00D)
    machine.render_node(129, "pci0000:00/0000:00:02.0", vendor="0x8086")
    machine.render_node(137, "platform/amdgpu_xcp_7")

    reading = machine.read("amd", claimed=[published("gpu-9-136", "amdgpu", "0000:c5:00.0")])

    assert reading.problem is None
    assert reading.devices == [
        Device(
            id=at(0xC5),
            model="AMD Instinct MI300X OAM",
            serial="GPU-deadbeef0badf00d",
            driver="6.12.12",
            firmware="113-M3000100-102",
        )
    ]


def test_a_card_needs_neither_a_unique_id_nor_rocm(machine):
    machine.render_node(128, "pci0000:00/0000:03:00.0", vendor="0x1002", unique_id="0000000000000000")

    assert machine.read_any().devices == [Device(id=at(3))]


@pytest.mark.parametrize("minor", [128, 130])
def test_a_partition_has_the_id_of_its_slice_entry(machine, minor):
    machine.amd(128, 0x19, 2, mode="CPX", given=minor == 128)
    machine.render_node(130, "platform/amdgpu_xcp_1", given=minor == 130)
    machine.kfd_node(4, 130, 0x1902)

    reading = machine.read("amd", claimed=[published(f"gpu-3-{minor}", "amdgpu-partition", "0000:19:00.0")])

    assert ids(reading) == [f"{at(0x19)}/renderD{minor}"]
    assert (reading.devices[0].parent, reading.devices[0].sharing) == (at(0x19), "partition")


@pytest.mark.parametrize(
    ("env", "bus"),
    [
        ({"ROCR_VISIBLE_DEVICES": "0"}, 3),
        ({"ROCR_VISIBLE_DEVICES": "GPU-00000000000000a2"}, 2),
        ({"HIP_VISIBLE_DEVICES": "2"}, 1),
        ({"CUDA_VISIBLE_DEVICES": "1"}, 2),
        ({"HIP_VISIBLE_DEVICES": "0", "CUDA_VISIBLE_DEVICES": ""}, 3),
        ({"ROCR_VISIBLE_DEVICES": "1,2", "HIP_VISIBLE_DEVICES": "1"}, 1),
    ],
)
def test_the_variables_count_the_servers_cards_in_kfd_order(machine, env, bus):
    machine.amd(127, 4, 1, given=False)
    for minor, number, kfd in ((128, 1, 10), (129, 2, 9), (130, 3, 2)):
        machine.amd(minor, number, kfd, unique_id=0xA0 + number)

    assert ids(machine.read("amd", env)) == [at(bus)]


@pytest.mark.parametrize("name", PRESETS["amd"].variables)
def test_an_empty_variable_leaves_the_cpu(machine, name):
    machine.amd(128, 1, 1)

    assert ids(machine.read_any(**{name: ""})) == ids(machine.read("cpu"))


def test_an_index_needs_the_topology(machine):
    machine.amd(128, 1, 1)
    machine.amd(129, 2, 2)
    shutil.rmtree(machine.root / "sys/class/kfd")

    assert "/sys/class/kfd" in machine.read("amd", {"HIP_VISIBLE_DEVICES": "0"}).problem


def test_a_card_without_sysfs_is_not_the_cpu(machine):
    machine.amd(128, 1, 1)
    shutil.rmtree(machine.root / "sys")

    assert "/dev/dri/renderD128" in machine.read_any().problem


def test_a_partition_without_the_topology_is_not_the_cpu(machine):
    machine.render_node(130, "platform/amdgpu_xcp_1")

    assert "/dev/dri/renderD130" in machine.read_any().problem


def test_cards_of_two_vendors_all_count_until_one_is_named(machine):
    machine.amd(128, 1, 1)
    machine.nvidia(card_line(0))

    assert ids(machine.read_any()) == [gpu(0), at(1)]
    assert ids(machine.read_any(CUDA_VISIBLE_DEVICES=gpu(0))) == [gpu(0)]
