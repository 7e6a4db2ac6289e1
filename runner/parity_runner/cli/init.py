"""`parity init`."""

import os
import shlex
import sys
from argparse import Namespace
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from parity_runner.base.errors import BadInput
from parity_runner.base.program import NO_ROOM
from parity_runner.base.wording import counted, listed, printable
from parity_runner.devices.probe import run_probe
from parity_runner.loader.load import parse
from parity_runner.report.plan import plan_warnings
from parity_runner.scaffold.command import parse_command
from parity_runner.scaffold.draft import Draft, InitOptions, draft
from parity_runner.scaffold.text import spec_text


def command(arguments: Namespace) -> int:
    words = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    given = parse_command(words, arguments.engine)
    options = InitOptions(arguments.name, arguments.model, arguments.image, arguments.accelerator)
    found = draft(given, options, cache(partial(run_probe, env={**os.environ, **given.command_line.env})))
    text = spec_text(found).encode()
    spec = parse(text, "the spec for this command").spec
    out = arguments.out or f"{found.name}.yaml"
    if out == "-":
        sys.stdout.buffer.write(text)
    else:
        _create(Path(out), text)
    warnings = (f"warning: {each}" for each in plan_warnings(spec))
    print(printable("\n".join([*warnings, *_advice(found, out, is_named=bool(arguments.engine))])), file=sys.stderr)
    return 0


def _create(file: Path, text: bytes) -> None:
    try:
        stream = file.open("xb")
    except FileExistsError:
        raise BadInput(f"{file}: exists already; remove it, or choose another with --name or --out") from None
    except OSError as error:
        if error.errno in NO_ROOM:
            raise
        raise BadInput(f"{file}: {error.strerror}; choose another place with --out") from None
    try:
        with stream:
            stream.write(text)
    except BaseException:
        # Half a spec would be in the way of the next try.
        file.unlink()
        raise


def _advice(found: Draft, out: str, *, is_named: bool) -> Iterator[str]:
    engine = found.command.engine
    where = "the CPU" if found.accelerator == "cpu" else counted(found.cards, f"{found.accelerator} card")
    yield f"Wrote {'a spec' if out == '-' else out}, for {engine} on {where}."
    if engine == "openai" and not is_named:
        yield "The program is not a known engine's, so only its text is compared. If it wraps one, give --engine."
    if found.command.has("--config"):
        yield "The file of --config was not read. Check the spec against its cards, its context and any API key."
    if found.device_problem:
        yield f"It cannot pass on this machine yet: {found.device_problem}."
    if found.matrix.concurrency == 1:
        yield "The server takes one request at a time, so no batch will be tested."
    if found.secrets:
        yield f"No secret was written. Export {listed(found.secrets)} before the run."
    yield f"Next: parity run {'FILE' if out == '-' else shlex.quote(f'./{out}' if out.startswith('-') else out)}"
