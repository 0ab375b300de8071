"""Errors that a person reads. Each message names the cause and the next step."""


class CoterieError(Exception):
    """The base of every error that is shown as it is, without a traceback."""


class Invalid(CoterieError):
    """The input or the config is wrong."""


class NotFound(CoterieError):
    """The named thing does not exist, or the caller may not see it."""


class Conflict(CoterieError):
    """The thing is in a state that does not allow this."""


class Forbidden(CoterieError):
    """The caller may not do this."""


class Overloaded(CoterieError):
    """Too much work is queued; the same request can succeed later."""


class Unavailable(CoterieError):
    """Storage cannot be reached or written; nothing was accepted."""


class LeaseLost(Exception):
    """This run no longer owns its task, so it must stop without writing."""
