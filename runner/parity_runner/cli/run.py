"""`parity run`."""

import sys
from argparse import Namespace
from datetime import UTC, datetime
from itertools import pairwise

from parity_runner.base.errors import CouldNotRun
from parity_runner.base.eventloop import run_until_signalled
from parity_runner.base.wording import printable
from parity_runner.bundle.signing import Signer
from parity_runner.bundle.store import Store
from parity_runner.cli.plan import plan_and_warn
from parity_runner.cli.progress import ProgressDisplay
from parity_runner.cli.report import show
from parity_runner.cli.search import run_search
from parity_runner.loader.load import load
from parity_runner.local.run import run_locally
from parity_runner.model.datasets import Dataset
from parity_runner.model.verdict import exit_status
from parity_runner.plan import ExperimentPlan
from parity_runner.report.advice import BundleCommands
from parity_runner.spec.experiment import ParityExperiment
from parity_runner.spec.search import ParitySearch


def command(arguments: Namespace) -> int:
    loaded = load(arguments.file)
    resource = loaded.resource
    experiment = resource if isinstance(resource, ParitySearch) else loaded.experiment
    datasets, plan = plan_and_warn(loaded, arguments.file, for_a_run=True)
    sign = None if arguments.sign_key is None else Signer(arguments.sign_key)
    if isinstance(experiment, ParitySearch):
        return run_search(experiment, datasets, sign, arguments)
    out = arguments.out or f"out/{experiment.metadata.name}"
    try:
        status = run_and_show(experiment, datasets, plan, out, commands_for(out), arguments, sign)
    except KeyboardInterrupt:
        raise CouldNotRun(f"interrupted; run the same command again to resume {out}") from None
    print(where_the_bundle_is(experiment, out), file=sys.stderr)
    return status


def commands_for(out: str | None) -> BundleCommands:
    """A rerun is this process's own command line with another --out, since a sealed bundle is never written again."""
    words = sys.argv[1:]
    kept = [word for before, word in pairwise(["", *words]) if "--out" not in (before, word.partition("=")[0])]
    fresh = f"out/{words[0]}-{datetime.now(UTC):%Y%m%d-%H%M%S}" if out is None else _next_run(out.rstrip("/"))
    return BundleCommands(out, ["parity", *kept, "--out", fresh])


def _next_run(out: str) -> str:
    stem, mark, number = out.rpartition("-run")
    return f"{stem}-run{int(number) + 1}" if mark and number.isdecimal() else f"{out}-run2"


def where_the_bundle_is(experiment: ParityExperiment, out: str) -> str:
    has_repro = experiment.spec.shrink and any(path.startswith("repro/") for path in Store(out).paths())
    return f"The bundle is in {out}" + ", and its repro/ has what came of shrinking" * has_repro


def run_and_show(
    experiment: ParityExperiment,
    datasets: dict[str, Dataset],
    plan: ExperimentPlan,
    out: str,
    commands: BundleCommands,
    arguments: Namespace,
    sign: Signer | None = None,
) -> int:
    display = ProgressDisplay(plan, may_stop_early=experiment.spec.rounds == "Auto")
    with display.bar:
        summary = run_until_signalled(run_locally(experiment, datasets, out, display, sign)).summary
    show(Store(out), summary, commands, arguments)
    if summary.error:
        print(f"error: {printable(summary.error)}", file=sys.stderr)
    return exit_status(summary.verdict, ended_early=summary.error is not None)
