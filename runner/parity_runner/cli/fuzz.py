"""`parity fuzz`."""

import sys
from argparse import Namespace
from datetime import UTC, datetime

from parity_runner.base.errors import BadInput, CouldNotRun
from parity_runner.base.eventloop import run_until_signalled
from parity_runner.base.wording import printable
from parity_runner.cli.run import commands_for, run_and_show, where_the_bundle_is
from parity_runner.cli.servers import experiment_of, notes_on_rounding, print_spec, targets_of
from parity_runner.model.fields import DURATION, seconds
from parity_runner.model.verdict import Exit
from parity_runner.plan import make_plan
from parity_runner.quickcheck.fuzzing import fuzz_document, look_at

_WARNING = (
    "warning: fuzzing cancels requests and fills the KV cache, and may crash the server; do not aim it at one that "
    "others depend on"
)


def command(arguments: Namespace) -> int:
    (target,) = targets_of(arguments)
    if arguments.duration is not None and not (DURATION.fullmatch(arguments.duration) and seconds(arguments.duration)):
        raise BadInput("--for: is no duration; write it with its unit, like 90s, 5m or 1h30m")
    for flag, value, least, most in (
        ("--requests", arguments.requests, 1, 10**6),
        ("--seed", arguments.seed, 0, 2**31 - 1),
    ):
        if value is not None and not least <= value <= most:
            raise BadInput(f"{flag}: {value} is not from {least} to {most:,}; choose another")
    found = run_until_signalled(look_at(target))
    notes = notes_on_rounding([(target.url, found.engine, found.has_logprobs)]) if arguments.allow_rounding else []
    settings = {"duration": arguments.duration, "requests": arguments.requests, "keepGoing": arguments.keep_going}
    document = fuzz_document(found, settings, arguments.seed, allow_rounding=arguments.allow_rounding)
    experiment = experiment_of(document)
    if arguments.print_spec:
        return print_spec(document, as_json=arguments.json)
    print(printable("\n".join([found.identity, *notes, _WARNING])), file=sys.stderr)
    out = arguments.out or f"out/fuzz-{datetime.now(UTC):%Y%m%d-%H%M%S}"
    try:
        status = run_and_show(experiment, {}, make_plan(experiment.spec, {}), out, commands_for(out), arguments)
    except KeyboardInterrupt:
        raise CouldNotRun(f"interrupted; run the same command with --out {out} to go on") from None
    print(where_the_bundle_is(experiment, out) if status == Exit.FAIL else f"The bundle is in {out}", file=sys.stderr)
    return status
