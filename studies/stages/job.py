"""What one step of one person's work is given, and the rows that it adds."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from anatomy.model import Floats, Indices, JawFrame, Surface
from studies.cohort import Participant
from studies.results import PersonResults
from studies.settings import StudySettings
from studies.store import Rows


@dataclass(frozen=True, eq=False)
class Job:
    participant: Participant  # with only the files that the step declares
    settings: StudySettings
    folder: Path  # for the step's files
    earlier: PersonResults  # of the steps that it declares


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
    rows: Rows = field(default_factory=dict)

    def add(self, table: str, /, **values: object) -> None:
        self.rows.setdefault(table, []).append({"participant": self.participant, **values})

    def note(self, stage: str, kind: str, *messages: object) -> None:
        """`kind` is "flag" for a doubt that a person should look at, and "assumption" for what was filled in."""
        for message in messages:
            self.add("checks", stage=stage, kind=kind, message=str(message))


def scalars(result: object) -> dict[str, Any]:
    """The fields of a result that fit in a table's cell."""
    return {name: value for name, value in vars(result).items() if isinstance(value, str | int | float)}
