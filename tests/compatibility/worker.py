"""Runs commands in whichever release is first on PYTHONPATH: a JSON request on each line of standard input, and a
JSON reply on each line of standard output. One process serves many commands, since importing takes longer than most."""

import io
import json
import os
import socket
import sys
from contextlib import chdir, redirect_stderr, redirect_stdout
from importlib import import_module

from parity_runner import api
from parity_runner.cli import main


def location():
    return api.__file__


def parity(words, directory, server_args):
    sys.argv = ["parity", *words]
    os.environ["SCRIPTED_SERVER_ARGS"] = " ".join(server_args)
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with chdir(directory), redirect_stdout(stdout), redirect_stderr(stderr):
        try:
            main()
        except SystemExit as ended:
            return ended.code, stdout.buffer.getvalue().decode(), stderr.buffer.getvalue().decode()


def roll_up(directory, bundle, run, baseline):
    """What a schedule's Job does with `archive/` after a run with this one bundle. No command does it, so this uses
    the released commit's private modules, and works only there."""
    store, archive, keeping, results, schedule = (
        import_module(f"parity_runner.{name}")
        for name in ("bundle.store", "fleet.archive", "fleet.keeping", "fleet.results", "spec.schedule")
    )
    with chdir(directory):
        summary = api.read_summary(bundle)
        target = results.Target(node=summary.blocks[0].node, state=summary.verdict.value, bundle=bundle)
        night = keeping.Night("nightly", run, f"uid-of-{run}", schedule.FleetSettings(), [target], baseline)
        return keeping.keep_rollup(archive.Archive("archive", 5), night, store.Store).rollup.plain()


if __name__ == "__main__":
    # Stored evidence must not name the machine that made it, and must resume on any other.
    socket.gethostname = lambda: "node-a"
    # Python's own standard output may write only a part when it is unbuffered.
    with open(1, "w", closefd=False) as answers:
        for name, arguments in map(json.loads, sys.stdin):
            print(json.dumps(globals()[name](*arguments)), file=answers, flush=True)
