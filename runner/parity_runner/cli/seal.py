"""`parity seal`."""

from argparse import Namespace

from parity_runner.bundle.reader import read_header
from parity_runner.bundle.signing import Signer
from parity_runner.bundle.store import EVIDENCE_TIMEOUT, Store
from parity_runner.cli.report import show
from parity_runner.local.run import sole_writer
from parity_runner.model.verdict import exit_status
from parity_runner.report.advice import BundleCommands
from parity_runner.sealing.seal import seal_as_it_is


def command(arguments: Namespace) -> int:
    sign = None if arguments.sign_key is None else Signer(arguments.sign_key)
    # A wrong address should fail soon. Only the sealing itself waits long for the store.
    read_header(store := Store(arguments.bundle))
    with sole_writer(store):
        summary = seal_as_it_is(Store(arguments.bundle, retry_timeout=EVIDENCE_TIMEOUT), sign).summary
    show(store, summary, BundleCommands(arguments.bundle), arguments)
    return exit_status(summary.verdict, ended_early=summary.error is not None)
