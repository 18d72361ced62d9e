"""A person's stored results, as the science packages' own types."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from anatomy.model import Floats, Mandible, Side
from studies.folder import participant_folder, read_record
from studies.packing import unpack
from studies.settings import StudySettings, validate_settings
from studies.store import RESULT, STORE
from tmjlab.errors import InputError

if TYPE_CHECKING:
    from diffusion_metabolism.results import NutrientResult
    from fem.joint import Joint
    from fem.results import ContactResult
    from musculoskeletal.bite import BiteResult
    from musculoskeletal.model import JawModel


@dataclass(frozen=True, eq=False)
class LoadedJoint:
    joint: "Joint"
    bites: "list[ContactResult]"  # at each of the protocol's bite forces


@dataclass(frozen=True, eq=False)
class PersonResults:
    """Each method reads from disk, and gives None where its stage did not run or failed."""

    name: str
    entries: Mapping[str, Path]  # in the store, by step
    files: Mapping[str, Path]  # by their names in the person's folder
    settings: StudySettings

    def of(self, step: str) -> Any:
        return unpack(self.entries[step] / RESULT) if step in self.entries else None

    def mandible(self) -> Mandible | None:
        return measured["mandible"] if (measured := self.of("measure")) else None

    def bites(self) -> "list[BiteResult] | None":
        return solved["bites"] if (solved := self.of("bite")) else None

    def jaw_model(self) -> "JawModel | None":
        solved, mandible = self.of("bite"), self.mandible()
        if not (solved and mandible):
            return None
        return replace(solved["model"], bone=mandible.surface, settings=self.settings.bite)

    def joint(self, side: Side) -> LoadedJoint | None:
        return self.of(f"contact_{side}")

    def nutrients(self, side: Side) -> "NutrientResult | None":
        """Its fields are in single precision, at rest and at the end of each load."""
        return self.of(f"nutrients_{side}")

    def saliency(self) -> Floats | None:
        """Grad-CAM at each point of the mandible's surface."""
        if "saliency.vtp" not in self.files:
            return None
        import pyvista

        return np.array(pyvista.read(self.files["saliency.vtp"])["grad_cam"])


def load_results(study: Path | str, participant: str) -> PersonResults:
    root = Path(study).resolve()
    record = read_record(root)
    if record.format_version == 1:
        raise InputError(f"{root}: written by an earlier tmjlab, which stored no meshes. Run its command again.")
    if participant not in record.results:
        raise InputError(f"{root}: holds no results of {participant!r}. It has {list(record.results)[:8]}.")
    prefix = f"{participant_folder(participant).as_posix()}/"
    return PersonResults(
        participant,
        {step: root / STORE / key for step, key in record.results[participant].items()},
        {name.removeprefix(prefix): root / name for name in record.files if name.startswith(prefix)},
        validate_settings(record.settings, str(root)),
    )
