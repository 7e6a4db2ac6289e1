"""The one exception that the testbed raises, and how its commands report it."""

import sys
from collections.abc import Callable
from typing import NoReturn


class TestbedError(RuntimeError):
    """Something could not be installed, built or started. The message says what to do next."""

    __test__ = False  # pytest would otherwise collect it by its name


def exit_with(main: Callable[[], int]) -> NoReturn:
    """Run a command's `main`, showing expected failures as a message instead of a traceback."""
    try:
        sys.exit(main())
    except TestbedError as error:
        sys.exit(f"testbed: {error}")
    except KeyboardInterrupt:
        sys.exit(130)
