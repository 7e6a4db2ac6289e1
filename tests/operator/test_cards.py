"""Every card is tested, a bad one is remembered, and its node is quarantined: in the simulated cluster."""

import pytest

from parity_operator.cards.marks import node_patch
from parity_operator.kube.api import ApiError
from parity_operator.resources.device import device_name
from parity_operator.resources.kinds import (
    DEVICE,
    EXPERIMENT,
    NODE,
    POD,
    QUARANTINE_CONDITION,
    RUN,
    SCHEDULE,
    SLICE,
    name_of,
)
from parity_operator.resources.settings import QuarantineSettings
from parity_operator.schedules.firing import run_manifest
from parity_runner.pod.facts import condition
from testbed.accelerators.kinds import DRA
from tests.operator.actors import label
from tests.operator.world import DAY, SETTINGS, Nights, World

BAD = DRA.uuid("n1", 1)
BOTH = pytest.mark.parametrize("dra", [False, True], ids=["plugin", "dra"])


class Fleet(Nights):
    def __init__(self, dra=False, seed=0, nodes=("n1", "n2"), cards=2, allowed=("default",), **fleet):
        self.dra, self.odd = dra, set()
        super().__init__(seed, nodes, dra, cards=cards, fleet=fleet, spec={"timeouts": {"scheduling": "3m"}})
        quarantine = QuarantineSettings.model_validate({"namespaces": allowed, "allowTaints": True})
        self.settings = SETTINGS.model_copy(update={"quarantine": quarantine})
        self.actors.output = lambda card, experiment: "odd" if card in self.odd else "usual"
        self.restart_operator()

    def fit(self, name, cards):
        if not self.dra:
            return super().fit(name, cards)
        self.actors.cards[name] = cards
        if old := self.store.get(SLICE, name):
            self.store.remove(old)
        devices = [{"name": each, "attributes": {"uuid": {"string": each}}} for each in cards]
        spec = {"driver": DRA.resource, "nodeName": name, "pool": {"name": name, "generation": 1}, "devices": devices}
        return self.store.create(SLICE, {"metadata": {"name": name}, "spec": spec})

    def test_node(self, node):
        return self.ended(self.store.create(RUN, run_manifest(self.schedule, None, node)))

    def card(self, identity=BAD):
        return self.store.get(DEVICE, device_name(identity))["status"]

    def marks(self, node="n1"):
        self.idle()
        found = self.store.get(NODE, node)
        return condition(found, QUARANTINE_CONDITION).get("status"), len(found.get("spec", {}).get("taints", ()))

    def is_green(self):
        return condition(self.schedule, "Passed")["status"] == "True"


def result(status):
    return status["verdict"], *status["reasons"]


def covered(status):
    return sorted(card for each in status["targets"] if each["state"] != "NotCovered" for card in each["devices"])


def uncovered(status):
    return sorted((*each["devices"], *each["reasons"]) for each in status["targets"] if each["state"] == "NotCovered")


@BOTH
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.thorough(but=["0-plugin", "1-dra"])
def test_each_card_is_tested_once_a_night_however_often_the_operator_restarts(dra, seed):
    world = Fleet(dra, seed, cards=3)
    world.after_each_move = lambda: world.chance.random() < 0.01 and world.restart_operator()
    every = sorted(card for cards in world.actors.cards.values() for card in cards)

    for night in (1, 2):
        status = world.night()
        assert (result(status), covered(status), status["cards"]) == (("Pass",), every, 6)
        assert sorted(entry[3] for entry in world.actors.measured) == sorted(every * 2 * night)
    assert {each["status"]["verdict"] for each in world.store.all(DEVICE)} == {"Pass"}
    assert not world.children()


def test_the_other_cards_are_free_again_while_one_is_measured():
    world = World(cards=4)
    world.actors.outcome = lambda order: None
    world.submit("x", accelerator={"type": "nvidia", "nodeName": "n1", "deviceIds": [BAD]})
    world.reach("x", step="Measuring")
    world.run_until(lambda: [pod["device"] for pod in world.store.all(POD) if pod.get("holds")] == [BAD])


def test_an_experiment_waits_for_its_card_and_keeps_no_other_meanwhile():
    world = World(cards=4)
    world.actors.busy = {BAD}
    world.submit("x", accelerator={"type": "nvidia", "nodeName": "n1", "deviceIds": [BAD]})
    world.run_until(lambda: f"it needs {BAD}" in world.status("x").get("obstacle", ""))
    world.run_until(lambda: not [pod for pod in world.store.all(POD) if label(pod) == "keeper"], 200)
    world.actors.busy = set()

    assert world.reach("x", step="Done")["devices"] == [BAD]


def test_a_card_that_a_tenant_has_counts_against_the_coverage_whether_its_name_is_known_or_not():
    world = Fleet()
    world.actors.busy = {BAD}
    first = world.night()
    world.actors.busy = set()
    assert result(world.night()) == ("Pass",)
    world.actors.busy = {BAD}
    third = world.night()

    assert (result(first), uncovered(first)) == (("Inconclusive", "NotCovered"), [("Busy",)])
    assert (result(third), uncovered(third)) == (("Inconclusive", "NotCovered"), [(BAD, "Busy")])
    assert len(series := world.series()) == len(set(series))


@BOTH
def test_a_bad_card_is_named_remembered_quarantined_and_released(dra):
    world = Fleet(dra, quarantine={"taint": True}, minCoverage=0.25)
    world.night()
    world.odd = {BAD}
    status = world.night()

    assert result(status) == ("Fail", "OddDevice")
    assert [(*each["devices"], each["isControl"]) for each in status["retests"]] == [
        (BAD, False),
        (DRA.uuid("n1", 0), True),
    ]
    assert (world.card()["verdict"], world.card()["blamed"], world.card()["report"]) == ("Fail", True, status["report"])
    (own,) = (each["status"] for each in world.store.all(EXPERIMENT) if "inFleet" in each["status"])
    assert (own["verdict"], own["devices"], own["inFleet"]["reasons"]) == ("Pass", [BAD], ["OddDevice"])
    assert (world.marks(), world.marks("n2")) == (("True", 1), (None, 0))

    world.cordon("n1")
    world.restart_operator()
    assert (result(world.night()), world.is_green()) == (("Fail", "KnownBadDevice"), False)
    world.fit("n1", [DRA.uuid("n1", 0)])
    assert result(world.test_node("n1")) == ("Fail", "KnownBadDevice")
    assert (world.card()["verdict"], world.card()["presence"], world.marks()) == ("Fail", "Missing", ("True", 1))
    assert ("parity_device_state", "default", "n1", BAD, "Missing") in world.series()

    world.fit("n1", [DRA.uuid("n1", 0), BAD])
    world.odd = set()
    world.idle()
    assert result(world.test_node("n1")) == ("Pass",)
    assert (world.card()["verdict"], world.card()["presence"], world.marks()) == ("Pass", "Present", ("False", 0))
    assert world.schedule["status"]["lastVerdict"] == "Fail"
    writes = world.store.writes
    world.idle(600)
    assert world.store.writes == writes


@pytest.mark.parametrize(
    ("output", "reason"),
    [
        (lambda card, experiment: "odd", "OutputDrifted"),
        (lambda card, experiment: "usual" if card == BAD else "odd", "OutputDrifted"),
        (lambda card, experiment: "odd" if card in (BAD, DRA.uuid("n2", 0)) else "usual", "FleetSplit"),
        (lambda card, experiment: "odd" if card == BAD else "all new", "OddDevice"),
        (lambda card, experiment: "odd" if card == BAD and "-r" not in experiment else "usual", "NotRepeatable"),
        (lambda card, experiment: "odd" if card == BAD or "-r" in experiment else "usual", "OutputDrifted"),
    ],
    ids=["all", "all but one", "a split", "amid a drift", "not again", "the control too"],
)
def test_a_fault_that_is_not_shown_to_be_one_cards_fails_and_quarantines_nothing(output, reason):
    world = Fleet(dra=True, quarantine={"taint": True, "maxNodes": 5})
    world.night()
    world.actors.output = output

    assert result(world.night())[:2] == ("Fail", reason)
    assert (world.marks(), world.marks("n2"), world.schedule["status"]["quarantine"]) == ((None, 0), (None, 0), [])


@pytest.mark.parametrize(
    ("quarantine", "allowed", "states", "marks"),
    [
        ({}, ["default"], ["Marked", "OverBudget"], ("True", 0)),
        ({"dryRun": True, "taint": True}, ["default"], ["DryRun", "OverBudget"], (None, 0)),
        ({"maxNodes": 2}, ["another"], ["NotPermitted"] * 2, (None, 0)),
    ],
)
def test_quarantine_keeps_to_its_budget_its_dry_run_and_its_rights(quarantine, allowed, states, marks):
    world = Fleet(dra=True, cards=3, allowed=allowed, quarantine=quarantine)
    world.odd = {BAD, DRA.uuid("n2", 1)}
    world.night()

    assert [each["state"] for each in world.schedule["status"]["quarantine"]] == states
    assert (world.marks(), world.marks("n2")) == (marks, (None, 0))


@pytest.mark.parametrize("gone", ["card", "schedule"])
def test_retiring_the_card_or_deleting_the_schedule_lifts_the_quarantine(gone):
    world = Fleet(dra=True, quarantine={"taint": True})
    world.odd = {BAD}
    world.night()
    assert world.marks() == ("True", 1)
    world.store.delete(world.schedule if gone == "schedule" else world.store.get(DEVICE, device_name(BAD)))
    world.idle()

    assert world.marks() == ("False", 0)


@BOTH
@pytest.mark.thorough(but=["dra"])
def test_a_replaced_card_is_missing_until_it_is_retired_and_its_successor_is_tested(dra):
    world, new = Fleet(dra), DRA.uuid("spare", 0)
    world.night()
    world.fit("n1", [DRA.uuid("n1", 0), new])
    world.idle()

    for _ in range(2):
        status = world.night()
        assert (result(status), uncovered(status)) == (("Inconclusive", "NotCovered"), [(BAD, "Missing")])
        assert new in covered(status)
    assert world.schedule["status"]["missingDevices"] == 1
    world.store.delete(world.store.get(DEVICE, device_name(BAD)))
    world.idle()
    assert (result(world.night()), world.is_green()) == (("Pass",), True)


@BOTH
def test_a_sample_takes_the_card_that_has_waited_longest_and_forgets_no_fail(dra):
    world = Fleet(dra, sample=1)
    lap = [world.night() for _ in range(4)]
    order = [covered(each)[0] for each in lap]
    assert len(set(order)) == 4
    assert "It tested 1 of the pool's 4 cards." in lap[0]["message"]

    world.odd = {order[0]}
    failed, after = world.night(), world.night()
    assert (covered(failed), covered(after)) == ([order[0]], [order[1]])
    assert (result(failed), result(after)) == (("Fail", "OutputDrifted"), ("Fail", "KnownBadDevice"))


def test_a_node_that_never_gives_a_card_does_not_use_up_every_sample():
    world = Fleet(sample=1, cards=1)
    world.cordon("n1")

    assert [result(world.night())[0] for _ in range(4)] == ["Inconclusive", "Pass"] * 2


def test_a_bad_card_cannot_clear_itself_where_there_is_nothing_to_compare_it_with():
    world = Fleet(dra=True, minCoverage=0)
    world.odd = {BAD}
    world.night()
    world.fit("n1", [BAD])
    world.cordon("n2")
    status = world.night()

    assert (result(status), status["becameBaseline"], world.card()["verdict"]) == (
        ("Fail", "KnownBadDevice"),
        False,
        "Fail",
    )


def test_a_drift_that_was_accepted_is_held_against_no_card():
    world = Fleet(dra=True, minCoverage=0.5)
    world.night()
    world.actors.output = lambda card, experiment: "new"
    world.night()
    assert world.schedule["status"]["failedDevices"] == 4
    world.edit(acceptedRun=world.made[-1])
    world.idle(moves=400)
    world.cordon("n1")

    assert (result(world.night()), world.is_green(), world.card()["verdict"]) == (("Pass",), True, "Inconclusive")
    world.edit(suspend=True)
    world.idle()
    assert [each[0] for each in world.actors.archived].count("accept") == 1


def test_a_fail_outlives_a_run_that_is_deleted_before_its_end():
    world = Fleet(dra=True, maxParallel=1)
    world.actors.mismatch = lambda: "reported"
    world.store.pass_time(DAY)
    world.run_until(lambda: any(each.get("status") for each in world.store.all(DEVICE)))
    world.store.delete(world.runs()[0])
    world.idle()

    assert (world.schedule["status"]["failedDevices"], condition(world.schedule, "Passed")["status"]) == (1, "False")


def test_one_node_is_compared_with_the_baseline_and_never_becomes_it():
    world = Fleet(dra=True)

    assert result(world.test_node("n1")) == ("Inconclusive", "NotComparable")
    assert "baseline" not in world.schedule["status"]
    assert uncovered(world.test_node("absent")) == [("NoDevice",)]


def test_a_node_that_joins_or_gets_another_driver_is_tested_once():
    world = Fleet(testChangedNodes=True, cards=1)
    world.night()
    world.after_each_move = lambda: world.chance.random() < 0.01 and world.restart_operator()

    def after_driver(version):
        node = world.store.get(NODE, "n1")
        node["metadata"]["labels"] = {"nvidia.com/cuda.driver-version.full": version} if version else {}
        world.store.changed(node)
        world.idle(moves=700)
        return len(world.made) - 1

    world.add_node("n3", 1)
    assert [after_driver(each) for each in (None, "580", None, "580", "590", "580")] == [1, 2, 2, 2, 3, 4]
    assert {each["spec"].get("node") for each in world.runs()} == {None, "n1", "n3"}
    assert world.card(DRA.uuid("n3", 0))["verdict"] == "Pass"
    assert world.schedule["status"]["lastRun"] == name_of(world.runs()[0])


def test_a_plugin_that_offers_each_card_twice_has_each_tested_once():
    world = Fleet(nodes=["n1"])
    world.fit("n1", world.actors.cards["n1"] * 2)
    status = world.night()

    assert (result(status), len(status["targets"]), status["cards"]) == (("Pass",), 2, 2)


def test_a_card_that_leaves_the_baseline_in_a_tie_is_remembered():
    world = Fleet(dra=True, sample=2)
    world.night(), world.night()
    world.odd = {BAD}

    assert result(world.night()) == ("Fail", "FleetSplit", "OutputDrifted")
    assert result(world.night()) == ("Fail", "KnownBadDevice")


def test_an_earlier_pass_does_not_excuse_a_later_fail_of_another_run():
    world = Fleet(dra=True)
    world.actors.outcome = lambda order: None if order.owner.endswith("-3") else "Complete"
    world.store.pass_time(DAY)
    world.run_until(lambda: any(each.get("status", {}).get("progress") == "3/4" for each in world.runs()))
    (nightly,) = world.runs()
    world.actors.mismatch = lambda: "reported"
    assert result(world.test_node("n1")) == ("Fail", "BatchDependent")
    world.actors.mismatch, world.actors.outcome = lambda: None, lambda order: "Complete"

    assert (result(status := world.ended(nightly)), status["becameBaseline"]) == (("Fail", "KnownBadDevice"), False)


def test_an_odd_card_outlives_a_run_that_is_deleted_during_its_retest():
    world = Fleet(dra=True)
    world.odd = {BAD}
    world.actors.outcome = lambda order: None if "-r" in order.owner else "Complete"
    world.store.pass_time(DAY)
    world.run_until(lambda: any(each.get("status", {}).get("retests") for each in world.runs()))
    world.idle()
    world.store.delete(world.runs()[0])

    assert (world.card()["verdict"], world.card()["reasons"]) == ("Fail", ["OddDevice"])


def test_a_card_that_vanishes_before_it_has_a_name_is_not_covered():
    world = Fleet(nodes=["n1"], cards=3)
    world.store.pass_time(DAY)
    world.run_until(lambda: any(each.get("status", {}).get("targets") for each in world.runs()))
    world.fit("n1", world.actors.cards["n1"][:2])
    status = world.ended(world.runs()[0])

    assert (result(status), uncovered(status)) == (("Inconclusive", "NotCovered"), [("Missing",)])


def test_two_runs_at_once_each_test_every_card():
    world = Fleet(nodes=["n1"], cards=3)
    world.schedule["spec"]["template"]["spec"]["timeouts"]["scheduling"] = "1h"
    runs = [world.store.create(RUN, run_manifest(world.schedule, None, suffix=each)) for each in "ab"]

    assert [covered(world.ended(each)) for each in runs] == [sorted(world.actors.cards["n1"])] * 2


def test_a_node_that_loses_the_pools_label_stays_in_quarantine():
    world = Fleet(dra=True, nodes=["n1"], cards=3, nodeSelector={"name": "n1"}, quarantine={"taint": True})
    world.odd = {BAD}
    world.night()
    node = world.store.get(NODE, "n1")
    node["metadata"]["labels"] = {}
    world.store.changed(node)

    assert world.marks() == ("True", 1)


def test_another_installation_leaves_the_marks_alone():
    world = Fleet(dra=True, quarantine={"taint": True})
    world.odd = {BAD}
    world.night()
    assert world.marks() == ("True", 1)
    other = world.settings.model_copy(update={"lease": SETTINGS.lease.model_copy(update={"name": "other"})})

    assert node_patch(world.cache.all(NODE)[0], [], other, world.store.now) is None
    assert node_patch(world.cache.all(NODE)[0], [], world.settings, world.store.now)


def test_a_pass_clears_the_blame_of_a_schedule_that_is_gone():
    world = Fleet(dra=True)
    world.odd = {BAD}
    world.night()
    world.odd = set()
    world.store.delete(world.schedule)
    renamed = {"metadata": {"name": "renamed", "namespace": "default"}, "spec": world.schedule["spec"]}
    world.schedule = world.store.create(SCHEDULE, renamed)
    world.idle()

    assert (result(world.night()), world.card()["verdict"]) == (("Pass",), "Pass")


def test_one_node_under_per_pod_does_not_pass_for_the_cards_that_it_could_not_choose():
    world = Fleet()
    world.schedule["spec"]["template"]["spec"]["accelerator"]["allocation"] = "PerPod"

    assert uncovered(world.test_node("n1")) == [("Unsuitable",)]


def test_keepers_do_not_wait_long_for_a_server_that_cannot_start():
    world = World(cards=4)
    world.store.refuse = lambda body: ApiError(403, "exceeded quota") if "-servers-" in str(body["metadata"]) else None
    world.submit("x", accelerator={"type": "nvidia", "nodeName": "n1", "deviceIds": [BAD]})
    world.reach("x", step="Starting")
    world.store.pass_time(61)

    world.run_until(lambda: not [pod for pod in world.store.all(POD) if label(pod) == "keeper"], 200)
