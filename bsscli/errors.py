"""User-facing exceptions. Each message states the cause and the remedy."""


class BssError(Exception):
    """The base class of every exception that bsscli raises deliberately."""


class UsageError(BssError, ValueError):
    """The options are invalid, regardless of the recording."""


class InputError(BssError, ValueError):
    """The recording is invalid, or incompatible with the options."""
