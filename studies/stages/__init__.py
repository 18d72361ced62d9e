"""Each stage for one person: it calls its science package, and turns the result into rows and files."""

from collections.abc import Iterable

from fem.engines import MissingEngineError, require_engines
from tmjlab.errors import InputError

# Each stage, in order, with the one that it builds on.
NEEDS = {"measure": None, "bite": "measure", "contact": "bite", "nutrients": "contact", "classify": "measure"}
STAGES = tuple(NEEDS)
JOINT_STAGES = ("contact", "nutrients")


def missing_engines() -> str:
    """What to install for contact and nutrients. Empty if they can run."""
    try:
        require_engines()
    except MissingEngineError as error:
        return str(error)
    return ""


def with_prerequisites(wanted: Iterable[str]) -> tuple[str, ...]:
    chosen = {"measure"}
    for name in wanted:
        stage: str | None = name.strip().casefold()
        if stage not in NEEDS:
            raise InputError(f"There is no stage {name!r}. Choose from {', '.join(STAGES)}.")
        while stage:
            chosen.add(stage)
            stage = NEEDS[stage]
    return tuple(stage for stage in STAGES if stage in chosen)
