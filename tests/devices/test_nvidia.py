import pytest

from parity_runner.devices import PRESETS, Device
from tests.devices.machine import H100, card_line, gpu, ids, mig, slice_line

VISIBLE = "CUDA_VISIBLE_DEVICES"


def test_a_card_is_its_uuid(machine):
    machine.nvidia(card_line(0))

    reading = machine.read("nvidia")

    assert reading.problem is None
    assert reading.devices == [
        Device(id=gpu(0), model=H100, serial="1652923017960", driver="580.65.06", firmware="96.00.74.00.01")
    ]


def test_details_that_a_card_lacks_are_left_out(machine):
    machine.nvidia(card_line(0))
    machine.write("table", f"{gpu(0)}, [N/A], 580.65.06, [Insufficient Permissions], [N/A]\n")

    assert machine.read("nvidia").devices == [Device(id=gpu(0), model=H100, driver="580.65.06")]


def test_a_mig_slice_stands_in_for_its_card(machine):
    machine.nvidia(card_line(0), slice_line(0), card_line(1), mig_mode="Enabled")

    reading = machine.read("nvidia")

    assert ids(reading) == [mig(0)]
    assert (reading.devices[0].parent, reading.devices[0].sharing) == (gpu(0), "mig")


def test_a_card_in_mig_mode_without_a_slice_is_no_device(machine):
    machine.nvidia(card_line(0), mig_mode="Enabled")

    assert "none of its slices" in machine.read("nvidia").problem


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'Failed to initialize NVML: Unknown Error'; exit 255", 'status 255: "Failed to initialize NVML'),
        (f"echo '{card_line(0)}'; exit 15", "status 15"),
        (f"[ $1 = -L ] && echo '{card_line(0)}'", "status 1"),
        (f"echo '{card_line(0)}'; echo 'Unable to determine the device handle for gpu 0000:3B:00.0'", "handle"),
        ("echo 'GPU 0: Tesla T4 (UUID: GPU-00000000-0000-0000-0000-000000000000)'", "no usable UUID"),
        ("echo 'GPU 0: Tesla T4 (UUID: [Unknown Error])'", "no usable UUID"),
        ("echo 'GPU 0: Tesla T4 (UUID: )'", "no usable UUID"),
        (f"echo '{slice_line(0)}'", "no usable UUID"),
        (f"echo '{card_line(0)}'; echo '{card_line(0)}'", "2 devices have the identity"),
    ],
)
def test_a_doubtful_answer_is_a_problem_and_not_the_cpu(machine, script, words):
    machine.tool(script)

    assert words in machine.read("nvidia").problem
    assert words in machine.read("nvidia", claimed=[Device(id=gpu(0))]).problem
    assert words in machine.read_any().problem


def test_a_card_without_the_tool_is_not_the_cpu(machine):
    machine.write("dev/nvidia3")

    assert "/dev/nvidia3 exists, but nvidia-smi is not on PATH" in machine.read_any().problem


def test_the_tool_without_a_card_is_the_cpu(machine):
    machine.tool("echo 'No devices were found'; exit 6")

    assert ids(machine.read_any()) == ids(machine.read("cpu"))
    assert "no nvidia device was found" in machine.read("nvidia").problem


@pytest.mark.parametrize(
    ("value", "numbers"),
    [("1", [1]), ("2,0", [2, 0]), ("0,", [0]), ("0,2,-1,1", [0, 2]), ("1,7,0", [1]), (gpu(2), [2]), (gpu(1)[:12], [1])],
)
def test_the_variable_chooses_as_cuda_does(machine, value, numbers):
    machine.nvidia(*map(card_line, range(3)))

    assert ids(machine.read("nvidia", {VISIBLE: value}, count=len(numbers))) == list(map(gpu, numbers))


@pytest.mark.parametrize("value", ["0,0", "GPU-0", "GPU-", gpu(9), gpu(0).upper(), "0 1", "all", "0\n,1", "$(id)"])
def test_a_list_that_cannot_be_followed_is_a_problem(machine, value):
    machine.nvidia(card_line(0), card_line(1))

    assert machine.read_any(**{VISIBLE: value}).problem.startswith(VISIBLE)


@pytest.mark.parametrize("value", ["", "-1", "5"])
def test_hiding_every_card_leaves_the_cpu(machine, value):
    machine.nvidia(card_line(0))

    assert ids(machine.read_any(**{VISIBLE: value})) == ids(machine.read("cpu"))
    assert VISIBLE in machine.read("nvidia", {VISIBLE: value}, claimed=[Device(id=gpu(0))]).problem


def test_an_index_among_different_models_needs_pci_order(machine):
    machine.nvidia(card_line(0, "Tesla T4"), card_line(1))

    assert "CUDA_DEVICE_ORDER=PCI_BUS_ID" in machine.read("nvidia", {VISIBLE: "0"}).problem
    assert ids(machine.read("nvidia", {VISIBLE: "0", "CUDA_DEVICE_ORDER": "PCI_BUS_ID"})) == [gpu(0)]
    assert ids(machine.read("nvidia", {VISIBLE: gpu(0)})) == [gpu(0)]
    assert ids(machine.read("nvidia", {VISIBLE: "0,1"}, count=2)) == [gpu(0), gpu(1)]


def test_an_index_is_ambiguous_beside_a_card_in_mig_mode(machine):
    machine.nvidia(card_line(0), card_line(1))
    machine.write("table", f"{gpu(0)}, 1, 580.65.06, 96.00.74.00.01, Enabled\n")

    assert "ambiguous" in machine.read_any(CUDA_VISIBLE_DEVICES="1").problem


def test_one_of_several_slices_is_chosen_by_uuid(machine):
    machine.nvidia(card_line(0), slice_line(0), slice_line(1), mig_mode="Enabled")

    assert "ambiguous" in machine.read("nvidia", {VISIBLE: "1"}).problem
    assert ids(machine.read("nvidia", {VISIBLE: mig(1)})) == [mig(1)]


@pytest.mark.parametrize(
    ("labels", "env", "sharing"),
    [
        ({"nvidia.com/gpu.sharing-strategy": "none"}, {}, None),
        ({"nvidia.com/gpu.sharing-strategy": "time-slicing"}, {}, "time-slicing"),
        ({"nvidia.com/gpu.sharing-strategy": "mps", "nvidia.com/gpu.product": "Tesla-T4-SHARED"}, {}, "mps"),
        ({"nvidia.com/gpu.product": "Tesla-T4-SHARED"}, {}, "time-slicing"),
        ({"cloud.google.com/gke-gpu-sharing-strategy": "time-sharing"}, {}, "time-slicing"),
        ({"cloud.google.com/gke-gpu-sharing-strategy": "mps"}, {}, "mps"),
        ({}, {"CUDA_MPS_PIPE_DIRECTORY": "/mps/pipe"}, "mps"),
    ],
)
def test_sharing_is_recorded(machine, labels, env, sharing):
    machine.nvidia(card_line(0))

    assert machine.read("nvidia", env, labels=labels).devices[0].sharing == sharing
    assert set(labels) <= set(PRESETS["nvidia"].node_labels)


def test_the_tool_is_found_where_gke_keeps_it_and_its_library(machine):
    library = machine.write("usr/local/nvidia/lib64/libnvidia-ml.so.1").parent
    machine.nvidia(card_line(0))
    machine.answer("memory.used", 0, "512, 0")
    tool = machine.root / "bin/nvidia-smi"
    needing = tool.read_text().replace("\n", f'\n[ "$LD_LIBRARY_PATH" = "{library}" ] || exit 12\n', 1)
    machine.write("usr/local/nvidia/bin/nvidia-smi", needing).chmod(0o755)
    tool.unlink()

    assert ids(machine.read("nvidia")) == [gpu(0)]
    assert machine.counters().card(gpu(0)).memory_mib == 512
