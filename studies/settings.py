"""All the settings of a study, and the TOML file that overrides them."""

import difflib
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import PositiveFloat, ValidationError, field_validator

from anatomy.settings import AnatomySettings
from cbct_synthesis.settings import SynthesisSettings
from diffusion_metabolism.settings import NutrientSettings
from fem.settings import ContactSettings
from mandible_ml.settings import ClassifierSettings
from musculoskeletal.settings import BiteSettings
from segmentation.joint_settings import MriJointSettings
from segmentation.settings import SegmentationSettings
from studies.inference.settings import StatisticsSettings
from studies.sweeps.settings import SweepSettings
from tmjlab.errors import InputError
from tmjlab.settings import Settings, constant, list_constants
from tmjlab.tables import read_text


class Protocol(Settings):
    bite_forces_n: tuple[PositiveFloat, ...] = constant(
        (11.0, 30.0, 60.0), "published", "Bite forces (Sun et al. 2024)", min_length=1, max_length=100
    )
    bite_point: Literal["incisor", "left-molar", "right-molar"] = constant("incisor", "assumed", "Where the jaw bites")
    constant_loads_n: tuple[PositiveFloat, ...] = constant(
        (30.0, 60.0), "published", "Joint forces that are the same for every jaw (Sun et al. 2024)", max_length=100
    )
    fields: Literal["none", "strongest", "all"] = constant(
        "strongest", "numerical", "VTU files: none, the end of the strongest bite, or every load and time step"
    )

    @field_validator("bite_forces_n", "constant_loads_n")
    @classmethod
    def _rising(cls, loads_n: tuple[float, ...]) -> tuple[float, ...]:
        return tuple(sorted(set(loads_n)))


class RunSettings(Settings):
    time_limit_s: float = constant(
        1800.0,
        "numerical",
        "A person's work is stopped after this long, and the stage that it was in fails",
        gt=0,
        le=1e7,
    )


class StudySettings(Settings):
    format_version: Literal[1] = constant(1, "numerical", "Of the settings file")
    run: RunSettings = RunSettings()
    protocol: Protocol = Protocol()
    anatomy: AnatomySettings = AnatomySettings()
    bite: BiteSettings = BiteSettings()
    contact: ContactSettings = ContactSettings()
    nutrients: NutrientSettings = NutrientSettings()
    classifier: ClassifierSettings = ClassifierSettings()
    statistics: StatisticsSettings = StatisticsSettings()
    sweep: SweepSettings = SweepSettings()
    segmentation: SegmentationSettings = SegmentationSettings()
    mri: MriJointSettings = MriJointSettings()
    synthesis: SynthesisSettings = SynthesisSettings()


def load_settings(path: Path | None = None, overrides: Mapping[str, Mapping[str, Any]] | None = None) -> StudySettings:
    """The defaults, then the file, then the `overrides` of each section that are not None."""
    given: dict[str, Any] = {}
    if path:
        try:
            given = tomllib.loads(read_text(path))
        except tomllib.TOMLDecodeError as error:
            raise InputError(f"{path.name}: not valid TOML. {error}. docs/study.md has an example.") from error
    for section, values in (overrides or {}).items():
        if isinstance(given.setdefault(section, {}), dict):
            given[section] |= {key: value for key, value in values.items() if value is not None}
    return validate_settings(given, path.name if path else "Settings")


def validate_settings(given: Mapping[str, Any], where: str) -> StudySettings:
    try:
        return StudySettings.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(_describe(problem) for problem in error.errors()[:5])
        raise InputError(f"{where}: {problems}. `tmjlab settings` lists them all.") from error


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg']}"
    known = [each.key for each in list_constants(StudySettings())]
    close = difflib.get_close_matches(key, known + list(StudySettings.model_fields), n=1)
    return f"there is no setting {key}" + (f" (did you mean {close[0]}?)" if close else "")
