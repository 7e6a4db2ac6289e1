"""One bad card among a node's eight, by the drivers' own record. Each class's tests run in order.

Under DRA, `make test` offers only three of them.
"""

import pytest

from parity_operator.resources.device import device_name
from parity_operator.resources.kinds import QUARANTINE_CONDITION, QUARANTINE_TAINT
from parity_runner.pod.facts import condition
from testbed.accelerators.drivers import offer
from testbed.accelerators.kinds import DEVICES_PER_NODE, DRA, PLUGIN
from testbed.accelerators.servers import on_its_cards
from testbed.api import Api
from tests.support.fleet import Fleet, Slices, with_faults_by_card
from tests.support.pods import eventually, in_pods, shared_directory
from tests.support.specs import OTHER_OUTPUT, schedule

pytestmark = [pytest.mark.cluster, pytest.mark.timeout(900)]

NODE, BAD = "node-c", 5
ALL, FEW = range(DEVICES_PER_NODE), (0, 1, BAD)


@pytest.fixture(scope="class")
def fleet(request, site, scripted, tmp_path_factory):
    kind = request.cls.kind
    offer(site.cluster, kind)
    site.install_chart(f"quarantine.namespaces={{{site.namespace}}}", "quarantine.allowTaints=true")
    here, there = shared_directory(scripted, "faults")
    (here / kind.uuid(NODE, BAD)).write_text(OTHER_OUTPUT)
    fleet = Fleet(f"by-{kind.name}", site, here, tmp_path_factory.mktemp("cards"))
    template = with_faults_by_card(site, kind, in_pods("x", accelerator={"type": kind.type}, shareNode=True), there)
    if kind is PLUGIN:
        on_its_cards(site, kind, template)
    settings = {"nodeSelector": {"kubernetes.io/hostname": NODE}, "quarantine": {"taint": True}, "minCoverage": 0.25}
    site.apply(schedule(fleet.name, template, fleet=settings, suspend=True))
    yield fleet
    fleet.remove()
    eventually(lambda: marks(fleet) == ("False", False), "the quarantine to be lifted", 30)


def marks(fleet):
    node = Api(fleet.site.cluster.state).get(f"nodes/{NODE}")
    return condition(node, QUARANTINE_CONDITION).get("status"), QUARANTINE_TAINT in node["spec"].get("taints", ())


def card(fleet, kind):
    return fleet.site.api.get(f"paritydevices/{device_name(kind.uuid(NODE, BAD))}")["status"]


def assert_it_is_named_and_quarantined(fleet, kind, offered=ALL):
    result, status = fleet.night()
    bad, ledger = kind.uuid(NODE, BAD), kind.ledger(fleet.site.cluster.state)

    assert (result.status, status["reasons"], status["cards"]) == (1, ["OddDevice"], len(offered)), result
    expected = {kind.uuid(NODE, at): "Fail" if at == BAD else "Pass" for at in offered}
    assert {each["devices"][0]: each["state"] for each in status["targets"]} == expected, status["targets"]
    for each in (*status["targets"], *status["retests"]):
        grants = (grant for grant in ledger.grants(f"{each['experiment']}-") if "-keeper-" not in grant.owner)
        assert {tuple(grant.devices) for grant in grants} == {tuple(each["devices"])}
    assert [each["devices"] == [bad] for each in status["retests"]] == [True, False]
    (row,) = (line for line in fleet.site.kubectl("get", "paritydevices").splitlines() if "Fail" in line)
    assert row.split()[:5] == [bad.lower(), NODE, "Fail", "OddDevice", "Present"]
    eventually(lambda: marks(fleet) == ("True", True), "the quarantine", 30)
    return status


@pytest.mark.thorough
class TestUnderADevicePlugin:
    kind = PLUGIN

    def test_it_is_named_and_quarantined(self, fleet):
        assert_it_is_named_and_quarantined(fleet, PLUGIN)


@pytest.mark.second_cluster
class TestUnderDra:
    kind = DRA

    def test_it_is_named_and_quarantined_and_its_page_shows_its_output(self, fleet, pytestconfig):
        slices, offered = Slices(fleet.site, [NODE]), ALL if pytestconfig.getoption("thorough") else FEW
        slices.show({NODE: offered})
        try:
            status = assert_it_is_named_and_quarantined(fleet, DRA, offered)
        finally:
            slices.show({})
        fleet.site.download(status["report"].rpartition("/")[0], fleet.directory)

        assert card(fleet, DRA)["report"] == status["report"]
        assert "It differed again in a retest" in next(fleet.directory.glob("*.html")).read_text()
        assert fleet.kubectl_parity("accept", fleet.name).status == 0

    @pytest.mark.thorough
    def test_it_stays_failed_through_a_run_without_it_a_restart_and_its_removal_and_is_released(self, fleet):
        slices = Slices(fleet.site, [NODE])
        try:
            fleet.patch(fleet={"sample": 1})
            result, status = fleet.night()
            assert (result.status, status["reasons"], status["targets"][0]["state"]) == (1, ["KnownBadDevice"], "Pass")

            fleet.restart_operator()
            slices.show({NODE: [0]})
            eventually(lambda: card(fleet, DRA)["presence"] == "Missing", "the card to be missed", 60)
            assert (card(fleet, DRA)["verdict"], marks(fleet)) == ("Fail", ("True", True))
            assert f'device="{DRA.uuid(NODE, BAD)}",state="Fail"}} 1' in fleet.site.scrape()
            shown = fleet.kubectl_parity("status", fleet.name).stdout
            assert "1 card failed" in shown and f"{NODE} (Tainted)" in shown, shown

            (fleet.faults / DRA.uuid(NODE, BAD)).unlink()
            slices.show({NODE: [0, BAD]})
            fleet.site.kubectl("cordon", NODE)
            result, _ = fleet.night("--node", NODE)
        finally:
            fleet.site.kubectl("uncordon", NODE)
            slices.show({})

        assert (result.status, card(fleet, DRA)["verdict"]) == (0, "Pass"), result
        eventually(lambda: marks(fleet) == ("False", False), "the release", 30)

    @pytest.mark.thorough
    def test_a_fault_on_every_card_quarantines_nothing(self, fleet):
        for at in range(DEVICES_PER_NODE):
            (fleet.faults / DRA.uuid(NODE, at)).write_text(OTHER_OUTPUT)
        fleet.patch(fleet={"sample": 3})
        _, status = fleet.night()

        assert (status["reasons"], status["retests"]) == (["OutputDrifted"], [])
        eventually(lambda: fleet.status["failedDevices"] == 3, "the schedule to count them", 30)
        assert (fleet.status["quarantine"], marks(fleet)) == ([], ("False", False))
