"""The parameters of a generated jaw, and their spread among adults."""

from dataclasses import dataclass, field, fields
from typing import Any

import numpy as np

from tmjlab.errors import InputError


def _parameter(mean: float, spread: float, low: float, high: float) -> Any:
    return field(default=mean, metadata={"spread": spread, "limits": (low, high)})


@dataclass(frozen=True, kw_only=True)
class JawShape:
    """The defaults are an average adult. Changes in mm are made first, and then everything is multiplied by `size`."""

    size: float = _parameter(1.0, 0.04, 0.7, 1.3)
    extra_width_mm: float = _parameter(0.0, 4.0, -15, 15)  # between the condyles
    extra_ramus_height_mm: float = _parameter(0.0, 2.8, -10, 10)
    extra_ramus_width_mm: float = _parameter(0.0, 2.2, -8, 8)
    extra_body_length_mm: float = _parameter(0.0, 2.5, -10, 10)
    extra_body_height_mm: float = _parameter(0.0, 2.0, -8, 8)  # at the chin
    extra_chin_mm: float = _parameter(0.0, 1.8, -8, 8)  # forward
    extra_angle_mm: float = _parameter(0.0, 2.5, -7, 7)  # gonion back and down, which closes the gonial angle
    extra_coronoid_mm: float = _parameter(0.0, 2.5, -6, 20)
    asymmetry_mm: float = _parameter(0.0, 1.5, -10, 10)  # the left ramus is shorter than the right by this
    condyle_size: float = _parameter(1.0, 0.08, 0.75, 1.3)
    condyle_flatness: float = _parameter(0.5, 0.18, 0, 1)  # from a high gable to a low dome
    condyle_angle_deg: float = _parameter(16.0, 5.0, 0, 35)  # the medial pole lies behind the lateral one
    teeth: bool = True

    def __post_init__(self) -> None:
        for each in fields(self):
            low, high = each.metadata.get("limits", (False, True))
            if not low <= (value := getattr(self, each.name)) <= high:
                raise InputError(f"A generated jaw's {each.name} is {value}. Choose a value from {low} to {high}.")


def random_shape(rng: np.random.Generator) -> JawShape:
    """An adult with teeth. Each parameter is normal and independent, and `size` ties the measures together."""
    drawn: dict[str, Any] = {
        each.name: float(np.clip(rng.normal(each.default, each.metadata["spread"]), *each.metadata["limits"]))  # type: ignore[arg-type]
        for each in fields(JawShape)
        if each.metadata
    }
    return JawShape(**drawn)
