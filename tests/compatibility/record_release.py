"""Has the released commit store evidence of every kind. `python -m tests.compatibility.record_release` zips it, for
checkouts whose history lacks that commit.

    bundles/NAME/       the sealed bundle of releases/specs/NAME.yaml
    shown/              what the release itself printed for it: NAME.csv, NAME.json and NAME.replay.json
    unfinished/NAME/    a run that was killed in mid-block
    archive/            a schedule's roll-up and baseline, from the bundle `sound`
"""

import shutil
import sys
import tempfile
from pathlib import Path

from testbed.compatibility import STORED, released
from testbed.compatibility.evidence import FIRST_RUN, require_neutral
from tests.compatibility.driver import released_code
from tests.support.specs import fault

ZIPPED = STORED / f"releases/{released.NAME}.zip"

REASONS = {
    "sound": set(),
    "faulty": {"BatchDependent", "CacheDependent", "PrefillDecodeDiffer", "InvalidOutput", "QualityDropped"},
    "broken": {"RequestErrors", "ServerCrashed"},
    "shrunk": {"BatchDependent"},
    "staged": {"BatchDependent"},
    "skipped": set(),
    "timed": {"ArmsDiffer"},
    "unstarted": {"Incomplete"},
}
INTERRUPTIONS = {
    "sound": {"when": "start=2,route=speech"},
    # Only the attempt that is killed sees this fault.
    "plain": {"when": "stream=1,batch=2", "server_args": [fault("flip-token:batch=2,stream=0")]},
}


def reasons_of(summary):
    """Without Slower: whether so few blocks show it depends on the machine's load."""
    return set(summary["reasons"]) - {"Slower"}


def running(name, out):
    """For a directory that `add_specs` has filled, since a bundle records the path of its dataset."""
    return "run", f"specs/{name}.yaml", "--out", out, "--json"


def replaying(bundle):
    return "replay", bundle, "--yes", "--times=1", "--json"


def add_specs(directory):
    shutil.copytree(STORED / "releases/specs", directory / "specs", dirs_exist_ok=True)


def run_all(release, directory):
    add_specs(directory)
    for name, reasons in REASONS.items():
        result = release.parity(*running(name, f"bundles/{name}"), cwd=directory)
        assert reasons_of(result.json) == reasons, (name, result.findings())


def record(release, directory):
    run_all(release, directory)
    (shown := directory / "shown").mkdir()
    for name in REASONS:
        bundle = directory / "bundles" / name
        commands = {
            "csv": ("report", bundle, "--format=csv"),
            "json": ("report", bundle, "--json"),
            "replay.json": replaying(bundle),
        }
        for suffix, words in commands.items():
            (shown / f"{name}.{suffix}").write_bytes(release.parity(*words).stdout.encode())
    assert release.call("roll_up", directory, "bundles/sound", FIRST_RUN, None)["verdict"] == "Pass"
    for name, interruption in INTERRUPTIONS.items():
        release.kill_during(*running(name, f"unfinished/{name}"), cwd=directory, **interruption)
    shutil.rmtree(directory / "specs")


if __name__ == "__main__":
    if ZIPPED.exists():
        sys.exit(f"{ZIPPED} exists, and what a release stored is never replaced")
    with tempfile.TemporaryDirectory() as scratch, released_code() as release:
        record(release, Path(scratch))
        require_neutral(Path(scratch))
        print(shutil.make_archive(str(ZIPPED.with_suffix("")), "zip", scratch))
