"""Four nights of one schedule on three nodes, as a platform team would live through them.

The nights build on each other, so these tests run in order.
"""

import json

import pytest
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec

from testbed.accelerators.drivers import offer
from testbed.accelerators.kinds import DRA
from testbed.errors import TestbedError
from testbed.installation import STORE_SECRET
from testbed.prometheus import prometheus
from tests.support.cli import parity
from tests.support.dashboards import unanswered
from tests.support.fleet import Fleet, Slices, with_faults_by_card
from tests.support.pods import eventually, in_pods, shared_directory
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, arm, schedule

pytestmark = [pytest.mark.cluster, pytest.mark.second_cluster, pytest.mark.timeout(900)]

NAME = "nightly"
CARDS = {"node-a": 1, "node-b": 2, "node-c": 1}
DEVICES = [(node, DRA.uuid(node, index)) for node, count in CARDS.items() for index in range(count)]
FAULTY = DRA.uuid("node-b", 1)


@pytest.fixture(scope="module")
def fleet(site, scripted, tmp_path_factory):
    offer(site.cluster, DRA)
    slices = Slices(site, CARDS)
    slices.show({node: range(count) for node, count in CARDS.items()})
    here, there = shared_directory(scripted, "faults")
    fleet = Fleet(NAME, site, here, tmp_path_factory.mktemp("fleet"))
    site.apply(signing_secret(fleet.directory / "cosign.pub"), nightly(site, there))
    yield fleet
    fleet.remove()
    slices.show({})


def signing_secret(public):
    key, pem = ec.generate_private_key(ec.SECP256R1()), serialization.Encoding.PEM
    public.write_bytes(key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo))
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.BestAvailableEncryption(b"word"))
    data = {"cosign.key": private.decode(), "cosign.password": "word"}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "signing"}, "stringData": data}


def nightly(site, faults):
    artifacts = {"url": f"s3://{site.store.bucket}/fleet", "secretName": STORE_SECRET, "signingSecretName": "signing"}
    template = in_pods(NAME, accelerator={"type": DRA.type}, shareNode=True, artifacts=artifacts)
    with_faults_by_card(site, DRA, template, faults)
    return schedule(
        NAME,
        template,
        "* * * * *",
        fleet={"quarantine": {"dryRun": True}},
        concurrencyPolicy="Forbid",
        successfulRunsHistoryLimit=1,
    )


def standings(status):
    return {each["devices"][0]: (each["state"], *set(each["reasons"]) - {"SlowDevice"}) for each in status["targets"]}


def test_the_schedule_fires_once_through_a_restart_and_covers_every_device(fleet):
    (name,) = eventually(fleet.run_names, "the schedule to fire")
    fleet.patch(suspend=True)
    eventually(lambda: fleet.site.api.items("jobs", "fleetparity.dev/role=measure"), "a block to be measured")
    fleet.restart_operator()
    status = fleet.finished(name)

    assert (status["verdict"], status["per"], status["becameBaseline"]) == ("Pass", "Device", True), status
    assert sorted((each["node"], *each["devices"]) for each in status["targets"]) == sorted(DEVICES)
    assert fleet.run_names() == [name]
    assert len(fleet.site.api.items("parityexperiments", f"fleetparity.dev/run={name}")) == len(DEVICES)
    ledger = DRA.ledger(fleet.site.cluster.state)
    assert sorted((grant.node, *grant.devices) for grant in ledger.grants(name)) == sorted(DEVICES)
    assert eventually(lambda: fleet.status.get("baseline"), "the baseline") == name


def test_the_one_device_with_a_fault_is_named(fleet):
    (fleet.faults / FAULTY).write_text(OTHER_OUTPUT)
    result, status = fleet.night()
    (fleet.faults / FAULTY).unlink()

    assert (result.status, status["reasons"]) == (1, ["OddDevice"]), result
    assert standings(status) == {device: ("Pass",) for _, device in DEVICES} | {FAULTY: ("Fail", "OddDevice")}
    assert status["message"].startswith(f"node-b ({FAULTY}) differs from the 3 others of its kind")
    assert FAULTY in fleet.kubectl_parity("status", NAME).stdout


def test_compare_names_the_same_bundle_offline_and_all_is_signed(fleet):
    name, status = fleet.runs[-1]
    fetched = fleet.kubectl_parity(
        "fetch", name, "--out", fleet.directory / name, "--key", fleet.directory / "cosign.pub"
    )
    bundles = {each["devices"][0]: each["bundle"] for each in status["targets"]}
    result = parity("compare", *bundles.values(), "--json", env=fleet.site.store.env)

    assert fetched.status == 0, fetched
    assert (result.status, result.json["reasons"], result.json["odd"]) == (1, ["OddDevice"], [bundles[FAULTY]])


def test_a_restart_loses_no_series(fleet):
    eventually(lambda: fleet.status["lastRun"] == fleet.runs[-1][0], "the schedule to learn of its run")
    before = fleet.series()
    fleet.restart_operator()

    assert len(before) > 100
    assert eventually(fleet.series, "the new operator to lead") == before


def test_after_a_planted_change_the_next_run_drifts_and_every_dashboard_query_has_data(fleet, submit, tmp_path):
    paired = in_pods(
        "paired",
        arm("a"),
        arm("b", BATCH_DEPENDENT),
        shareNode=True,
        shrink=True,
        gates={"maxSlowdown": {"tpot": 4}},
        compare=["tokens", "text", "logprobs"],
    )
    lone = submit(paired)
    template = fleet.site.api.get(f"parityschedules/{NAME}")["spec"]["template"]
    template["spec"]["arms"][0]["args"].append("--fault=flip-token:at=5")
    fleet.patch(template=template)
    with prometheus(tmp_path, fleet.site.operator_addresses()) as query:
        result, status = fleet.night()
        assert "BatchDependent" in lone.summary()["reasons"]
        eventually(lambda: query('parity_run_reason{reason="OutputDrifted"}'), "Prometheus to see the drift")
        eventually(lambda: query('parity_arm_latency_ratio{name="paired"}'), "Prometheus to see the pair")
        assert unanswered(query, chosen={"name": NAME}) == []

    assert (result.status, status["reasons"], status["baseline"]) == (1, ["OutputDrifted"], fleet.runs[0][0]), result
    assert set(standings(status).values()) == {("Fail", "OutputDrifted")}
    # Only the card that was odd before.
    assert fleet.status["quarantine"] == [{"node": "node-b", "devices": [FAULTY], "state": "DryRun"}]
    assert (lone.directory / "repro" / "repro.py").is_file()
    rollup = parity("report", status["rollup"]["url"], "--json", env=fleet.site.store.env).json
    changes = rollup["findings"][0]["changes"]
    assert changes == [{"what": "flags", "arm": None, "before": "(none)", "after": "--fault=flip-token:at=5"}]
    assert rollup["search"]["spec"]["culprit"] == [{"name": "fault", "args": ["--fault=flip-token:at=5"]}]
    fleet.site.kubectl("create", "--dry-run=server", "--filename=-", stdin=json.dumps(rollup["search"]))


def test_after_accept_the_next_run_passes_and_a_cordoned_node_is_not_covered(fleet):
    drifted, _ = fleet.runs[-1]
    series = len(fleet.series())
    accepted = fleet.kubectl_parity("accept", drifted)
    fleet.patch(fleet={"minCoverage": 0.75})
    fleet.site.kubectl("cordon", "node-c")
    try:
        result, status = fleet.night()
    finally:
        fleet.site.kubectl("uncordon", "node-c")

    assert accepted.status == 0, accepted
    assert (result.status, status["verdict"], status["baseline"]) == (0, "Pass", drifted), result
    assert standings(status).pop(DRA.uuid("node-c", 0)) == ("NotCovered", "Cordoned")
    assert "1 not covered" in status["message"]
    assert len(fleet.series()) <= series


def test_old_runs_are_pruned_and_their_roll_ups_stay(fleet):
    (first, status), _, (drifted, _), (last, _) = fleet.runs
    eventually(lambda: fleet.run_names() == sorted([drifted, last]), fleet.run_names)

    assert parity("verify", status["rollup"]["url"], env=fleet.site.store.env).status == 0
    assert fleet.kubectl_parity("accept", first).status == 0
    assert fleet.kubectl_parity("accept", f"{NAME}-1").status == 1
    assert fleet.status["baseline"] == first


def test_the_api_server_refuses_a_misspelt_schedule_and_the_operator_a_bad_cron_line(site):
    manifest = schedule("odd-hours", in_pods("x"), "61 * * * *")
    with pytest.raises(TestbedError, match="timezone"):
        site.kubectl(
            "apply", "--filename=-", stdin=json.dumps(manifest | {"spec": manifest["spec"] | {"timezone": "UTC"}})
        )
    site.apply(manifest)
    site.kubectl("wait", "--for=condition=Stalled", "parityschedule/odd-hours")
    status = site.api.get("parityschedules/odd-hours")["status"]
    site.kubectl("delete", "parityschedule", "odd-hours")

    assert (status["conditions"][0]["status"], status["message"][:30]) == ("False", "spec.schedule: is no cron line")
