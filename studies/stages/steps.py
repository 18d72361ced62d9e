"""The steps of one person's work, each with all that it reads. A step's result is kept until one of those changes."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

from anatomy.model import SIDES, Side
from studies.cohort import Participant

RECORDINGS = ("emg", "mvc", "bite_force", "motion")


@dataclass(frozen=True)
class Step:
    """`studies.stages.MODULE.run` does the work, and is imported only then: measuring needs no OpenSim or dolfinx."""

    module: str
    stage: str  # under which status.csv reports it
    side: Side | None = None
    needs: tuple[str, ...] = ()  # earlier steps, without which it cannot run
    uses: tuple[str, ...] = ()  # earlier steps that may have failed
    files: tuple[str, ...] = ()  # columns of the cohort
    traits: tuple[str, ...] = ()  # fields of the Participant
    settings: tuple[str, ...] = ()  # sections, or dotted keys

    @property
    def source(self) -> str:
        return f"studies.stages.{self.module}"

    @property
    def name(self) -> str:
        return f"{self.module}_{self.side}" if self.side else self.module


def steps_of(person: Participant, stages: Collection[str]) -> list[Step]:
    wanted = {stage for stage in stages if stage not in person.skipped_stages}
    if "contact" in wanted and any(disc_from_mri(person, side) for side in SIDES):
        wanted.add("mri")
    return [step for step in _all_steps(person) if step.stage in wanted]


def disc_from_mri(person: Participant, side: Side) -> bool:
    """A disc that the user segmented outranks the MRI."""
    return "mri" in person.files and f"disc_{side}" not in person.files


def _all_steps(person: Participant) -> Iterator[Step]:
    yield Step("measure", "measure", files=("mandible", "landmarks"), traits=("label",), settings=("anatomy",))
    yield Step(
        "bite",
        "bite",
        needs=("measure",),
        files=("attachments", *RECORDINGS),
        settings=("bite", "protocol.bite_forces_n", "protocol.bite_point"),
    )
    yield Step(
        "discs",
        "mri",
        needs=("measure",),
        files=("mri", "mri_transform", "mri_model"),
        traits=("mol",),
        settings=("mri",),
    )
    for side in SIDES:
        yield Step(
            "contact",
            "contact",
            side,
            needs=("measure", "bite", *(["discs"] if disc_from_mri(person, side) else [])),
            files=(f"disc_{side}", f"fossa_{side}"),
            traits=("surfaces",),
            settings=("contact", "protocol.constant_loads_n", "protocol.fields"),
        )
        yield Step(
            "nutrients",
            "nutrients",
            side,
            needs=(f"contact_{side}",),
            settings=("nutrients", "protocol.bite_forces_n", "protocol.fields"),
        )
    joints = tuple(f"{module}_{side}" for side in SIDES for module in ("contact", "nutrients"))
    yield Step("picture", "contact", needs=("measure", "bite"), uses=joints, settings=("protocol", "nutrients"))
    yield Step("bone", "classify", needs=("measure",), settings=("classifier",))
