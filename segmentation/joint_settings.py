"""The constants of scoring masks, reading the disc's position, and bringing it to the mandible."""

from typing import Literal

from tmjlab.settings import Settings, constant

DISC, CONDYLE, TEMPORAL_BONE = 1, 2, 3


class ScoreSettings(Settings):
    detection_iou: float = constant(0.3, "published", "A disc is detected above this overlap (TISC)", gt=0, lt=1)
    true_positive_iou: float = constant(
        0.7, "published", "An image is a true positive from this overlap (Nozawa 2022)", gt=0, le=1
    )
    false_positive_pixels: int = constant(
        100, "published", "A stray region of more pixels is a false positive (Nozawa 2022, in crops of 128)", ge=0
    )


class PositionSettings(Settings):
    clock_limit_deg: float = constant(
        15.0, "derived", "11:30 on the clock: a posterior band that ends further forward is ahead (Ahmad 2009)", gt=0
    )
    thin_zone_gap_mm: float = constant(
        2.0, "assumed", "A thin zone further than this from the head's bone, and in front, is ahead of it", gt=0
    )
    eminence_radius_mm: float = constant(
        7.0, "assumed", "With points only: the eminence is a circle of this radius, standing on its crest", gt=0
    )
    thin_zone_lead_mm: float = constant(
        3.0, "assumed", "With points only: a thin zone is ahead if it leads the line between the centres by this", ge=0
    )
    thin_zone_lag_mm: float = constant(6.0, "assumed", "By either measure, a thin zone further back is behind", gt=0)
    max_seated_mm: float = constant(
        6.0, "assumed", "A condyle's centre that is further ahead of the fossa's roof shows an open mouth", gt=0
    )
    least_opening_mm: float = constant(
        2.0, "assumed", "Of two scans of a joint, one is open if its condyle has moved this far forward and down", gt=0
    )
    slices: int = constant(3, "assumed", "The slices nearest the head's middle, whose median is reported", ge=1, le=9)


class RegistrationSettings(Settings):
    max_error_mm: float = constant(
        0.6, "assumed", "Mean distance of the condyle's outline from the mandible, after a fit", gt=0
    )
    flagged_error_mm: float = constant(0.4, "assumed", "A greater distance is flagged", gt=0)
    max_given_error_mm: float = constant(1.0, "assumed", "The same limit, under the user's own transform", gt=0)
    max_uncertainty_mm: float = constant(
        1.0, "assumed", "Standard error of the disc's place, from leaving out one slice at a time", gt=0
    )
    max_span_error_mm: float = constant(
        3.0, "assumed", "By how much the distance between the two condyles may differ in the MRI and the mandible", gt=0
    )
    max_turn_deg: float = constant(
        20.0, "assumed", "How far the head may be turned or tilted sideways in the scanner", gt=0, le=90
    )
    max_pitch_deg: float = constant(40.0, "assumed", "How far the occlusal plane may lie from axial", gt=0, le=90)


class MriJointSettings(Settings):
    max_slice_mm: float = constant(4.0, "assumed", "Thicker slices do not give a disc's shape", gt=0)
    displaced_disc: Literal["refuse", "generic", "solve"] = constant(
        "refuse", "assumed", "What contact does with a displaced disc, whose condyle rests on tissue that it lacks"
    )
    scores: ScoreSettings = ScoreSettings()
    position: PositionSettings = PositionSettings()
    registration: RegistrationSettings = RegistrationSettings()
