"""Every block runs on one physical device, by the test drivers' own record, while other pods compete for it."""

import pytest

from testbed.accelerators.audit import disagreements
from testbed.accelerators.cards import plant
from testbed.accelerators.drivers import offer
from testbed.accelerators.kinds import DRA, PLUGIN
from testbed.accelerators.servers import on_its_cards
from testbed.accelerators.tenants import tenants
from testbed.images import LLAMA, PRODUCT
from tests.support.pods import eventually, in_pods, shared_directory
from tests.support.specs import arm, fault

pytestmark = pytest.mark.cluster

CROWDED, QUIET = "node-b", "node-a"


@pytest.fixture(scope="module")
def ledgers(site):
    return {kind: offer(site.cluster, kind) for kind in (PLUGIN, DRA)}


@pytest.fixture
def on(site, ledgers):
    def on(kind, node, name, *arms, retries=0, conduct="sound", **accelerator):
        accelerator = {"type": kind.type, "nodeName": node, **accelerator}
        manifest = in_pods(name, *arms, accelerator=accelerator, shareNode=True, retries=retries)
        on_its_cards(site, kind, manifest, conduct)
        return manifest

    return on


def assert_use_is_proven(run, summary):
    assert "not known whether" not in run.status["message"]
    for block in summary["blocks"]:
        readings = block["provenance"]["cardReadings"]
        for moment in ("before", "ready", "end"):
            cards = readings[moment]["cards"]
            assert sorted(card["id"] for card in cards) == block["devices"]
            assert {bool(card["occupiedCores"] or card["memoryMib"]) for card in cards} == {moment != "before"}
            assert {card["celsius"] for card in cards} == {41}


def devices_of(blocks):
    return {tuple(sorted(block["devices"])) for block in blocks}


def assert_unproven(run):
    summary = run.summary()
    assert summary["verdict"] == run.status["verdict"] == "Inconclusive"
    assert "DeviceUnproven" in [finding["reason"] for finding in summary["findings"]]
    return summary


def test_amid_other_tenants_hold_keeps_one_card_and_a_pod_per_block_does_not(site, submit, on, ledgers):
    ledger = ledgers[PLUGIN]
    other_build = arm("b", image=LLAMA, env=[{"name": "BUILD", "value": "b"}])
    with tenants(site.cluster, PLUGIN, CROWDED):
        held = submit(on(PLUGIN, CROWDED, "held", arm("a"), other_build))
        for number in range(5):
            loose = submit(on(PLUGIN, CROWDED, f"loose-{number}", allocation="PerPod"))
            verdict = loose.finished()["verdict"]
            # By luck it may get its card back.
            if len({tuple(grant.devices) for grant in ledger.grants(loose.prefix)}) > 1:
                break
            assert verdict == "Pass"
        summary, unheld = held.summary(), assert_unproven(loose)

    blocks = summary["blocks"]
    assert (held.status["allocation"], summary["verdict"]) == ("Hold", "Pass"), summary["findings"]
    assert disagreements(blocks, ledger, held.prefix) == []
    assert_use_is_proven(held, summary)
    assert_use_is_proven(loose, unheld)
    assert len(ledger.grants(held.prefix)) >= len(blocks) == 4
    assert (held.status["node"], held.status["devices"]) == (CROWDED, blocks[0]["devices"])
    launches = [(block["provenance"]["image"], block["provenance"]["env"].get("BUILD")) for block in blocks]
    assert launches == [(PRODUCT, None), (LLAMA, "b"), (LLAMA, "b"), (PRODUCT, None)]
    assert len({block["provenance"]["imageDigest"] for block in blocks}) == 2

    first, second = (grant.devices for grant in ledger.grants(loose.prefix))
    assert first != second
    assert [block["devices"] for block in unheld["blocks"]] == [first, second]


def test_amid_other_tenants_dra_keeps_one_device(site, submit, on, ledgers):
    with tenants(site.cluster, DRA, CROWDED):
        run = submit(on(DRA, CROWDED, "claimed", arm("a"), arm("b")))
        summary = run.summary()

    assert (run.status["allocation"], summary["verdict"]) == ("DRA", "Pass"), summary["findings"]
    assert len(summary["blocks"]) == 4
    assert disagreements(summary["blocks"], ledgers[DRA], run.prefix) == []
    assert len(ledgers[DRA].grants(run.prefix)) == 1
    assert_use_is_proven(run, summary)
    assert (run.status["node"], run.status["devices"]) == (CROWDED, summary["blocks"][0]["devices"])


@pytest.mark.thorough
def test_count_and_device_ids_choose_the_devices(submit, on, ledgers):
    chosen = DRA.uuid(CROWDED, 5)
    pairs = {kind: submit(on(kind, QUIET, f"pair-{kind.name}", count=2)) for kind in ledgers}
    picked = submit(in_pods("picked", accelerator={"type": DRA.type, "deviceIds": [chosen]}, shareNode=True))

    for kind, run in pairs.items():
        summary = run.summary()
        (granted,) = {tuple(grant.devices) for grant in ledgers[kind].grants(run.prefix)}
        assert (summary["verdict"], len(granted), devices_of(summary["blocks"])) == ("Pass", 2, {granted})
        assert {block["node"] for block in summary["blocks"]} == {QUIET}
        assert_use_is_proven(run, summary)
    summary = picked.summary()
    assert (summary["verdict"], devices_of(summary["blocks"])) == ("Pass", {(chosen,)})
    assert [(grant.node, grant.devices) for grant in ledgers[DRA].grants(picked.prefix)] == [(CROWDED, [chosen])]
    # Its pod has none of the driver's files.
    assert f"It is not known whether the server used {chosen}" in picked.status["message"]


def test_a_card_whose_identity_changes_or_cannot_be_read_never_passes(site, submit, on, ledgers):
    plant(site.cluster.state, "changing-", "changing")
    plant(site.cluster.state, "unreadable-", "unreadable")
    changing, unreadable = (submit(on(PLUGIN, QUIET, name)) for name in ("changing", "unreadable"))

    first, second = (block["devices"] for block in assert_unproven(changing)["blocks"])
    assert [grant.devices for grant in ledgers[PLUGIN].grants(changing.prefix)][:2] == [first, second]
    assert devices_of(assert_unproven(unreadable)["blocks"]) == {()}


def test_a_server_that_leaves_its_card_idle_or_uses_another_does_not_pass(submit, on, ledgers):
    idle = {kind: submit(on(kind, CROWDED, f"idle-{kind.name}", conduct="idle")) for kind in ledgers}
    straying = submit(on(PLUGIN, QUIET, "straying", conduct="another"))

    for kind, run in idle.items():
        assert assert_unproven(run)["reasons"] == run.status["reasons"] == ["DeviceUnproven"]
        (own,) = ledgers[kind].grants(run.prefix)[0].devices
        assert f"left {own} idle" in run.status["message"]
    summary = assert_unproven(straying)
    assert summary["reasons"] == ["DeviceUnproven"]
    # An earlier test may have left that card with another identity, so the readings name it.
    cards = summary["blocks"][0]["provenance"]["cardReadings"]["end"]["cards"]
    (other,) = {card["id"] for card in cards if card["byServer"]} - set(
        ledgers[PLUGIN].grants(straying.prefix)[0].devices
    )
    assert f"worked on {other}, outside" in straying.status["message"]


def test_under_hold_a_crash_is_a_finding_and_later_blocks_keep_the_card(submit, on, scripted, ledgers):
    _, state = shared_directory(scripted, "crash")
    run = submit(on(PLUGIN, QUIET, "crash-held", arm("a", f"--state={state}", fault("exit:start=1,batch=2,status=7"))))
    summary = run.summary()

    assert (run.status["phase"], summary["verdict"], summary["reasons"]) == ("Completed", "Fail", ["ServerCrashed"])
    assert [block["outcome"] for block in summary["blocks"]] == ["Crashed", "Complete"]
    ((_, granted),) = {(grant.owner, tuple(grant.devices)) for grant in ledgers[PLUGIN].grants(run.prefix)}
    assert devices_of(summary["blocks"]) == {granted}


@pytest.mark.thorough
def test_suspending_frees_the_device_and_resuming_starts_over_only_on_another(submit, on, scripted, ledgers):
    def stalled_in_its_second_block(kind, name, **accelerator):
        here, there = shared_directory(scripted, name)
        server = arm("a", f"--state={there}", fault(f"stall:start=2,batch=2,until={there}/never"))
        return submit(on(kind, QUIET, name, server, retries=1, **accelerator)), here / "journal.jsonl"

    # The plugin never gives the same card twice in a row while others are free.
    (same, _), (other, _) = waiting = [
        stalled_in_its_second_block(DRA, "resumed", deviceIds=[DRA.uuid(QUIET, 7)]),
        stalled_in_its_second_block(PLUGIN, "moved"),
    ]
    for run, journal in waiting:
        eventually(lambda journal=journal: journal.exists() and '"event": "stall"' in journal.read_text(), "the stall")
        run.patch(suspend=True)
    for run, _ in waiting:
        run.until(lambda status: status["phase"] == "Suspended")
        assert run.left_nothing()
        run.patch(suspend=False)

    def history(run):
        summary = run.summary()
        assert summary["verdict"] == "Pass", summary["findings"]
        return [(block["series"], block["index"], block["outcome"], block["devices"]) for block in summary["blocks"]]

    found = history(same)
    before, after = (grant.devices for grant in ledgers[DRA].grants(same.prefix))
    assert before == after
    assert found == [(0, 0, "Complete", before), (0, 1, "Interrupted", before), (0, 1, "Complete", before)]

    found = sorted(history(other))
    before, *_, after = (grant.devices for grant in ledgers[PLUGIN].grants(other.prefix))
    assert before != after
    assert (0, 0, "Complete", before) in found
    assert found[-2:] == [(1, 0, "Complete", after), (1, 1, "Complete", after)]
