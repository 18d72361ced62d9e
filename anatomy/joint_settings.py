"""The constants of the generic joint, and the limits on repairing a measured one."""

from tmjlab.settings import Settings, constant


class GenericJointSettings(Settings):
    """The generic disc and fossa, at the size that suits a condyle of `condyle_width_mm`."""

    condyle_width_mm: float = constant(
        17.0, "published", "Pole to pole, of a head 9 mm deep (Saudi Dent J 2021, 33:687)", gt=0
    )
    disc_width_mm: float = constant(19.0, "published", "From side to side (Shi et al. 2010)", ge=12, le=26)
    disc_length_mm: float = constant(13.0, "published", "From front to back (Shi et al. 2010)", ge=9, le=16)
    anterior_band_mm: float = constant(2.0, "published", "Textbook thickness of the front band", ge=0.5, le=4)
    intermediate_zone_mm: float = constant(1.0, "published", "Textbook thickness of the middle", ge=0.5, le=3)
    posterior_band_mm: float = constant(3.0, "published", "Hansson et al. 1977 found 2.9 mm", ge=0.5, le=4.5)
    intermediate_zone_deg: float = constant(
        35.0, "assumed", "How far forward of 12 o'clock the thin zone lies, between condyle and eminence", ge=0, le=50
    )
    sagittal_radius_mm: float = constant(
        5.5,
        "assumed",
        "Of the disc's lower face: half that head's depth, its cartilage, and 0.6 mm of play",
        ge=4,
        le=20,
    )
    coronal_radius_mm: float = constant(
        15.0,
        "assumed",
        "Of the disc's lower face: a little under the head's width, as in Sagl et al.'s jaw model",
        ge=12,
        le=100,
    )
    seating_tilt_deg: float = constant(
        20.0, "assumed", "Forward lean from vertical of the line along which the joint is closed", ge=0, le=40
    )
    disc_displacement_mm: float = constant(
        0.0, "assumed", "How far the disc has slid forward along the fossa", ge=0, le=4
    )
    disc_thinning: float = constant(0.0, "assumed", "The share of the disc's thickness that is lost", ge=0, le=0.6)


class RepairSettings(Settings):
    """What may be done to a measured disc and fossa before they are refused."""

    min_thickness_mm: float = constant(0.4, "assumed", "A thinner part of a disc is thickened to this", ge=0.1, le=1)
    max_hole_mm2: float = constant(15.0, "assumed", "Larger holes in a disc are perforations, not faults", ge=0)
    max_overlap_mm: float = constant(1.5, "assumed", "Deepest overlap that is trimmed from a disc", gt=0)
    max_gap_mm: float = constant(3.0, "assumed", "Widest gap that is closed by moving a part", gt=0)
