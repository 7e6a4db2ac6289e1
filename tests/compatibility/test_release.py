"""This code and the released commit read each other's evidence.

Each test of the release's evidence runs twice: on what it stores now, installed from git, and on what it stored once.
"""

import csv
import io
import json
import os
import shutil
from contextlib import chdir
from xml.etree import ElementTree

import pytest
from filelock import FileLock

from parity_runner.bundle.store import FIRST_CONTACT_TIMEOUT, Store
from parity_runner.fleet.archive import Archive, accept, store_rollup
from testbed.compatibility import released
from testbed.compatibility.evidence import FIRST_RUN, night_of
from tests.compatibility.driver import Release, released_code
from tests.compatibility.record_release import (
    INTERRUPTIONS,
    REASONS,
    ZIPPED,
    add_specs,
    reasons_of,
    record,
    replaying,
    run_all,
    running,
)
from tests.support.bundles import attempts, contents, edit, redo_hashes
from tests.support.cli import BAD_INPUT, FAIL, INCONCLUSIVE, PASS

FORMATS = ("table", "markdown", "junit", "html", "csv")
BASELINE, ROLLUP = "archive/baselines/000001", f"archive/runs/{FIRST_RUN}"

every_experiment = pytest.mark.parametrize("name", REASONS)


@pytest.fixture(scope="module")
def present():
    with Release() as release:
        yield release


@pytest.fixture(scope="module")
def release():
    if reason := released.unavailable():
        pytest.skip(f"{reason}; its stored evidence stands in")
    with released_code() as release:
        yield release


@pytest.fixture(scope="module")
def made_once(tmp_path_factory):
    """A directory that one pytest worker fills for all. Tests change only copies of it."""
    root = tmp_path_factory.getbasetemp()
    root = root.parent if "PYTEST_XDIST_WORKER" in os.environ else root

    def made(name, fill):
        with FileLock(root / f"{name}.lock"):
            if not (root / name).exists():
                fill(partial := tmp_path_factory.mktemp(f"{name}-partial"))
                partial.rename(root / name)
        return root / name

    return made


@pytest.fixture(params=["stored", pytest.param("installed", marks=pytest.mark.thorough)])
def old(request, made_once):
    """The release's evidence, laid out as record_release.py says."""
    if request.param == "stored":
        return made_once("release-stored", lambda directory: shutil.unpack_archive(ZIPPED, directory))
    release = request.getfixturevalue("release")
    return made_once("release-installed", lambda directory: record(release, directory))


@pytest.fixture
def new(present, made_once):
    """This code's bundles of the same specs, and its archive."""

    def fill(directory):
        run_all(present, directory)
        roll_up(directory, directory / "bundles/sound", FIRST_RUN, None)

    return made_once("release-present", fill)


def roll_up(directory, bundle, run, baseline):
    with chdir(directory):
        archive = Archive("archive", FIRST_CONTACT_TIMEOUT)
        return store_rollup(archive, night_of(str(bundle), run, baseline), Store).rollup


def read(path):
    return json.loads(path.read_bytes())


def rows(text):
    return list(csv.DictReader(io.StringIO(text, newline="")))


def assert_confirmed(result):
    assert (result.status, result.json["problems"]) == (PASS, []), result
    assert (result.json["intact"], result.json["confirmed"]) == (True, True), result


def assert_agree(result, *, references):
    assert (result.status, result.json["findings"]) == (PASS, []), result
    assert [each["references"] for each in result.json["bundles"]] == [references] * 2


def standard_of(baseline):
    (standard,) = read(baseline / "references.json")["standards"].values()
    return standard


@every_experiment
def test_a_released_bundle_is_intact_and_confirmed(present, old, name):
    result = present.parity("verify", old / "bundles" / name, "--json")

    assert_confirmed(result)
    assert result.json["verdict"] == result.json["currentVerdict"] == read(old / f"shown/{name}.json")["verdict"]


@pytest.mark.parametrize(
    ("name", "path", "value"),
    [
        ("faulty", ["verdict"], "Pass"),
        ("faulty", ["totals", "mismatches"], 0),
        ("faulty", ["findings", 0, "gating"], False),
        ("faulty", ["findings"], []),
        ("broken", ["cells", 0, "errors"], 0),
        ("shrunk", ["cells", 0, "firstDivergence", "min"], 11),
        ("timed", ["comparisons", 0, "latencyRatio"], 1.0),
        ("timed", ["cells", 0, "latencySeconds", "p50"], 0.001),
    ],
    ids=lambda each: ".".join(map(str, each)) if isinstance(each, list) else None,
)
def test_a_doctored_figure_in_a_released_summary_is_found(present, old, tmp_path, name, path, value):
    bundle = shutil.copytree(old / "bundles" / name, tmp_path / name)
    summary = holder = read(bundle / "summary.json")
    for key in path[:-1]:
        holder = holder[key]
    assert holder[path[-1]] != value
    holder[path[-1]] = value
    edit(bundle / "summary.json", **summary)
    redo_hashes(bundle)

    result = present.parity("verify", bundle, "--json")

    # The released analysis may have found fewer mismatches than this one. Times and errors it counted alike.
    is_damage = name in ("broken", "timed")
    assert (result.status, result.json["confirmed"]) == (FAIL if is_damage else INCONCLUSIVE, False), result
    assert [each.partition(":")[0] for each in result.json["problems"]] == ["summary.json"] * is_damage


@every_experiment
def test_a_released_bundle_is_reported_in_every_format_and_left_as_it_was(present, old, name):
    bundle, summary = old / "bundles" / name, read(old / f"shown/{name}.json")
    before = contents(bundle)

    shown = {form: present.parity("report", bundle, "--format", form) for form in FORMATS}

    assert {form: result.stderr for form, result in shown.items() if result.status} == {}
    for form in ("table", "markdown", "html"):
        assert [word for word in (summary["verdict"], *summary["reasons"]) if word not in shown[form].stdout] == []
    junit = ElementTree.fromstring(shown["junit"].stdout)
    assert bool(junit.findall(".//failure")) == (summary["verdict"] == "Fail")
    assert rows(shown["csv"].stdout) == rows((old / f"shown/{name}.csv").read_bytes().decode())
    assert present.parity("report", bundle, "--json").json == summary
    assert contents(bundle) == before


@every_experiment
def test_a_released_bundle_replays_as_it_did_in_the_release(present, old, name):
    def figures(replay):
        fields = ("arm", "workload", "wave", "reasons", "tries", "reproduced", "sameAsRecorded")
        return replay["outcome"], [[wave[field] for field in fields] for wave in replay["waves"]]

    result = present.parity(*replaying(old / "bundles" / name))

    assert figures(result.json) == figures(read(old / f"shown/{name}.replay.json")), result
    assert (result.status == FAIL) == (read(old / f"shown/{name}.json")["verdict"] == "Fail")


@every_experiment
def test_a_new_run_sends_the_same_inputs_and_gets_the_same_outputs(present, old, new, name):
    def outputs(text):
        # What a crash cuts short differs between runs.
        fields = ("arm", "workload", "request", "input_sha256", "data_sha256", "text")
        return {tuple(row[field] for field in fields) for row in rows(text) if not row["error"]}

    result = present.parity("report", new / "bundles" / name, "--format=csv")

    assert outputs(result.stdout) == outputs((old / f"shown/{name}.csv").read_bytes().decode()) != set()


def test_a_new_run_agrees_with_a_released_one(present, old, new):
    result = present.parity("compare", old / "bundles/sound", new / "bundles/sound", "--json")

    assert_agree(result, references=len(standard_of(old / BASELINE)["references"]))


def test_a_released_roll_up_and_baseline_are_intact_and_open(present, old):
    for part in (ROLLUP, BASELINE):
        assert_confirmed(present.parity("verify", old / part, "--json"))
    assert present.parity("report", old / ROLLUP, "--json").json == read(old / ROLLUP / "rollup.json")
    assert "Pass" in present.parity("report", old / ROLLUP).stdout


def test_a_new_run_passes_against_a_released_baseline_and_can_succeed_it(old, new, tmp_path):
    shutil.copytree(old / "archive", tmp_path / "archive")

    rollup = roll_up(tmp_path, new / "bundles/sound", "nightly-next", FIRST_RUN)
    accept(Archive(str(tmp_path / "archive"), FIRST_CONTACT_TIMEOUT), "nightly-next")

    assert (rollup.verdict, rollup.baseline, rollup.findings) == ("Pass", FIRST_RUN, [])
    before, after = standard_of(old / BASELINE), standard_of(tmp_path / "archive/baselines/000002")
    assert (after["inputs"], after["owed"]) == (before["inputs"], before["owed"])
    for field in ("references", "setups"):
        # Each may have gained fields.
        kept = {key: {name: each[name] for name in before[field][key]} for key, each in after[field].items()}
        assert kept == before[field]
    assert after["latencies"].keys() == before["latencies"].keys()


def resumed(present, old, name, directory):
    add_specs(directory)
    bundle = shutil.copytree(old / "unfinished" / name, directory / name)
    return bundle, present.parity(*running(name, bundle), cwd=directory)


def test_a_released_run_is_resumed_in_every_workload(present, old, tmp_path):
    bundle, result = resumed(present, old, "sound", tmp_path)

    result.assert_verdict("Pass")
    assert attempts(bundle) == ["000-a/attempt-0", "001-a/attempt-0", "001-a/attempt-1"]
    assert contents(old / "unfinished/sound").items() <= contents(bundle).items()
    assert_confirmed(present.parity("verify", bundle, "--json"))
    compared = present.parity("compare", old / "bundles/sound", bundle, "--json")
    assert_agree(compared, references=len(standard_of(old / BASELINE)["references"]))


def test_a_mismatch_that_only_the_release_saw_still_fails_the_resumed_run(present, old, tmp_path):
    bundle, result = resumed(present, old, "plain", tmp_path)

    result.assert_verdict("Fail", "BatchDependent")
    assert_confirmed(present.parity("verify", bundle, "--json"))


def asks_for_an_upgrade(result):
    assert "not intact" not in result.output, result
    return result.status == BAD_INPUT and "upgrade fleet-parity" in result.output


def assert_read_or_refused(release, bundle, tmp_path):
    verified = release.parity("verify", bundle, "--json")
    if not asks_for_an_upgrade(verified):
        assert_confirmed(verified)
    for form in FORMATS:
        shown = release.parity("report", bundle, "--format", form)
        assert asks_for_an_upgrade(shown) or shown.status == PASS, shown
    for words in (("compare", bundle, shutil.copytree(bundle, tmp_path / "copy")), ("replay", bundle, "--arm=a")):
        result = release.parity(*words)
        assert asks_for_an_upgrade(result) or result.status != BAD_INPUT or "add --yes" in result.output, result


@every_experiment
def test_the_release_reads_a_new_bundle_or_asks_for_an_upgrade(release, new, tmp_path, name):
    assert_read_or_refused(release, new / "bundles" / name, tmp_path)


@pytest.mark.parametrize("old", ["stored"], indirect=True)
def test_the_release_reads_its_run_that_this_code_finished_or_asks_for_an_upgrade(release, present, old, tmp_path):
    bundle, _ = resumed(present, old, "plain", tmp_path)

    assert_read_or_refused(release, bundle, tmp_path)


@pytest.mark.thorough
def test_the_release_resumes_a_new_run_or_asks_for_an_upgrade(release, present, tmp_path):
    add_specs(tmp_path)
    present.kill_during(*running("plain", "out"), cwd=tmp_path, **INTERRUPTIONS["plain"])
    before = contents(tmp_path / "out")

    result = release.parity(*running("plain", "out"), cwd=tmp_path)

    if asks_for_an_upgrade(result):
        assert contents(tmp_path / "out") == before
    else:
        assert reasons_of(result.json) == {"BatchDependent"}


@pytest.mark.parametrize("old", ["stored"], indirect=True)
def test_after_a_rollback_the_release_uses_a_new_baseline(release, old, new, tmp_path):
    shutil.copytree(new / "archive", tmp_path / "archive")
    for part in (ROLLUP, BASELINE):
        assert_confirmed(release.parity("verify", tmp_path / part, "--json"))
    assert release.parity("report", tmp_path / ROLLUP).status == PASS

    rollup = release.call("roll_up", tmp_path, old / "bundles/sound", "nightly-next", FIRST_RUN)

    assert (rollup["verdict"], rollup["baseline"], rollup["findings"]) == ("Pass", FIRST_RUN, [])
