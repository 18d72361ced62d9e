"""The constants by which a mandible is rebuilt, placed and measured."""

from typing import Literal

from tmjlab.settings import Settings, constant


class PlausibleRanges(Settings):
    """Adult ranges. A measure outside its range is flagged, and still reported."""

    length_3d_mm: tuple[float, float] = constant((100.0, 145.0), "assumed", "Condylion to gnathion")
    length_2d_mm: tuple[float, float] = constant((68.0, 105.0), "assumed", "Gonion to menton")
    ramus_width_mm: tuple[float, float] = constant((24.0, 42.0), "assumed", "Least breadth of the ramus")
    ramus_height_mm: tuple[float, float] = constant((48.0, 78.0), "assumed", "Condylion to gonion")
    gonial_angle_deg: tuple[float, float] = constant((105.0, 145.0), "assumed", "Condylion, gonion, menton")
    condyle_width_mm: tuple[float, float] = constant((13.0, 26.0), "assumed", "Pole to pole")
    condyle_depth_mm: tuple[float, float] = constant((5.0, 15.0), "assumed", "Front to back of the head")


class AnatomySettings(Settings):
    surface_spacing_mm: float = constant(
        0.7, "numerical", "Grid on which any input is rebuilt as one closed surface", ge=0.4, le=1.0
    )
    largest_patched_hole_mm: float = constant(
        30.0, "numerical", "Holes in a mesh up to this width are covered before it is rebuilt", ge=0
    )
    landmark_softness_mm: float = constant(
        0.25, "numerical", "An extreme point is the centre of the surface within about this of the extreme", gt=0, le=2
    )

    teeth: Literal["detect", "present", "absent"] = constant(
        "detect", "assumed", "Whether the file includes the crowns of the teeth"
    )
    incisor_crown_mm: float = constant(9.0, "assumed", "Height of the incisal edge above the alveolar crest", ge=0)
    molar_crown_mm: float = constant(7.5, "assumed", "Height of the molar cusps above the alveolar crest", ge=0)
    molar_setback_share: float = constant(
        0.22,
        "derived",
        "First molar behind the incisal edge, as a share of condylion to gnathion: 0.23 in the jaw model of Hannam et "
        "al. 2008 and 0.20 in that of Sagl and colleagues",
        gt=0.1,
        lt=0.35,
    )
    least_crest_height_share: tuple[float, float] = constant(
        (0.22, 0.18),
        "assumed",
        "A crest lower than this share of condylion to gnathion above the lower border, at the incisors and at the "
        "molars, has been resorbed and is built back up",
    )
    chin_fall_deg: float = constant(
        41.0,
        "fitted",
        "Usual angle from the occlusal plane down to the line from the condyles to the chin: near the mean, by crest "
        "or teeth, of the 24 mandibles of Nikolov et al. 2018 and two jaw models",
        ge=30,
        le=50,
    )
    pitch_limit_deg: float = constant(
        12.0, "assumed", "The top of the arch is trusted to within this of the usual angle", ge=0, le=25
    )
    crest_weight: float = constant(
        0.5,
        "assumed",
        "Without teeth, the plane lies this share of the way from the usual angle to the crest's slope, which follows "
        "the scanner's slices and the outliner's habits as much as the bite",
        ge=0,
        le=1,
    )
    pitch_offset_deg: float = constant(
        0.0, "assumed", "Turns the jaw frame about y, for sensitivity studies; positive lowers the chin", ge=-20, le=20
    )

    condyle_spacing_mm: float = constant(0.4, "numerical", "Sampling of the condyle's surface", ge=0.2, le=0.8)
    condyle_smoothing_mm: float = constant(
        1.2, "numerical", "Width (σ) of the non-shrinking filter on the condyle", ge=0.4, le=2.5
    )
    condyle_length_mm: float = constant(
        16.0, "numerical", "Head and neck are kept to this depth below the top of the condyle", ge=12, le=25
    )
    roof_depth_share: float = constant(
        0.42, "assumed", "The head's roof is sought to this share of its width below condylion", ge=0.3, le=0.6
    )
    head_cut_share: float = constant(
        0.28, "assumed", "The head is cut this share of its width below the median height of its roof", ge=0.1, le=0.4
    )

    plausible: PlausibleRanges = PlausibleRanges()
    asymmetry_flag_pct: float = constant(
        10.0, "assumed", "Left and right lengths that differ by more than this are flagged", gt=0
    )
    condyle_asymmetry_flag_pct: float = constant(
        35.0, "assumed", "Left and right condyle areas that differ by more than this are flagged", gt=0
    )
    coarse_voxel_mm: float = constant(
        1.25, "derived", "Longer voxels are flagged as too coarse for condyle shape", gt=0
    )
