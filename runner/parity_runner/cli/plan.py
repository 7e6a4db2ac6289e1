"""`parity plan`."""

import json
import sys
from argparse import Namespace
from pathlib import Path

from parity_runner.datasets import Dataset
from parity_runner.errors import CouldNotRun
from parity_runner.gather import Unavailable, gather
from parity_runner.phrases import printable
from parity_runner.plan import Plan, make_plan
from parity_runner.report.plan import plan_document, plan_warnings, print_plan
from parity_runner.report.terminal import standard_output
from parity_runner.spec.experiment import Experiment
from parity_runner.spec.load import load


def command(arguments: Namespace) -> int:
    experiment, _, plan = load_and_warn(arguments.file, for_a_run=False)
    document = plan_document(experiment.metadata.name, plan)
    if arguments.json:
        print(json.dumps(document, indent=2))
    else:
        print_plan(document, standard_output())
    return 0


def load_and_warn(file: str, *, for_a_run: bool) -> tuple[Experiment, dict[str, Dataset], Plan]:
    loaded = load(file)
    warnings, datasets = list(loaded.warnings), {}
    try:
        datasets = gather(loaded.experiment.spec, Path(file).parent, loaded.config_map)
    except (Unavailable, CouldNotRun) as error:
        if for_a_run:
            raise
        warnings.append(f"{error}; until then its requests cannot be counted")
    plan = make_plan(loaded.experiment.spec, datasets)
    for warning in (*warnings, *plan_warnings(plan)):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    return loaded.experiment, datasets, plan
