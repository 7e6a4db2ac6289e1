"""The failures that a user can act on. Their messages name the thing, the cause and the next step."""


class ParityError(Exception):
    """A failure that is shown as its message alone, with no traceback."""


class BadInput(ParityError):
    """A spec, an argument or a bundle cannot be used as given."""


class CouldNotRun(ParityError):
    """The input was fine, but a server or the store kept the experiment from running."""


class StoreUnavailable(CouldNotRun):
    """The store did not answer, or failed in a way that may be temporary."""
