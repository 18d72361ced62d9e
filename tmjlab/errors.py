"""Failures that a user can act on. Each message names the cause and the remedy, and is shown without a traceback."""


class TmjlabError(Exception):
    """Base of every expected failure."""


class InputError(TmjlabError):
    """A file, table or setting cannot be used as given."""


class AnatomyError(InputError):
    """The file was read, but does not hold the anatomy that the stage needs."""


class OutOfRangeError(TmjlabError):
    """The request lies outside the range in which a model holds, such as a bite beyond the muscles' strength."""


class SolverError(TmjlabError):
    """A solver did not converge, so it has no result."""
