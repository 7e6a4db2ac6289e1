"""Searches with real processes, against the scripted server."""

import csv
import json
import shutil

import pytest

from parity_runner import api
from tests.support import bundles
from tests.support.cli import BAD_INPUT, COULD_NOT_RUN, FAIL, INCONCLUSIVE, PASS, parity
from tests.support.lab import Lab
from tests.support.specs import BATCH_DEPENDENT, OTHER_OUTPUT, arm, experiment, fault, matrix, search, server

QUICK = server("llama.cpp", "--step-ms=1")
BROKEN = fault("exit-at-start")


def builds(*flags, first_bad=3, count=6, broken=()):
    return [arm(f"v{at}", *flags * (at >= first_bad), *[BROKEN] * (at in broken)) for at in range(count)]


def searched(lab, mode, entries, **fields):
    return lab.run(search(mode, entries, **{"server": json.loads(json.dumps(QUICK))} | fields))


def states(result):
    return {"+".join(each["names"]): (each["state"], *each["reasons"]) for each in result.json["candidates"]}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    with Lab(tmp_path_factory.mktemp("finished")) as lab:
        entries = builds(BATCH_DEPENDENT, broken=[2])
        entries[0] |= {"env": [{"name": "HF_TOKEN", "value": "hf_sesame0123456789"}]}
        return lab, searched(lab, "bisect", entries)


def test_a_build_that_does_not_start_gives_a_range_whose_ends_ran_in_abba_order(finished):
    lab, result = finished

    assert (result.status, result.json["answer"], result.json["proven"]) == (PASS, ["v2", "v3"], True)
    assert lab.starts()[-4:] == ["v1", "v3", "v3", "v1"]
    assert result.json["starts"] == len(lab.starts())
    assert (states(result)["v2"], states(result)["v3"]) == (("Skipped",), ("Bad", "BatchDependent"))
    assert "Step 3: probe v3" in result.stderr and "seems to be one of the 5 from v1 to v5" in result.stderr


def test_each_step_is_an_ordinary_bundle_and_no_secret_is_stored(finished):
    lab, result = finished

    proof = parity("report", lab.bundle / result.json["steps"][-1]["path"], "--json").json
    assert (proof["verdict"], proof["reasons"]) == ("Fail", ["BatchDependent"])
    assert not [path for path, data in bundles.contents(lab.bundle).items() if b"sesame" in data]
    parity("replay", lab.bundle, "--yes").assert_error(BAD_INPUT, "is a search", "steps/001")
    lab.run(search("bisect", builds())).assert_error(BAD_INPUT, "is sealed")


def test_every_format_has_the_table_or_the_sentence(finished):
    lab, result = finished
    shown = {
        form: parity("report", lab.bundle, "--format", form).stdout for form in ("table", "markdown", "html", "junit")
    }

    assert parity("report", lab.bundle, "--json").json == result.json
    assert all("The first bad build is v2 or v3" in text for text in shown.values())
    assert "v2 was skipped" in shown["table"] and shown["html"] == (lab.bundle / "report.html").read_text()
    rows = csv.DictReader(parity("report", lab.bundle, "--format=csv").stdout.splitlines())
    assert [each["state"] for each in rows] == [each["state"] for each in result.json["candidates"]]


@pytest.mark.parametrize(
    ("doctor", "problem"),
    [
        (lambda copy: None, None),
        (lambda copy: bundles.edit(copy / "result.json", answer=["v1"]), "result.json: does not follow"),
        (lambda copy: bundles.edit(copy / "steps/002/summary.json", verdict="Pass"), "steps/002/summary.json"),
        (lambda copy: max(copy.glob("steps/*.json")).unlink(), "result.json: does not follow"),
    ],
)
def test_verify_decides_again_from_the_steps_records(finished, tmp_path, doctor, problem):
    doctor(copy := shutil.copytree(finished[0].bundle, tmp_path / "copy"))
    bundles.redo_hashes(copy)
    checked = parity("verify", copy)

    assert checked.status == (FAIL if problem else PASS), checked
    assert (problem or "follows from the records of its") in checked.stdout


@pytest.mark.parametrize(
    ("flags", "fields", "reason"),
    [
        ([OTHER_OUTPUT], {}, "ArmsDiffer"),
        ([fault("exit:batch=2")], {}, "ServerCrashed"),
        (["--step-ms=30"], {"gates": {"maxSlowdown": 3}, "server": server("llama.cpp", "--step-ms=2")}, "Slower"),
        (
            [fault("skew:size=800")],
            {
                "server": server("vllm", "--step-ms=1", "--softmax", "--no-enable-prefix-caching"),
                "workloads": [{"name": "d", "distance": {"inputTokens": [8], "outputTokens": 16, "sequences": 8}}],
                "gates": {"maxDistance": {"kl": 0.01}},
            },
            "TooFar",
        ),
    ],
)
@pytest.mark.thorough(but=["ArmsDiffer", "ServerCrashed"])
def test_any_fail_is_bisected(lab, flags, fields, reason):
    result = searched(lab, "bisect", builds(*flags, first_bad=2, count=4), **fields)

    assert (result.status, result.json["answer"]) == (PASS, ["v2"]), result
    assert states(result)["v2"] == ("Bad", reason)


@pytest.mark.thorough
def test_a_rare_fault_is_measured_and_its_wave_is_repeated_within_each_start(lab):
    result = searched(
        lab,
        "bisect",
        builds(fault("flip-token:batch=2,every=9"), count=5),
        workloads=[matrix(outputs=(6,), concurrency=(8,))],
    )

    assert (result.json["answer"], result.json["starts"] <= 14) == (["v3"], True), result
    assert all(each["waves"] >= 18 * each["starts"] for each in result.json["candidates"][1:4] if each["starts"])


def test_sound_builds_have_no_culprit(lab):
    result = searched(lab, "bisect", builds(), workloads=[matrix(outputs=(6,), concurrency=(16,))])

    assert (result.status, result.json["answer"], result.json["statement"][:10]) == (INCONCLUSIVE, [], "No culprit")


def test_a_first_build_that_does_not_start_could_not_run(lab):
    result = searched(lab, "bisect", builds(broken=[0]))

    assert (result.status, result.json["starts"]) == (COULD_NOT_RUN, 1)
    assert parity("verify", lab.bundle).status == PASS


def test_a_killed_search_goes_on_in_the_block_where_it_was(lab):
    entries = builds(OTHER_OUTPUT, count=4)
    entries[2]["args"].append(lab.stall("start=3,request=2"))
    document = search("bisect", entries, server=json.loads(json.dumps(QUICK)))
    with lab.stalled_run(document):
        pass
    parity("report", lab.bundle).assert_error(BAD_INPUT, "unfinished search")
    lab.run(search("bisect", entries[1:])).assert_error(BAD_INPUT, "another unfinished search")
    result = lab.run(document)

    assert result.json["answer"] == ["v3"]
    assert lab.starts() == ["v0", "v3", "v2", "v2", "v2", "v3", "v3", "v2"]
    assert result.json["starts"] == 8


def test_two_changes_that_matter_only_together_are_found_through_the_api(lab):
    program = '[ "$A$B" = 11 ] && set -- "$@" --fault=flip-token:batch=2; exec "$@"'
    wrapped = QUICK | {"command": ["sh", "-c", program, "sh", *QUICK["command"]], "args": [*QUICK["args"]]}
    changes = [{"name": name.lower(), "env": [{"name": name, "value": "1"}]} for name in "XAYB"]
    result = api.run_search(api.load(lab.write(search("culprit", changes, server=wrapped))), lab.bundle)

    assert (result.answer, result.proven) == (("a", "b"), True)
    assert "a and b bring the fault only together (BatchDependent" in result.statement
    assert api.verify(lab.bundle).confirmed
    with pytest.raises(api.BadInput, match="no search"):
        api.run_search(api.load(lab.write(experiment())), lab.directory / "other")


@pytest.mark.thorough
def test_the_fastest_change_that_keeps_the_output_is_recommended(lab):
    changes = [{"name": "quick", "args": ["--step-ms=5"]}, {"name": "wrong", "args": ["--step-ms=1", BATCH_DEPENDENT]}]
    result = searched(lab, "fastest", changes, server=server("llama.cpp", "--step-ms=30"))
    winner = result.json["candidates"][0]

    assert (result.status, result.json["answer"], winner["names"]) == (PASS, ["quick"], ["quick"]), result
    assert winner["latencyHigh"] < 1 and result.json["steps"][-1]["purpose"] == "confirm"
    assert states(result)["wrong"] == ("Bad", "BatchDependent")


@pytest.mark.thorough
def test_a_build_that_hangs_is_not_sent_more_waves_than_the_time_allows(lab):
    document = search(
        "bisect", builds(fault("hang:batch=2"), first_bad=1, count=2), server=QUICK, timeouts={"request": "1s"}
    )
    document["spec"]["budget"] = {"time": "2m"}
    result = lab.run(document)

    assert (result.json["answer"], states(result)["v1"]) == (["v1"], ("Bad", "RequestErrors"))
    assert result.json["candidates"][1]["waves"] <= 8
