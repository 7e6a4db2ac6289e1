"""Whatever a bundle says, links to or holds, its readers stay inside it and within their limits."""

import json
import os
import re
import sys

import pytest

from parity_runner.base.errors import BadInput
from parity_runner.bundle import store as limits
from parity_runner.bundle.opening import open_bundle
from parity_runner.bundle.store import Store
from parity_runner.cli import main
from parity_runner.loader.load import load
from parity_runner.sealing.seal import seal
from tests.limits.capped import capped
from tests.support import bundles
from tests.support.cli import BAD_INPUT, FAIL
from tests.support.specs import experiment

READERS = (["verify"], ["verify", "--json"], ["replay"], ["report", "--json"], ["report", "--format=csv"])
MARK = "from-outside"


@pytest.fixture
def command(monkeypatch, capfd):
    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["parity", *map(str, arguments)])
        with pytest.raises(SystemExit) as ending:
            main()
        output = "".join(capfd.readouterr())
        assert "Traceback" not in output
        return ending.value.code, output

    return run


@pytest.mark.parametrize(
    "name", ["manifest.json", "experiment.json", "summary.json", "inputs", "blocks", "blocks/000-a/attempt-0"]
)
def test_no_link_is_followed(command, passing, bundle, tmp_path, name):
    outside = (bundle / name).rename(tmp_path / "outside")
    (bundle / name).symlink_to(outside)
    files = [outside] if outside.is_file() else [path for path in outside.rglob("*") if path.is_file()]
    for file in files:
        # Reading a file moves a time of access that is this old.
        os.utime(file, (0, 1e9))

    statuses = [command(*reader, bundle)[0] for reader in (*READERS, ["report", "--format=html"], ["compare", passing])]

    assert statuses[:3] == [FAIL, FAIL, BAD_INPUT] and statuses[-1] == BAD_INPUT
    assert [file for file in files if file.stat().st_atime] == []


@pytest.mark.parametrize("path", ["../outside", "blocks/../../outside", "ABSOLUTE", "", "a\0b"])
def test_a_manifest_cannot_name_a_file_outside(command, bundle, tmp_path, path):
    (outside := tmp_path / "outside").write_bytes((bundle / "ending.json").read_bytes())
    files = json.loads((bundle / "manifest.json").read_text())["files"]
    path = path.replace("ABSOLUTE", str(outside))
    bundles.edit(bundle / "manifest.json", files=files | {path: files["ending.json"]})

    status, output = command("verify", bundle)

    assert status == FAIL and ": missing" in output


@pytest.mark.parametrize("path", ["../outside/file", "link/file", "link/new", "pipe", "/file"])
def test_the_store_neither_reads_nor_writes_outside(bundle, tmp_path, path):
    (outside := tmp_path / "outside").mkdir()
    (outside / "file").write_text(MARK)
    (bundle / "link").symlink_to(outside)
    os.mkfifo(bundle / "pipe")
    store = Store(str(bundle))

    for use in (store.get, lambda at: list(store.chunks(at)), lambda at: store.put(at, b"")):
        with pytest.raises(BadInput, match="not a plain file inside"):
            use(path)
    assert bundles.contents(outside) == {"file": MARK.encode()}


def test_a_file_whose_name_is_not_text_is_extra(command, bundle):
    (bundle / os.fsdecode(b"caf\xe9")).touch()

    assert command("verify", "--json", bundle)[0] == FAIL


@pytest.mark.parametrize(
    ("name", "size", "words"),
    [
        ("manifest.json", limits.MAX_WHOLE_BYTES + 1, "manifest.json: larger than 1,024 MiB"),
        ("report.html", limits.MAX_BUNDLE_BYTES, "holds more than 256 GiB"),
    ],
)
def test_a_huge_bundle_is_refused_unread(bundle, name, size, words):
    os.truncate(bundle / name, size)

    capped("verify", bundle).assert_error(BAD_INPUT, words)


def test_a_huge_line_of_records_is_refused_unread(bundle):
    os.truncate(next(bundle.rglob("records-*")), limits.MAX_WHOLE_BYTES + 1)

    capped("report", "--format=csv", bundle).assert_error(BAD_INPUT, ".jsonl: larger than 1,024 MiB")


def test_too_many_files_are_refused(command, bundle, monkeypatch):
    monkeypatch.setattr(limits, "MAX_FILES", 10)

    status, output = command("verify", bundle)

    assert status == BAD_INPUT and "holds more than 10 files" in output


def test_a_record_with_fewer_times_than_events_is_judged(command, bundle):
    for file in bundle.rglob("records-*"):
        file.write_text(re.sub(r'"eventTimes":\[[^,]+,', '"eventTimes":[', file.read_text()))
    bundles.redo_hashes(bundle)

    assert command("verify", bundle)[0] == FAIL


def test_a_bundle_whose_opening_was_cut_short_says_so_and_resumes(lab):
    document = experiment()
    store = Store(str(lab.bundle), create=True)
    open_bundle(store, load(str(lab.write(document))).experiment, {})
    store.remove("plan.json")

    with pytest.raises(BadInput, match=r"opening was cut short before plan\.json was stored, so nothing was measured"):
        seal(store, "the runner was killed")
    lab.run(document).assert_verdict("Pass")
