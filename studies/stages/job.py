"""One person's work, and what comes back from it."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anatomy.model import Floats, Indices, JawFrame, Surface
from studies.cohort import Participant
from studies.settings import StudySettings


@dataclass(frozen=True, eq=False)
class Job:
    participant: Participant
    stages: tuple[str, ...]
    settings: StudySettings
    folder: Path  # for this person's files


@dataclass(frozen=True, eq=False)
class ClassifierInput:
    """What the classifier needs of a jaw, and what its saliency is then drawn on."""

    bone_mm: Floats
    surface: Surface
    regions: Indices
    frame: JawFrame


@dataclass
class Outcome:
    participant: str
    rows: dict[str, list[dict[str, Any]]] = field(default_factory=dict)  # by table
    classifier_input: ClassifierInput | None = None

    def add(self, table: str, /, **values: object) -> None:
        self.rows.setdefault(table, []).append({"participant": self.participant, **values})

    def note(self, stage: str, kind: str, *messages: object) -> None:
        """`kind` is "flag" for a doubt that a person should look at, and "assumption" for what was filled in."""
        for message in messages:
            self.add("checks", stage=stage, kind=kind, message=str(message))

    def status(self, stage: str, status: str, message: str = "", seconds: float = 0.0) -> None:
        self.add("status", stage=stage, status=status, message=message, seconds=round(seconds, 2))


def scalars(result: object) -> dict[str, Any]:
    """The fields of a result that fit in a table's cell."""
    return {name: value for name, value in vars(result).items() if isinstance(value, str | int | float)}
