"""`parity plan`."""

import json
import sys
from argparse import Namespace

from parity_runner.phrases import printable
from parity_runner.plan import Plan, make_plan
from parity_runner.report.plan import plan_document, plan_warnings, print_plan
from parity_runner.report.terminal import standard_output
from parity_runner.spec.experiment import Experiment
from parity_runner.spec.load import load


def command(arguments: Namespace) -> int:
    experiment, plan = load_and_warn(arguments.file)
    document = plan_document(experiment.metadata.name, plan)
    if arguments.json:
        print(json.dumps(document, indent=2))
    else:
        print_plan(document, standard_output())
    return 0


def load_and_warn(file: str) -> tuple[Experiment, Plan]:
    loaded = load(file)
    plan = make_plan(loaded.experiment.spec)
    for warning in (*loaded.warnings, *plan_warnings(plan)):
        print(f"warning: {printable(warning)}", file=sys.stderr)
    return loaded.experiment, plan
