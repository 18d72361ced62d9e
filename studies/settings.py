"""All the settings of a study, and the TOML file that overrides them."""

import difflib
import re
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
from tmjlab.text import read_text

# As a word processor or a European hand writes them. 1,250 could be either number, and so stays an error.
CURLY_QUOTED = re.compile(r"([=,\[] *)[“„‘]([^“”‘’\n]*)[”“’]")
DECIMAL_COMMA = re.compile(r"^([\w. \t]+=[ \t]*-?(?![1-9]\d{0,2},\d{3}\b)\d+),(?=\d)", re.MULTILINE)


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
    given = _lower_case(_read_toml(path), StudySettings()) if path else {}
    for section, values in (overrides or {}).items():
        if isinstance(given.setdefault(section, {}), dict):
            given[section] |= {key: value for key, value in values.items() if value is not None}
    return validate_settings(given, path.name if path else "Settings")


def _read_toml(path: Path) -> dict[str, Any]:
    text = DECIMAL_COMMA.sub(r"\1.", CURLY_QUOTED.sub(r'\1"\2"', read_text(path).replace("\xa0", " ")))
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(
            f"{path.name}: not valid TOML. {error}. Write a setting a line, with numbers such as 1250.5, text in "
            '"quotes", and true or false, as `tmjlab settings` does.'
        ) from error


def _lower_case(given: dict[str, Any], defaults: Settings) -> dict[str, Any]:
    """The names of settings only: a key within a setting, such as an EMG channel, is the user's text."""
    lowered = {}
    for key, value in given.items():
        name = key if key.lower() in given or key.lower() in lowered else key.lower()  # a repeat is then refused
        group = vars(defaults).get(name)
        lowered[name] = _lower_case(value, group) if isinstance(group, Settings) and isinstance(value, dict) else value
    return lowered


def validate_settings(given: Mapping[str, Any], where: str) -> StudySettings:
    try:
        return StudySettings.model_validate(given)
    except ValidationError as error:
        problems = "; ".join(_describe(problem) for problem in error.errors()[:5])
        raise InputError(f"{where}: {problems}. `tmjlab settings` lists them all.") from error


def changed_keys(before: Mapping[str, Any], after: Mapping[str, Any], prefix: str = "") -> list[str]:
    """The dotted keys that both hold, with different values."""
    keys = []
    for name, value in after.items():
        if isinstance(value, Mapping) and isinstance(before.get(name), Mapping):
            keys += changed_keys(before[name], value, f"{prefix}{name}.")
        elif before.get(name, value) != value:
            keys.append(prefix + name)
    return keys


def _describe(problem: Mapping[str, Any]) -> str:
    key = ".".join(map(str, problem["loc"]))
    if problem["type"] != "extra_forbidden":
        return f"{key}: {problem['msg']}"
    known = [each.key for each in list_constants(StudySettings())]
    close = difflib.get_close_matches(key, known + list(StudySettings.model_fields), n=1)
    return f"there is no setting {key}" + (f" (did you mean {close[0]}?)" if close else "")
