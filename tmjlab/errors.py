"""Failures that a user can act on. Each message names the cause and the remedy, and is shown without a traceback."""

from collections.abc import Sequence

PROBLEMS_SHOWN = 200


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


def listing(problems: Sequence[str]) -> str:
    """One message for them all, so that the user can mend them in one go."""
    if len(problems) == 1:
        return problems[0]
    rest = [f"and {len(problems) - PROBLEMS_SHOWN} more"] if len(problems) > PROBLEMS_SHOWN else []
    return "\n  ".join([f"{len(problems)} problems:", *problems[:PROBLEMS_SHOWN], *rest])
