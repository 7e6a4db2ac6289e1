"""What three readings of a card say of its use and its health."""

import pytest

from parity_runner.devices import Device
from parity_runner.devices.counters import Card, CardReadings, Reading
from parity_runner.devices.health import health_of
from parity_runner.devices.use import uses

OWN = Device(id="own")


def gpu(mib, by_server=None, busy=0):
    return {"kind": "nvidia", "memory_mib": mib, "by_server": by_server, "busy_percent": busy}


def npu(cores, cycles=0, by_server=None):
    return {"kind": "rngd", "occupied_cores": cores, "task_cycles": cycles, "by_server": by_server}


def readings(on_cpu=False, **cards):
    """Each card is its three moments, of which None could not be read."""
    before, ready, end = (
        Reading(cards=[Card(id=id, **moments[at]) for id, moments in cards.items() if moments[at]]) for at in range(3)
    )
    return CardReadings(on_cpu=on_cpu, before=before, ready=ready, end=end)


SOUND = (gpu(0), gpu(9000), gpu(9000))
OWN_CARD = {
    "memory rises": (SOUND, "Used"),
    "loads at the first request": ((gpu(0), gpu(0), gpu(600)), "Used"),
    "rises beside a tenant": ((gpu(9000), gpu(9600), gpu(9600)), "Used"),
    "is listed while a tenant leaves": ((gpu(9000), gpu(600, True), gpu(600, True)), "Used"),
    "stays empty": ((gpu(0), gpu(3), gpu(3)), "Idle"),
    "stays at a desktop's level": ((gpu(420), gpu(430), gpu(425)), "Idle"),
    "a tenant leaves it empty": ((gpu(9000), gpu(0), gpu(0)), "Idle"),
    "is empty with no first reading": ((None, None, gpu(0)), "Idle"),
    "only a tenant is on it": ((gpu(9000), gpu(9000, False), gpu(9000, False, busy=90)), "Idle"),
    "somebody is on it": ((gpu(9000), gpu(9000), gpu(9000)), "Unknown"),
    "a tenant comes": ((gpu(0), gpu(9000, False), gpu(9000, False)), "Unknown"),
    "works in memory that is not counted": ((gpu(0), gpu(0), gpu(0, busy=40)), "Unknown"),
    "unloads after the last wave": ((gpu(0), gpu(9000), gpu(0)), "Unknown"),
    "is full with no first reading": ((None, gpu(9000), gpu(9000)), "Unknown"),
    "has no last reading": ((gpu(0), gpu(0), None), "Unknown"),
    "reports no memory": ((gpu(None), gpu(None), gpu(None)), "Unknown"),
    "cores run tasks": ((npu(0), npu(8, 5), npu(8, 90)), "Used"),
    "cores are opened anew": ((npu(0), npu(8, 90), npu(8, 5)), "Used"),
    "cores are taken at the first request": ((npu(0), npu(0), npu(8, 5)), "Used"),
    "cores beside a tenant's": ((npu(4, 1), npu(4, 5, True), npu(4, 9, True)), "Used"),
    "cores stay free": ((npu(0), npu(0), npu(0)), "Idle"),
    "cores are held and run nothing": ((npu(0), npu(8, 5, True), npu(8, 5, True)), "Idle"),
    "cores were taken before": ((npu(8, 1), npu(8, 5), npu(8, 9)), "Unknown"),
    "cycles cannot be read": ((npu(0), npu(8, None), npu(8, None)), "Unknown"),
    "cores are let go": ((npu(0), npu(8, 5), npu(0)), "Unknown"),
}


@pytest.mark.parametrize(("moments", "use"), OWN_CARD.values(), ids=OWN_CARD)
def test_the_servers_own_card(moments, use):
    assert [each.use for each in uses([OWN], readings(own=moments))] == [use]


OTHER_CARD = {
    "the server is on it": ((gpu(0), gpu(600, True), gpu(600, True)), "Foreign"),
    "the server was on it": ((npu(0), npu(8, 1, True), npu(0)), "Foreign"),
    "somebody comes": ((gpu(0), gpu(600), gpu(600)), "Unknown"),
    "a tenant comes": ((gpu(0), gpu(600, False), gpu(600, False)), None),
    "a tenant comes later": ((gpu(0), gpu(0), gpu(600)), None),
    "a tenant works": ((npu(8, 1), npu(8, 5), npu(8, 9)), None),
    "it is idle": ((gpu(0), gpu(0), gpu(0)), None),
}


@pytest.mark.parametrize(("moments", "use"), OTHER_CARD.values(), ids=OTHER_CARD)
def test_another_card_of_the_node(moments, use):
    found = {each.id: each.use for each in uses([OWN], readings(own=SOUND, other=moments))}

    assert (found["own"], found.get("other")) == ("Used", use)


def test_a_server_on_the_cpu_may_leave_every_card_idle_and_may_use_none():
    idle, held = (gpu(0), gpu(0), gpu(0)), (gpu(0), gpu(600, True), gpu(600, True))

    assert [(each.id, each.use) for each in uses([OWN], readings(True, a=idle, b=held))] == [("b", "Foreign")]


@pytest.mark.parametrize(
    ("device", "moments", "use"),
    [
        (Device(id="slice", parent="own", sharing="mig"), (gpu(0), gpu(0), gpu(0)), "Unknown"),
        (Device(id="slice", parent="own", sharing="mig"), (gpu(0), gpu(9, True), gpu(600, True)), "Unknown"),
        (Device(id="own", sharing="time-slicing"), SOUND, "Unknown"),
        (Device(id="own", sharing="mps"), (gpu(0), gpu(0), gpu(0)), "Unknown"),
        (Device(id="own", sharing="time-slicing"), (gpu(0), gpu(600, True), gpu(600, True)), "Used"),
        (Device(id="own", sharing="partition"), (npu(4, 1), npu(4, 5), npu(4, 9)), "Unknown"),
        (Device(id="own", sharing="partition"), (npu(0), npu(4, 5, True), npu(4, 9, True)), "Used"),
    ],
)
def test_a_shared_cards_counters_prove_nothing_by_themselves(device, moments, use):
    assert [each.use for each in uses([device], readings(own=moments))] == [use]


def test_health_is_what_changed_in_the_block():
    def card(celsius, errors, seconds, now):
        slowed = {"thermal": seconds, "power cap": 7.0}
        return gpu(0) | {"celsius": celsius, "errors": errors, "throttled_seconds": slowed, "throttling": now}

    moments = (
        card(30, {"uncorrected": 4, "corrected": 9}, 1.0, ["before the start"]),
        card(41, {"uncorrected": 5, "corrected": 9}, 2.0, []),
        card(88, {"uncorrected": 5, "corrected": 2}, 4.5, ["power brake"]),
    )
    (health,) = health_of([OWN], readings(own=moments))

    assert (health.celsius, health.throttling, health.throttled_seconds) == ((41, 88), ["power brake", "thermal"], 2.5)
    assert health.new_errors == {"uncorrected": 1, "corrected": 2}


def test_health_that_was_not_read_is_not_good_health():
    (health,) = health_of([OWN], readings(own=SOUND))

    assert (health.celsius, health.throttling, health.new_errors) == ((None, None), None, None)
