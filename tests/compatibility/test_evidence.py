"""Bundles and archives that each format and analysis version stored go on opening, whole."""

import csv
import json
import shutil
import sys
from xml.etree import ElementTree
from zipfile import ZipFile

import pytest

from parity_runner import api
from parity_runner.bundle.store import FIRST_CONTACT_TIMEOUT, Store
from parity_runner.cli import main
from parity_runner.fleet.archive import Archive, accept, store_rollup
from testbed.compatibility import STORED
from testbed.compatibility.evidence import COMMAND, CURRENT, FIRST_RUN, night_of, require_neutral
from testbed.errors import TestbedError
from tests.support.bundles import contents, records
from tests.support.cli import PASS, Result

EVIDENCE = sorted(STORED.glob("evidence/*.zip"))


def holds_an_archive(file):
    with ZipFile(file) as zipped:
        return "archive/" in zipped.namelist()


@pytest.fixture(params=list(filter(holds_an_archive, EVIDENCE)), ids=lambda file: file.stem)
def signed(request, unpack):
    """A directory with a bundle, its schedule's archive and their public key."""
    return unpack(request.param)


@pytest.fixture
def parity(monkeypatch, capsys):
    """In this process, since starting one takes longer than any of these commands."""

    def call(*words):
        monkeypatch.setattr(sys, "argv", ["parity", *map(str, words)])
        monkeypatch.setenv("COLUMNS", "200")
        with pytest.raises(SystemExit) as ended:
            main()
        return Result(ended.value.code, *capsys.readouterr())

    return call


def within(stored, opened):
    """Whether nothing that was stored is lost or changed. Later releases may add fields."""
    if isinstance(stored, dict):
        return all(key in opened and within(value, opened[key]) for key, value in stored.items())
    if isinstance(stored, list):
        return len(stored) == len(opened) and all(map(within, stored, opened))
    return stored == opened


def test_the_present_analysis_gives_the_findings_and_figures_that_it_stored(unpack):
    assert CURRENT.exists(), f"these versions have no stored bundle; run `{COMMAND}`, and keep the earlier files"
    assert api.verify(unpack(CURRENT) / "bundle").problems == [], (
        "the analysis makes something else of the same records, so users' bundles would read as tampered with; "
        f"raise ANALYSIS_VERSION in formats/summary.py unless no release has this one, and then run `{COMMAND}`"
    )


def test_a_bundle_is_intact_and_gets_the_same_verdict(parity, bundle):
    result = parity("verify", bundle, "--json")

    assert (result.status, result.json["problems"]) == (PASS, []), result
    assert (result.json["verdict"], result.json["currentVerdict"]) == ("Fail", "Fail")


def test_a_summary_opens_whole(bundle):
    assert within(json.loads((bundle / "summary.json").read_text()), api.read_summary(bundle).plain())


def test_every_mismatch_is_listed(bundle):
    under_load = [each for each in api.read_mismatches(bundle) if each.reason == "BatchDependent"]

    assert len(under_load) == api.read_summary(bundle).totals.mismatches > 0


def test_a_bundle_opens_in_every_format_and_is_left_as_it_was(parity, bundle):
    before = contents(bundle)
    shown = {form: parity("report", bundle, "--format", form) for form in ("table", "markdown", "junit", "csv", "html")}

    assert {form: result.stderr for form, result in shown.items() if result.status} == {}
    assert [form for form in ("table", "markdown", "html") if "BatchDependent" not in shown[form].stdout] == []
    assert ElementTree.fromstring(shown["junit"].stdout).findall(".//failure")
    rows = list(csv.DictReader(shown["csv"].stdout.splitlines(keepends=True)))
    assert len(rows) == sum(len(wave["outputs"]) for wave in records(bundle))
    assert parity("report", bundle, "--json").json == json.loads(before["summary.json"])
    assert contents(bundle) == before


def test_a_bundle_agrees_with_its_copy(parity, bundle, tmp_path):
    result = parity("compare", bundle, shutil.copytree(bundle, tmp_path / "copy"), "--json")

    assert (result.status, result.json["odd"]) == (PASS, []), result
    assert [each["references"] for each in result.json["bundles"]] == [8, 8]


def test_bundles_of_all_versions_are_comparable(unpack):
    """They may be of different processors, so they need not agree."""
    result = api.compare([unpack(file) / "bundle" for file in EVIDENCE])

    assert [each.references for each in result.bundles] == [8] * len(EVIDENCE)


@pytest.mark.parametrize("part", ["bundle", f"archive/runs/{FIRST_RUN}", "archive/baselines/000001"])
def test_signatures_stay_valid(parity, signed, part):
    result = parity("verify", signed / part, "--key", signed / "signer.pub", "--json")

    assert (result.status, result.json["signature"]) == (PASS, "Valid"), result


def test_a_roll_up_and_a_baseline_open_whole(parity, signed):
    archive, run = Archive(str(signed / "archive"), FIRST_CONTACT_TIMEOUT), signed / "archive/runs" / FIRST_RUN
    rollup, references, _ = archive.rollup(FIRST_RUN)

    assert within(json.loads((run / "rollup.json").read_text()), rollup.plain())
    assert within(json.loads((run / "references.json").read_text()), references.plain())
    assert archive.baseline() == references
    assert "BatchDependent" in parity("report", run).stdout


def next_night(signed):
    archive = Archive(str(signed / "archive"), FIRST_CONTACT_TIMEOUT)
    return archive, store_rollup(archive, night_of(str(signed / "bundle"), "nightly-next", FIRST_RUN), Store).rollup


def test_a_new_run_is_compared_with_a_stored_baseline_and_can_succeed_it(signed):
    archive, rollup = next_night(signed)

    assert (rollup.baseline, rollup.baseline_latency_ratio) == (FIRST_RUN, pytest.approx(1))
    assert [each.reason for each in rollup.findings] == ["BatchDependent"], "equal outputs must not read as drift"
    accept(archive, "nightly-next")
    assert archive.baseline().run == "nightly-next"


def test_drift_from_a_stored_baseline_is_found(signed):
    archive = Archive(str(signed / "archive"), FIRST_CONTACT_TIMEOUT)
    baseline = archive.baseline()
    (standard,) = baseline.standards.values()
    request, reference = next(iter(standard.references.items()))
    standard.references[request] = reference.model_copy(update={"fingerprint": "another", "tokens": [0], "text": ""})
    archive.set_baseline(baseline)

    assert "OutputDrifted" in next_night(signed)[1].reasons


def test_evidence_with_a_path_of_this_machine_is_not_stored(tmp_path):
    (tmp_path / "server.log").write_text(f"loading {tmp_path}/model.gguf")

    with pytest.raises(TestbedError, match=r"server\.log holds"):
        require_neutral(tmp_path)
