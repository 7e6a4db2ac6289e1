"""How every program of the project starts and ends. It imports little, so that it is in force from the start."""

import errno
import gc
import os
import sys
import traceback
from collections.abc import Callable
from typing import NoReturn

from parity_runner.base.errors import BadInput, ParityError
from parity_runner.base.redaction import Redactor, secrets_by_name, secrets_in_spec, without_url_secrets
from parity_runner.base.signals import forget_signals, on_stop, stop_requested
from parity_runner.base.streams import failure_of, replace_streams
from parity_runner.base.wording import printable

_BAD_INPUT, _COULD_NOT_RUN = 2, 4
NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_GC_THRESHOLDS = (20_000, 2, 2)
"""With Python's own, looking for garbage is a quarter of the time that the imports take."""


def run_program(command: Callable[[], int]) -> NoReturn:
    """Exits with the command's status if its result arrived whole, and otherwise with 4.

    The result is on standard output, or for bad input on standard error. Lost progress changes nothing.
    """
    gc.set_threshold(*_GC_THRESHOLDS)
    replace_streams()
    try:
        with on_stop(_interrupt):
            status = _status_of(command)
            if failure := failure_of(sys.stdout):
                _say(f"error: standard output: {failure.strerror}; the output is not whole, so the exit status is 4")
            if failure or (failure_of(sys.stderr) and status == _BAD_INPUT):
                status = _COULD_NOT_RUN
    except KeyboardInterrupt:
        status = _COULD_NOT_RUN
    forget_signals()
    gc.freeze()  # The interpreter would otherwise search all objects for garbage as it ends.
    sys.exit(int(status))


def for_the_user(message: str) -> str:
    """An error may quote the environment or the command line."""
    redact = Redactor([*secrets_by_name(os.environ), *secrets_in_spec(sys.argv)])
    return printable(redact(without_url_secrets(message)))


def _interrupt() -> NoReturn:
    raise KeyboardInterrupt


def _status_of(command: Callable[[], int]) -> int:
    try:
        return command()
    except ParityError as error:
        _say("\n".join(f"error: {line}" for line in for_the_user(str(error)).splitlines()))
        return _BAD_INPUT if isinstance(error, BadInput) else _COULD_NOT_RUN
    except BaseException as error:
        # Python's own status for an exception is 1, as is that of many a library's sys.exit. It would read as Fail.
        if isinstance(error, SystemExit) and error.code in (0, _BAD_INPUT):
            return int(error.code)
        # An import may turn an interruption into another error.
        if isinstance(error, KeyboardInterrupt) or stop_requested():
            _say("interrupted")
        elif isinstance(error, OSError) and error.errno in NO_ROOM:
            _say(for_the_user(f"error: {error.filename or 'a file'}: {error.strerror}; make room, and try again"))
        else:
            _say(for_the_user(traceback.format_exc().rstrip()))
            _say("error: Fleet Parity itself failed; please report the traceback above")
        return _COULD_NOT_RUN


def _say(text: str) -> None:
    print(text, file=sys.stderr)
