"""What is varied: the names that a user may give, their values, and the settings that follow from them."""

import difflib
import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cache, reduce
from itertools import product
from typing import Any

import numpy as np

from studies.settings import StudySettings, validate_settings
from tmjlab.errors import InputError
from tmjlab.settings import list_constants

FORCE, POINT, OPERATION = "bite_force_n", "protocol.bite_point", "sweep.operation."
STAGES = ("bite", "contact", "nutrients")
# The first stage whose results a setting can change, by the start of its key.
FIRST_STAGE = dict.fromkeys((FORCE, POINT, "anatomy.", "bite."), "bite") | {
    f"{OPERATION}flatten_condyle_mm": "contact",
    f"{OPERATION}displace_disc_mm": "contact",
    OPERATION: "bite",
    "contact.": "contact",
    "nutrients.": "nutrients",
}
MAX_CASES = 10_000


@dataclass(frozen=True, eq=False)
class Case:
    """One bite under one set of settings."""

    settings: StudySettings
    bite_force_n: float
    labels: Mapping[str, Any]  # the columns that tell it from the other cases


def first_stage(key: str) -> str:
    return next(stage for start, stage in FIRST_STAGE.items() if key.startswith(start))


def reaches(key: str, stage: str) -> bool:
    return STAGES.index(first_stage(key)) <= STAGES.index(stage)


def last_stage(keys: Iterable[str], wanted: str | None, default: str) -> str:
    """The stage to stop at. It is never one at which a varied setting would do nothing."""
    if wanted is None:
        return max([default, *map(first_stage, keys)], key=STAGES.index)
    if wanted not in STAGES:
        raise InputError(f"There is no stage {wanted!r} to stop at. Choose from {', '.join(STAGES)}.")
    for key in keys:
        if not reaches(key, wanted):
            raise InputError(f"{key} changes nothing up to {wanted}. Go on to the stage {first_stage(key)}.")
    return wanted


@cache
def _variable_keys() -> tuple[str, ...]:
    keys = (each.key for each in list_constants(StudySettings()))
    return FORCE, *(key for key in keys if key.startswith(tuple(FIRST_STAGE)) and "constant_load" not in key)


def full_key(name: str) -> str:
    """A setting may go by the end of its key, where no other key ends alike."""
    wanted = name.strip().replace("-", "_").casefold()
    matches = [key for key in _variable_keys() if f".{key}".endswith(f".{wanted}")]
    if len(matches) > 1:
        raise InputError(f"{name!r} could be any of {', '.join(matches[:4])}. Give the whole key.")
    if not matches:
        ends = {key.rpartition(".")[2]: key for key in _variable_keys()}
        close = difflib.get_close_matches(wanted.rpartition(".")[2], ends, n=1)
        hint = f" (did you mean {column_of(ends[close[0]])}?)" if close else ""
        raise InputError(
            f"{name!r} cannot be varied{hint}. Give bite_force_n, bite_point, an operation's amount, or a key from "
            "the anatomy, bite, contact or nutrients part of `tmjlab settings`."
        )
    return matches[0]


def by_full_key[T](named: Iterable[tuple[str, T]]) -> dict[str, T]:
    values: dict[str, T] = {}
    for name, value in named:
        if (key := full_key(name)) in values:
            raise InputError(f"{column_of(key)} is given twice. Give it once, with all its values.")
        values[key] = value
    return values


def column_of(key: str) -> str:
    return key.removeprefix("protocol.").removeprefix(OPERATION)


def setting(settings: StudySettings, key: str) -> Any:
    return reduce(getattr, key.split("."), settings)


def changed(settings: StudySettings, values: Mapping[str, Any]) -> StudySettings:
    """A checked copy, with the values under their dotted keys."""
    given = settings.model_dump()
    for key, value in values.items():
        *sections, name = key.split(".")
        reduce(dict.__getitem__, sections, given)[name] = value
    return validate_settings(given, "Settings")


def grid(vary: Mapping[str, Iterable[Any]], settings: StudySettings) -> list[Case]:
    """Every combination, with the protocol's bite forces unless those are varied. Keys are full ones."""
    axes = {key: _distinct(key, values, settings) for key, values in vary.items()}
    forces_n = axes.pop(FORCE, settings.protocol.bite_forces_n)
    if (count := math.prod(map(len, axes.values())) * len(forces_n)) > MAX_CASES:
        raise InputError(f"That is {count:,} combinations, and the limit is {MAX_CASES:,}. Give fewer values.")
    cases = []
    for combination in product(*axes.values()):
        values = dict(zip(axes, combination, strict=True))
        own, labels = changed(settings, values), {column_of(key): value for key, value in values.items()}
        cases += [Case(own, force_n, labels) for force_n in sorted(forces_n)]
    return cases


def _distinct(key: str, values: Iterable[Any], settings: StudySettings) -> list[Any]:
    """The values in the setting's own type, so that "30" and 30.0 are one."""
    given = np.atleast_1d(values).tolist() if np.isscalar(values) else list(values)
    if not 0 < len(given) <= MAX_CASES:
        raise InputError(f"{column_of(key)} has {len(given):,} values. Give from 1 to {MAX_CASES:,}.")
    typed_as = "sweep.bite_force_n" if key == FORCE else key
    return list(dict.fromkeys(setting(changed(settings, {typed_as: value}), typed_as) for value in given))


def parse_values(option: str) -> tuple[str, list[Any]]:
    """`KEY=A,B,C`, or `KEY=FIRST:LAST:STEP`."""
    name, _, text = option.partition("=")
    remedy = "Write KEY=A,B,C or KEY=FIRST:LAST:STEP, such as bite_force_n=5:100:5."
    if ":" not in text:
        values = [value.strip() for value in text.split(",")]
        if not all(values):
            raise InputError(f"{option!r} lacks a value. {remedy}")
        return name, values
    try:
        first, last, step = map(float, text.split(":"))
        steps = math.floor((last - first) / step + 1e-9)
    except (ValueError, ArithmeticError) as error:
        raise InputError(f"{option!r} is not a range. {remedy}") from error
    if not 0 <= steps < MAX_CASES:
        raise InputError(f"{option!r} must reach its end in fewer than {MAX_CASES:,} steps. {remedy}")
    return name, [round(first + number * step, 12) for number in range(steps + 1)]
