"""Choices of an uncertainty analysis, the range of each doubtful constant, and the operation to simulate."""

from typing import Literal, Self

from pydantic import model_validator

from anatomy.surgery_settings import Operation
from tmjlab.settings import Settings, constant


class Range(Settings):
    """The values that one setting may have, all equally likely."""

    low: float
    high: float
    # "times" multiplies the setting, evenly in the logarithm. "plus" is added to it.
    kind: Literal["absolute", "times", "plus"] = "absolute"
    # Each person has their own error, or else one value holds for everybody. None: see `SweepSettings.ranges`.
    personal: bool | None = None
    basis: str = "Given by the user"

    @model_validator(mode="after")
    def _is_a_range(self) -> Self:
        if self.low >= self.high or (self.kind == "times" and self.low <= 0):
            raise ValueError("low must be less than high, and a multiple must be positive")
        return self

    def at(self, share: float, setting: float) -> float:
        """The value that this share of the range lies below."""
        if self.kind == "times":
            return float(setting * self.low * (self.high / self.low) ** share)
        return self.low + share * (self.high - self.low) + (setting if self.kind == "plus" else 0)


def _shifts(part: str, reach_mm: float, *directions: str) -> dict[str, Range]:
    basis = "Gives the RMS distance from estimated to given points in one jaw, that of Sagl, Stavness and colleagues"
    spread = Range(low=-reach_mm, high=reach_mm, kind="plus", personal=True, basis=basis)
    return {f"bite.shift.{part}.{direction}_mm": spread for direction in directions or ("forward", "outward", "up")}


def _times(factor: float, basis: str, *keys: str, personal: bool = False) -> dict[str, Range]:
    return dict.fromkeys(keys, Range(low=1 / factor, high=factor, kind="times", personal=personal, basis=basis))


MAIN_CLOSERS = ("temporalis_anterior", "masseter_superficial", "medial_pterygoid")
UNSEEN = "Assumed: a mandible does not show it"
RANGES: dict[str, Range] = {
    **_shifts("temporalis_origin", 18),
    **_shifts("masseter_origin", 6),
    **_shifts("pterygoid_origin", 9),
    **_shifts("insertions", 3.5, "forward", "up"),
    **_times(1.4, UNSEEN, *(f"bite.muscles.{name}.max_force_n" for name in MAIN_CLOSERS), personal=True),
    **_times(2, "Assumed: half to double", "contact.disc_young_mpa", "contact.cartilage_young_mpa"),
    **_times(3, "Assumed: no measurement stands behind the default", "contact.pole_attachment_n_per_mm"),
    **_times(1.2, UNSEEN, "contact.generic.sagittal_radius_mm", personal=True),
    **_times(1.4, UNSEEN, "contact.generic.intermediate_zone_mm", personal=True),
    **_times(
        2,
        "Assumed: half to double, since the default is not measured in the jaw's disc",
        "nutrients.glucose_diffusivity_mm2_s",
        "nutrients.lactate_diffusivity_mm2_s",
        "nutrients.glucose_max_uptake_mmol_l_h",
        "nutrients.glucose_half_saturation_mmol_l",
        "nutrients.oxygen_half_saturation_mmol_l",
    ),
    "nutrients.oxygen_max_uptake_mmol_l_h": Range(
        low=0.44, high=2.44, personal=False, basis="The 95% confidence interval in the pig's disc; Kuo et al. 2011"
    ),
}


class SweepSettings(Settings):
    operation: Operation = Operation()
    ranges: dict[str, Range] = constant(
        {}, "assumed", "More or other ranges. Unless stated, one is `personal` if it is new or replaces such a range"
    )
    measured_attachment_mm: float = constant(2.0, "assumed", "Doubt along each axis in measured attachments", gt=0)
    bite_force_n: float = constant(30.0, "published", "The bite of an uncertainty analysis; Sun et al. 2024", gt=0)
    samples: int = constant(128, "numerical", "Solves a person in an uncertainty analysis", ge=8, le=4096)
    seed: int = constant(0, "numerical", "Of those samples", ge=0)
    coverage: float = constant(0.95, "assumed", "Share of the samples that an interval holds", ge=0.5, le=0.99)
    max_unexplained: float = constant(
        0.1, "numerical", "No indices are given if their surrogate misses more of the variance", gt=0, le=0.5
    )
    min_pairs_kept: float = constant(
        0.9, "assumed", "A ranking survives if this share of the pairs of people keep their order", gt=0.5, le=1
    )
