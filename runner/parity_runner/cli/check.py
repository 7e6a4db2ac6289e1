"""`parity check`."""

import json
import os
import sys
from argparse import Namespace
from tempfile import TemporaryDirectory

from ruamel.yaml import YAML

from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.eventloop import run_until_signalled
from parity_runner.base.wording import listed, printable
from parity_runner.cli.run import run_and_show
from parity_runner.engines import ENGINES
from parity_runner.loader.load import parse
from parity_runner.local.environment import key_in
from parity_runner.plan import make_plan
from parity_runner.quickcheck.address import base_url
from parity_runner.quickcheck.survey import CheckTarget, Survey, survey


def command(arguments: Namespace) -> int:
    if arguments.engine not in (None, *ENGINES):
        raise BadInput(f'--engine: "{arguments.engine}" is unknown; use {listed(ENGINES, last="or")}')
    target = CheckTarget(base_url(arguments.url), arguments.engine, arguments.model, arguments.api_key_env)
    key = key_in(os.environ, target.api_key_env, "--api-key-env") if target.api_key_env else None
    found = run_until_signalled(survey(target, key))
    print(printable(found.description), file=sys.stderr)
    document = json.dumps(found.document(), indent=2)
    experiment = parse(document.encode(), "the check's spec").experiment
    if arguments.print_spec:
        if arguments.json:
            print(document)
        else:
            _print_yaml(found)
        return 0
    plan = make_plan(experiment.spec, {})
    if arguments.out:
        status = run_and_show(experiment, {}, plan, arguments.out, as_json=arguments.json)
        print(f"The bundle is in {arguments.out}", file=sys.stderr)
        return status
    with _scratch_directory() as out:
        status = run_and_show(experiment, {}, plan, out, as_json=arguments.json)
    print("No bundle was kept; add --out to keep one", file=sys.stderr)
    return status


def _scratch_directory() -> TemporaryDirectory[str]:
    try:
        return TemporaryDirectory(prefix="parity-check-")
    except OSError as error:
        raise CouldNotRun(f"no temporary directory: {error.strerror}; set TMPDIR, or give --out") from None


def _print_yaml(found: Survey) -> None:
    yaml = YAML()
    yaml.default_flow_style = None
    yaml.indent(mapping=2, sequence=4, offset=2)
    yaml.width = 4096
    yaml.dump(found.document(), sys.stdout.buffer)
