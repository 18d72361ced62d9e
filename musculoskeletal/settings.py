"""Constants of the jaw's muscles, its joints and the recordings that drive them."""

from typing import Any, Literal, Self

from pydantic import model_validator

from tmjlab.settings import Settings, constant

type Point = tuple[float, float, float]

PER_MUSCLE: Any = ...  # no common default: `Muscles` gives each its own
HANNAM = "the jaw model of Hannam et al. 2008"


class Muscle(Settings):
    """One muscle of the left side. Points are those of the reference jaw, and are carried over to each other jaw."""

    max_force_n: float = constant(PER_MUSCLE, "published", f"Greatest isometric force; {HANNAM}", gt=0)
    tendon_share: float = constant(PER_MUSCLE, "published", f"Tendon ÷ resting length; {HANNAM}", ge=0, lt=1)
    origin_mm: Point = constant(PER_MUSCLE, "published", f"On the skull or hyoid; {HANNAM}")
    insertion_mm: Point = constant(PER_MUSCLE, "published", f"On the mandible; {HANNAM}")
    line_offsets_mm: tuple[float, ...] = constant(
        (0.0,), "assumed", "Forward shifts of the lines that share the force, to make Sun et al.'s 26", min_length=1
    )


def _muscle(force_n: float, tendon: float, origin: Point, insertion: Point, *offsets_mm: float) -> Muscle:
    return Muscle(
        max_force_n=force_n,
        tendon_share=tendon,
        origin_mm=origin,
        insertion_mm=insertion,
        line_offsets_mm=offsets_mm or (0.0,),
    )


class Muscles(Settings):
    temporalis_anterior: Muscle = _muscle(158.0, 0.50, (40.3, 58.3, 64.4), (23.6, 37.6, -22.0), -4, 4)
    temporalis_middle: Muscle = _muscle(95.6, 0.48, (-1.9, 74.1, 69.4), (31.6, 47.0, 0.3), -4, 4)
    temporalis_posterior: Muscle = _muscle(75.6, 0.51, (-18.9, 72.8, 29.0), (31.7, 46.7, 0.3))
    masseter_superficial: Muscle = _muscle(190.4, 0.46, (35.5, 57.2, -5.9), (13.3, 47.1, -48.5), -6, 0, 6)
    masseter_deep: Muscle = _muscle(81.6, 0.29, (21.2, 62.2, 1.9), (14.3, 46.9, -24.2), -4, 4)
    medial_pterygoid: Muscle = _muscle(174.8, 0.64, (20.6, 21.9, -3.6), (9.6, 43.2, -48.3))
    lateral_pterygoid_superior: Muscle = _muscle(28.7, 0, (18.7, 44.1, 10.1), (0.5, 48.2, 0.1))
    lateral_pterygoid_inferior: Muscle = _muscle(66.9, 0, (20.5, 23.2, 0.2), (0.6, 48.6, -2.1))
    digastric_anterior: Muscle = _muscle(40.0, 0, (27.0, 14.7, -71.6), (66.3, 7.7, -68.0))
    geniohyoid: Muscle = _muscle(32.0, 0, (29.8, 1.0, -72.5), (64.6, 2.0, -64.9))
    mylohyoid_anterior: Muscle = _muscle(35.4, 0, (32.4, 1.1, -73.7), (49.9, 21.6, -62.2))
    mylohyoid_posterior: Muscle = _muscle(35.4, 0, (31.1, 8.3, -73.7), (30.4, 28.0, -47.3))

    @model_validator(mode="before")
    @classmethod
    def _keep_unnamed_constants(cls, given: Any) -> Any:
        """Overriding one constant of a muscle leaves its others at that muscle's defaults."""
        if not isinstance(given, dict):
            return given
        defaults = {name: field.default.model_dump() for name, field in cls.model_fields.items()}
        return {name: defaults.get(name, {}) | v if isinstance(v, dict) else v for name, v in given.items()}


MUSCLES = tuple(Muscles.model_fields)
OPENERS = ("digastric_anterior", "geniohyoid", "mylohyoid_anterior", "mylohyoid_posterior")


class ReferenceJaw(Settings):
    """Left and midline landmarks of the jaw to which the muscles' points belong, in the same axes.

    They are found by the rules of `anatomy`, as every other jaw's are, so that like is mapped to like.
    """

    condyle_mm: Point = constant((-2.0, 50.2, 0.3), "derived", f"Midway between the poles, in {HANNAM}")
    incisor_mm: Point = constant((79.5, 0.0, -34.7), "derived", f"Incisor bite point in {HANNAM}")
    molar_mm: Point = constant((53.6, 21.8, -33.1), "derived", f"Molar bite point in {HANNAM}")
    coronoid_mm: Point = constant((31.9, 47.3, 0.6), "derived", f"Coronoid tip in {HANNAM}")
    gonion_mm: Point = constant((5.6, 45.9, -54.7), "derived", f"Gonion in {HANNAM}")
    menton_mm: Point = constant((70.9, 0.0, -72.3), "derived", f"Menton in {HANNAM}")


class Shift(Settings):
    """A move of attachments, mirrored on the two sides."""

    forward_mm: float = constant(0.0, "assumed", "Added to the estimated or measured points", ge=-25, le=25)
    outward_mm: float = constant(0.0, "assumed", "Likewise, away from the midline", ge=-25, le=25)
    up_mm: float = constant(0.0, "assumed", "Likewise, upward", ge=-25, le=25)


class Shifts(Settings):
    """For asking how much the places of the attachments matter."""

    temporalis_origin: Shift = Shift()
    masseter_origin: Shift = Shift()
    pterygoid_origin: Shift = Shift()
    insertions: Shift = Shift()

    def of_origin(self, muscle: str) -> Shift:
        """The hyoid stays where it is."""
        return next((shift for name, shift in self if name.removesuffix("_origin") in muscle), Shift())


class HillSettings(Settings):
    """OpenSim's Millard2012EquilibriumMuscle, with a rigid tendon and no pennation."""

    passive_force: bool = constant(True, "published", "Stretched fibres pull without activation; Sun et al. 2024")
    passive_strain: float = constant(0.6, "published", "Strain at which passive force is maximal; Thelen 2003", gt=0)
    passive_shape: float = constant(5.0, "published", "Exponent of the passive curve; Thelen 2003", ge=2, le=10)
    passive_curviness: float = constant(
        0.68, "fitted", "Brings OpenSim's passive curve close to that of Thelen 2003", ge=0, le=1
    )
    max_speed_lengths_per_s: float = constant(10.0, "published", "Fastest shortening; Thelen 2003", gt=0)


class EmgSettings(Settings):
    channels: dict[str, str] = constant(
        {}, "assumed", 'Channel to muscle, as "EMG1" = "masseter_left". If empty, channel names are interpreted'
    )
    rectified: bool = constant(False, "assumed", "The EMG and its MVC come rectified or as envelopes: no high-pass")
    high_pass_hz: float = constant(30.0, "published", "Before rectifying; Sun et al. 2024", gt=0)
    low_pass_hz: float = constant(6.0, "published", "After rectifying; Sun et al. 2024", gt=0)
    filter_order: int = constant(2, "assumed", "Butterworth, run both ways: Sun et al.'s fourth order", ge=1, le=8)
    normalisation: Literal["plateau", "raw_peak", "none"] = constant(
        "plateau", "assumed", "By the MVC envelope's plateau; raw_peak as Sun et al. 2024; none for ready activations"
    )
    plateau_window_s: float = constant(0.5, "assumed", "Moving mean that finds clenches, and the shortest one", gt=0)
    plateau_level: float = constant(0.8, "assumed", "A plateau lies above this share of the peak", gt=0, lt=1)
    equal_clench_level: float = constant(0.95, "assumed", "Clenches this near the best are pooled", gt=0, le=1)
    max_mvc_ratio: float = constant(1.5, "assumed", "Sustained EMG above this multiple of the MVC is refused", ge=1)
    min_mvc_ratio: float = constant(0.002, "assumed", "EMG that never reaches this share of the MVC is refused", ge=0)
    min_rate_hz: float = constant(500.0, "assumed", "Slowest sampling of raw EMG", gt=0)
    min_high_band_share: float = constant(0.02, "assumed", "Raw EMG keeps this much of its RMS when high-passed", ge=0)
    fit: Literal["nearest", "scaled"] = constant(
        "nearest", "assumed", "Least squared change of activation; scaled first applies one gain to all channels"
    )


class MotionSettings(Settings):
    jaw_markers: tuple[str, ...] = constant((), "assumed", "If empty, markers named jaw…, mandible…, chin… or incisor")
    head_markers: tuple[str, ...] = constant((), "assumed", "If empty, markers named head…, skull… or forehead…")
    frame_markers: tuple[str, str, str] = constant(
        ("condyle_left", "condyle_right", "incisor"), "assumed", "Markers that place the jaw frame in the laboratory"
    )
    incisor_dip_deg: float = constant(
        20.0, "assumed", "Angle from the occlusal plane to the condyles, seen from the incisors", ge=0, le=60
    )
    closed_s: float = constant(0.1, "assumed", "Marker trials start with the teeth together for this long", ge=0)
    max_marker_error_mm: float = constant(2.0, "assumed", "Largest RMS misfit of a rigid marker cluster", gt=0)
    tracked_point_mm: Point = constant((0.0, 0.0, 0.0), "assumed", "Point that ArtiSynth probes follow, jaw frame")
    max_rotation_deg: float = constant(60.0, "assumed", "More than a jaw can turn", gt=0, lt=90)
    max_translation_mm: float = constant(30.0, "assumed", "More than the condyles can slide", gt=0)
    max_overclosing_deg: float = constant(3.0, "assumed", "More than a jaw can close past its teeth", ge=0)
    marker_width_mm: tuple[float, float] = constant((60.0, 220.0), "assumed", "Range between the condyle markers")

    def limits(self) -> tuple[float, ...]:
        """Of each of the jaw's six coordinates."""
        return (self.max_rotation_deg,) * 3 + (self.max_translation_mm,) * 3


class TrialSettings(Settings):
    rate_hz: float = constant(100.0, "numerical", "All recordings are brought to this rate", ge=20, le=2000)
    low_pass_hz: float = constant(6.0, "assumed", "For bite force and motion, as for the EMG envelope", gt=0)
    max_gap_s: float = constant(0.2, "assumed", "Longest run of missing samples that is bridged", ge=0)
    min_rate_hz: float = constant(4.0, "assumed", "Slowest sampling of any recording", gt=0)
    max_duration_s: float = constant(1800.0, "numerical", "Longest recording", gt=0)
    force_channel: str = constant("", "assumed", "If empty, the channel named bite or force")
    force_unit: Literal["", "N", "kN", "kgf", "lbf", "V", "mV"] = constant(
        "", "assumed", "Of a force channel whose file states none; if empty, such a channel is refused"
    )
    force_n_per_volt: float = constant(0.0, "assumed", "Calibration of a force channel in volts; 0 if unknown")
    force_noise_n: float = constant(2.0, "assumed", "Readings this far below zero count as no bite", ge=0)
    pattern_window: float = constant(0.15, "assumed", "A pattern averages forces within this share of it", gt=0, lt=1)
    pattern_min_s: float = constant(0.1, "assumed", "Least recorded time behind a pattern", gt=0)


class BiteSettings(Settings):
    muscles: Muscles = Muscles()
    reference_jaw: ReferenceJaw = ReferenceJaw()
    shift: Shifts = Shifts()
    hill: HillSettings = HillSettings()
    emg: EmgSettings = EmgSettings()
    motion: MotionSettings = MotionSettings()
    trial: TrialSettings = TrialSettings()

    openers: bool = constant(False, "published", "Add the digastric and hyoid muscles to the 26 of Sun et al. 2024")
    skull_scale: Literal["condyle_width", "jaw_length"] = constant(
        "jaw_length", "assumed", "What sets the unseen skull's depth and height: condyles to incisors, or their width"
    )
    max_insertion_gap_mm: float = constant(10.0, "assumed", "A given insertion lies this close to the bone", gt=0)
    bone_density_g_cm3: float = constant(1.8, "assumed", "Mostly cortical bone; soft tissue is left out", gt=0)
    gravity_m_s2: float = constant(9.80665, "published", "Standard gravity, with the head upright; 0 for none", ge=0)
    fossa_tilt_deg: float = constant(
        0.0, "assumed", "A joint cannot pull along this direction, tilted forward from z", ge=-60, le=60
    )
    balance_tolerance: float = constant(1e-6, "numerical", "Largest residual, as a share of the bite", gt=0)

    @model_validator(mode="after")
    def _rate_carries_the_filters(self) -> Self:
        if self.trial.rate_hz <= 2 * max(self.trial.low_pass_hz, self.emg.low_pass_hz):
            raise ValueError("trial.rate_hz must be more than twice each low_pass_hz")
        return self

    def muscles_in_use(self) -> dict[str, Muscle]:
        return {name: muscle for name, muscle in self.muscles if self.openers or name not in OPENERS}


DEFAULTS = BiteSettings()
