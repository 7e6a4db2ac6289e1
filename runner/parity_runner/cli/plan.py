"""`parity plan`."""

import json
import os
import sys
from argparse import Namespace
from datetime import UTC, datetime
from pathlib import Path

from parity_runner.base.errors import CouldNotRun
from parity_runner.base.wording import printable
from parity_runner.fleet.inputs import fetch_inputs
from parity_runner.loader.datasets import DatasetUnavailable, dataset_warnings
from parity_runner.loader.load import LoadedSpec, load
from parity_runner.local.differences import shell_warnings
from parity_runner.model.datasets import Dataset
from parity_runner.plan import ExperimentPlan, make_plan, require_a_time
from parity_runner.report.plan import plan_document, plan_warnings, print_plan
from parity_runner.report.schedule_plan import schedule_document, schedule_lines
from parity_runner.report.terminal import standard_output
from parity_runner.spec.experiment import ParityExperiment
from parity_runner.spec.schedule import ParitySchedule
from parity_runner.spec.search import ParitySearch


def command(arguments: Namespace) -> int:
    loaded = load(arguments.file)
    _, plan = plan_and_warn(loaded, arguments.file, for_a_run=False)
    if isinstance(loaded.resource, ParitySearch):
        from parity_runner.cli.search import plan_search  # The analysis is slow to import.

        plan_search(loaded.resource, plan, as_json=arguments.json)
        return 0
    document = plan_document(loaded.resource.metadata.name, loaded.spec, plan)
    if isinstance(loaded.resource, ParitySchedule):
        document["schedule"] = schedule_document(loaded.resource.spec, datetime.now(UTC))
    if arguments.json:
        print(json.dumps(document, indent=2))
    else:
        if "schedule" in document:
            print(printable("\n".join(schedule_lines(document["schedule"]))), end="\n\n", flush=True)
        print_plan(document, standard_output())
    return 0


def plan_and_warn(loaded: LoadedSpec, file: str, *, for_a_run: bool) -> tuple[dict[str, Dataset], ExperimentPlan]:
    # A spec whose servers are all running already, as `parity check` prints one, is not meant for a cluster.
    is_attached = all(loaded.spec.server_for(arm).url for arm in loaded.spec.arm_names)
    cluster_needs = () if for_a_run or is_attached else loaded.cluster_warnings
    cluster_warnings, notes = (cluster_needs, ()) if _is_for_pods(loaded) else ((), cluster_needs)
    warnings = [*loaded.warnings, *cluster_warnings]
    search = loaded.resource.spec if isinstance(loaded.resource, ParitySearch) else None
    if not search:
        warnings += shell_warnings(loaded.spec, os.environ, for_a_run=for_a_run)
    try:
        datasets = fetch_inputs(loaded.spec, Path(file).parent, loaded.config_map)
    except (DatasetUnavailable, CouldNotRun) as error:
        if for_a_run:
            raise
        datasets = {}
        warnings.append(f"{error}; until then its requests cannot be counted")
    plan = make_plan(loaded.spec, datasets)
    warnings += dataset_warnings(datasets)
    if search:
        require_a_time(search, plan)
        # Each begins with a path in the experiment, which a search's file does not have.
        warnings += dict.fromkeys(each.partition(": ")[2] for each in plan_warnings(loaded.spec))
    else:
        warnings += plan_warnings(loaded.spec)
    for warning in warnings:
        print(f"warning: {printable(warning)}", file=sys.stderr)
    for note in notes:
        print(f"note: {printable(note)}", file=sys.stderr)
    return datasets, plan


def _is_for_pods(loaded: LoadedSpec) -> bool:
    """An experiment that says nothing of pods, as `parity init` writes one, is not meant for a cluster yet."""
    if not isinstance(loaded.resource, ParityExperiment) or loaded.spec.server.source:
        return True
    return any(each.image or each.pod_template for each in map(loaded.spec.server_for, loaded.spec.arm_names))
