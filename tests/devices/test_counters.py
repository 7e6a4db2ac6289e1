"""counters.sh on each vendor's files, and the two ways in which the runner gets its output."""

import asyncio
import os
import socket
from contextlib import ExitStack

import pytest

from parity_runner.devices.counters import Card, Reading
from parity_runner.devices.reading import read_here, reading_of
from parity_runner.pod import cards
from tests.devices.machine import NODE, Machine, card_line, gpu, uuid

SERVER = os.getpid()


@pytest.fixture
def hold(machine):
    """This process stands for the server, and opens device files."""
    with ExitStack() as stack:
        yield lambda name: stack.enter_context(machine.write(name).open()).fileno()


def test_a_machine_without_cards_has_no_counters(machine):
    machine.render_node(128, "pci0000:00/0000:00:02.0", vendor="0x8086")

    assert machine.counters(SERVER) == Reading()


def test_rngd(machine, hold):
    machine.rngd(1, pe_occupancy="0\n" * 7 + "0")
    machine.rngd(2, given=False, pe_occupancy="1\n" * 7 + "1")
    files = {"busname": "0000:17:00.0", "throttle_reason": "Throttle reason = 0x00000043", "device_state": "2"}
    machine.rngd(13, pe_occupancy="1\n1\n0\n0\n0\n0\n0\n0", **files)
    for core, cycles in enumerate(("0x10", "0xff", "0x7")):
        machine.write(f"sys/class/rngd_mgmt/rngd!npu13pe{core}/metrics", f"CycleCount: 0x999\nTaskCycleCount: {cycles}")
    for name, text in {"1_label": "AMBIENT", "1_input": "60000", "2_label": "PEAK", "2_input": "45500"}.items():
        machine.write(f"sys/bus/pci/devices/0000:17:00.0/hwmon/hwmon4/temp{name}", f"{text}\n")
    hold("dev/rngd/npu13pe0-3")

    free, used = sorted(machine.counters(SERVER).cards, key=lambda card: card.id)

    assert free == Card(id=uuid(1).upper(), kind="rngd", by_server=False, occupied_cores=0, task_cycles=0)
    assert (used.id, used.by_server, used.occupied_cores, used.task_cycles) == (uuid(13).upper(), True, 2, 0x10F)
    assert (used.celsius, used.throttling, used.fault) == (45.5, ["thermal", "power cap"], 'device_state "2"')


def test_an_rngd_card_that_the_server_reached_by_another_path_is_read(machine, hold):
    machine.rngd(2, given=False)
    hold("host/dev/rngd/npu2pe4-7")

    assert machine.counters(SERVER).cards == [Card(id=uuid(2).upper(), kind="rngd", by_server=True)]


@pytest.mark.parametrize("text", ["", "busy", "0\n2", "-1"])
def test_occupancy_in_another_form_is_unread_and_not_idle(machine, text):
    machine.rngd(0, pe_occupancy=text)

    assert machine.counters().cards[0].occupied_cores is None


def test_amd(machine, hold):
    for minor, bus in ((128, 5), (129, 6)):
        machine.amd(minor, bus, minor - 126)
    machine.amd(130, 7, 4, given=False)
    files = {
        "mem_info_vram_used": str(3 << 30),
        "mem_info_gtt_used": str(16 << 20),
        "gpu_busy_percent": "97",
        "ras/umc_err_count": "ue: 1\nce: 20\nde: 5",
        "ras/gfx_err_count": "ue: 0\nce: 3",
        "hwmon/hwmon2/temp2_label": "junction",
        "hwmon/hwmon2/temp2_input": "71000",
    }
    for name, text in files.items():
        machine.write(f"sys/class/drm/renderD128/device/{name}", f"{text}\n")
    for minor, kib in ((128, 3 << 20), (129, 2048)):
        machine.write(f"proc/{SERVER}/fdinfo/{hold(f'dev/dri/renderD{minor}')}", f"drm-memory-vram:\t{kib} KiB\n")

    used, only_opened = machine.counters(SERVER).cards

    assert used.id == machine.read("amd", count=2).devices[0].id
    assert (used.by_server, used.memory_mib, used.busy_percent, used.celsius) == (True, 3088, 97, 71)
    assert used.errors == {"uncorrected": 1, "corrected": 23}
    assert only_opened == Card(id=f"{NODE}/0000:06:00.0", kind="amd", by_server=False)


def test_an_old_nvidia_driver_gives_what_it_has(machine):
    machine.nvidia(card_line(0))
    machine.answer("memory.used", 0, "512, [N/A]")
    machine.answer("temperature.gpu", 0, "40, [N/A], [N/A]")
    machine.answer("clocks_throttle_reasons.active", 0, "0x0000000000000005")

    assert machine.counters().cards == [
        Card(id=gpu(0), kind="nvidia", memory_mib=512, celsius=40, throttling=["power cap"])
    ]


@pytest.mark.parametrize(
    ("opens", "listed", "by_server"),
    [
        (True, SERVER, [True, False]),
        (True, 4_000_000, [None, None]),
        (False, SERVER, [False, False]),
    ],
    ids=["listed", "listed by the host's number", "another process has its number on the host"],
)
def test_nvidia_work_is_the_servers_if_it_is_listed_and_has_a_card_open(machine, hold, opens, listed, by_server):
    machine.nvidia(card_line(0), card_line(1))
    for number in (0, 1):
        machine.answer("memory.used", number, "9000, 0")
        (hold if opens else machine.write)(f"dev/nvidia{number}")
    machine.answer("pid", 0, str(listed))

    assert [card.by_server for card in machine.counters(SERVER).cards] == by_server


def test_a_failing_nvidia_smi_is_a_problem_and_other_vendors_are_still_read(machine):
    machine.tool("echo 'Unable to determine the device handle'; exit 15")
    machine.rngd(0)

    reading = machine.counters()

    assert reading.problem == 'nvidia-smi failed with status 15: "Unable to determine the device handle"'
    assert [card.kind for card in reading.cards] == ["rngd"]


@pytest.mark.parametrize("cells", ["nan, inf", "1e999, 0", "9" * 400 + ", 0", "", "1, 2, 3", "[N/A], [N/A]"])
def test_what_is_no_number_is_unread(cells):
    (card,) = reading_of(NODE, f"memory={gpu(0)}, {cells}\nmemory_status=0\nend").cards

    assert card.memory_mib is None


def test_a_reading_that_was_cut_short_has_no_cards():
    reading = reading_of(NODE, f"memory={gpu(0)}, 0, 0\nmemory_status=0\n")

    assert (reading.cards, reading.problem.startswith("the reader did not finish")) == ([], True)


def test_a_local_reader_that_hangs_is_given_up(tmp_path):
    machine = Machine(tmp_path)
    machine.rngd(0)
    os.mkfifo(tmp_path / "sys/class/rngd_mgmt/rngd!npu0mgmt/pe_occupancy")

    reading = asyncio.run(read_here(NODE, {}, root=str(tmp_path), timeout=0.3))

    assert reading == Reading(problem="the reader gave no answer in 0.3s")


@pytest.mark.parametrize(("listens", "words"), [(True, "gave no answer"), (False, "could not be reached")])
def test_a_pod_that_does_not_answer_is_given_up(monkeypatch, listens, words):
    monkeypatch.setattr(cards, "_CONNECT_SECONDS", 3 if listens else 0.1)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        if listens:
            silent.listen()

        reading = asyncio.run(cards.ask_for_reading(NODE, *silent.getsockname(), "key", timeout=0.1))

    assert words in reading.problem
