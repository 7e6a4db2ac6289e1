"""`parity check`."""

import sys
from argparse import Namespace
from tempfile import TemporaryDirectory
from typing import Any

from pydantic import ValidationError

from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.eventloop import run_until_signalled
from parity_runner.base.wording import printable
from parity_runner.cli.run import commands_for, run_and_show
from parity_runner.cli.servers import experiment_of, notes_on_rounding, print_spec, targets_of
from parity_runner.plan import make_plan
from parity_runner.quickcheck.comparison import ServerComparison, survey_all
from parity_runner.quickcheck.survey import Survey, survey
from parity_runner.spec.experiment import ParityExperiment
from parity_runner.spec.gates import MaxDistance


def command(arguments: Namespace) -> int:
    targets, gates = targets_of(arguments), _gates(arguments)
    found: Survey | ServerComparison
    if len(targets) == 1:
        found = run_until_signalled(survey(targets[0]))
        surveys = [found]
    else:
        found = run_until_signalled(survey_all(targets))
        surveys = [*found.surveys.values()]
        if arguments.max_distance is not None and not found.distance:
            raise BadInput(f"--max-distance: no distance can be measured, since {found.why_no_distance}; leave it out")
    servers = [(each.target.url, each.engine, "logprobs" in each.compare) for each in surveys]
    notes = notes_on_rounding(servers) if arguments.allow_rounding else []
    print(printable("\n".join([found.description, *notes])), file=sys.stderr)
    document = found.document(gates)
    experiment = experiment_of(document)
    if arguments.print_spec:
        return print_spec(document, as_json=arguments.json)
    if arguments.out:
        status = _run(experiment, arguments.out, arguments)
        print(f"The bundle is in {arguments.out}", file=sys.stderr)
        return status
    with _scratch_directory() as out:
        status = _run(experiment, out, arguments)
    print("No bundle was kept; add --out to keep one", file=sys.stderr)
    return status


def _run(experiment: ParityExperiment, out: str, arguments: Namespace) -> int:
    return run_and_show(
        experiment, {}, make_plan(experiment.spec, {}), out, commands_for(arguments.out or None), arguments
    )


def _gates(arguments: Namespace) -> dict[str, Any]:
    gates: dict[str, Any] = {"allowRounding": True} if arguments.allow_rounding else {}
    if (limit := arguments.max_distance) is None:
        return gates
    if not arguments.other_urls:
        raise BadInput("--max-distance: limits how far servers lie from the first; give a second URL, or leave it out")
    try:
        MaxDistance(kl=limit)
    except ValidationError:
        raise BadInput(
            f"--max-distance: {limit:g} is not a KL from 0 to 10 nats per token; write it like 0.01"
        ) from None
    return gates | {"maxDistance": {"kl": limit}}


def _scratch_directory() -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="parity-check-")
    except OSError as error:
        raise CouldNotRun(f"no temporary directory: {error.strerror}; set TMPDIR, or give --out") from None
