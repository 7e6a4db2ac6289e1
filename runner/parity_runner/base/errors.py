"""The failures that a user can act on. Their messages name the thing, the cause and the next step."""

from parity_runner.base.redaction import without_url_secrets


class ParityError(Exception):
    """A failure that is shown as its message alone, with no traceback."""

    def __init__(self, message: str) -> None:
        # Many messages begin with the URL that they are about.
        super().__init__(without_url_secrets(message))


class BadInput(ParityError):
    """A spec, an argument or a bundle cannot be used as given."""


class CouldNotRun(ParityError):
    """The input was fine, but a server or the store kept the experiment from running."""


class StoreUnavailable(CouldNotRun):
    """The store did not answer, or failed in a way that may be temporary."""
