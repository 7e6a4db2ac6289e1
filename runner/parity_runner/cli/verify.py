"""`parity verify`."""

import sys
from argparse import Namespace

from parity_runner.base.wording import counted, listed, printable
from parity_runner.bundle.signing import SignatureVerifier
from parity_runner.bundle.store import Store
from parity_runner.formats.summary import ANALYSIS_VERSION
from parity_runner.model.verdict import Exit
from parity_runner.sealing.verify import FIRST_COMPARABLE_ANALYSIS, Verification, is_of_a_later_release, verify

_SIGNATURES = {"Valid": " It is signed with this key.", "Unchecked": " Its signature was not checked; give --key."}


def command(arguments: Namespace) -> int:
    result = verify(Store(arguments.bundle), None if arguments.key is None else SignatureVerifier(arguments.key))
    if arguments.json:
        sys.stdout.buffer.write(result.encoded())
    else:
        print(printable(_words(result)))
    if not result.intact:
        return Exit.FAIL
    return Exit.PASS if result.confirmed else Exit.INCONCLUSIVE


def _words(result: Verification) -> str:
    if not result.intact:
        return "\n  ".join(["Not intact:", *result.problems])
    hashes = f"Intact: {counted(result.files, 'file')} match the manifest (SHA-256 {result.manifest_sha256})."
    hashes += _SIGNATURES.get(result.signature, "")
    if result.steps is not None:
        steps = counted(result.steps, "step")
        if result.confirmed:
            return f"{hashes}\nThe search's result follows from the records of its {steps}."
        return f"{hashes}\nIt is a search of another release, and this one does NOT confirm its result."
    if is_of_a_later_release(result):
        return f"{hashes}\n{_of_a_later_release(result)}"
    if result.analysis_version is None:
        return hashes
    compared = result.analysis_version >= FIRST_COMPARABLE_ANALYSIS
    if compared and result.confirmed:
        return f"{hashes}\nThe summary's findings and figures follow from the records. Its verdict is {result.verdict}."
    ending = "; the figures were not compared."
    if compared:
        ending = " and other findings or figures, so it is NOT confirmed."
    return (
        f"{hashes}\nIts verdict is {result.verdict}, by analysis {result.analysis_version}. This release has "
        f"analysis {ANALYSIS_VERSION}, which gives {result.current_verdict}{ending}"
    )


def _of_a_later_release(result: Verification) -> str:
    unknown = f", and has {listed(result.unknown)}, which this one does not know" if result.unknown else ""
    lines = [f"It is of a later release{unknown}."]
    if result.verdict:
        current = f"gives {result.current_verdict}" if result.current_verdict else "cannot read its evidence"
        lines.append(f"Its verdict is {result.verdict}, and this release {current}.")
    lines.append(
        "The figures agree." if result.confirmed else "The summary is NOT confirmed; verify it with a later release."
    )
    return "\n".join(lines)
