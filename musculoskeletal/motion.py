"""Jaw motion from poses, markers or ArtiSynth probes, as the model's six coordinates."""

import re
from pathlib import Path

import numpy as np
from scipy.spatial.transform import Rotation

from anatomy.model import Floats
from musculoskeletal.channels import interpret
from musculoskeletal.kinematics import COORDINATES, EULER_AXES, pose_fault
from musculoskeletal.markers import marker_tracks, track_jaw
from musculoskeletal.sampling import Series, even_series
from musculoskeletal.settings import BiteSettings, MotionSettings
from musculoskeletal.signal_files import DEGREES_PER_UNIT, MM_PER_UNIT, Signals, read_probe, read_signals
from tmjlab.errors import InputError

ARTISYNTH_TO_JAW = np.array([[0.0, -1.0, 0.0], [1.0, 0.0, 0.0], [0.0, 0.0, 1.0]])  # from x left, y back, z up
PROBE_KINDS = re.compile("position|axis_?angle|orientation", re.IGNORECASE)


def read_motion(path: Path, settings: BiteSettings) -> tuple[Series, tuple[str, ...]]:
    """Poses in the order of `COORDINATES`, unfiltered, and what was assumed about them."""
    if (probe := read_probe(path)) is not None:
        time_s, poses, assumptions = _from_probes(path, probe, settings.motion)
    else:
        signals = read_signals(path, "motion")
        time_s = signals.time_s
        if signals.find("opening") or not marker_tracks(signals):
            poses, assumptions = _from_columns(signals)
        else:
            turns, shifts_mm, assumptions = track_jaw(signals, settings.motion)
            poses = _coordinates(turns, shifts_mm)
    series = even_series(path, time_s, dict(zip(COORDINATES, poses.T, strict=True)), settings.trial)
    if fault := pose_fault(series.values, settings.motion):
        raise InputError(f"{path.name}: {fault}")
    return series, assumptions


def _from_columns(signals: Signals) -> tuple[Floats, tuple[str, ...]]:
    if not signals.find("opening"):
        raise InputError(
            f"{signals.path.name}: has neither opening_deg nor markers; it has {signals.listing()}. Name the columns "
            "opening_deg, yaw_deg, roll_deg, forward_mm, left_mm and up_mm, or NAME_x, NAME_y and NAME_z."
        )
    poses, absent = np.zeros((len(signals.time_s), 6)), []
    for index, name in enumerate(COORDINATES):
        factors = DEGREES_PER_UNIT if index < 3 else MM_PER_UNIT
        if (channel := signals.find(name)) is None:
            absent.append(name)
        elif signals.units[channel] in factors:
            poses[:, index] = signals.channels[channel] * factors[signals.units[channel]]
        else:
            raise InputError(
                f"{signals.path.name}: the column {channel!r} needs a unit of {' or '.join(factors)}. "
                f"Name it as {name}_{next(iter(factors))}."
            )
    # A column that is a motion under another name must not be read as no motion.
    used = set(map(signals.find, COORDINATES))
    for channel, unit in signals.units.items() if absent else ():
        if unit in DEGREES_PER_UNIT | MM_PER_UNIT and channel not in used and not interpret(channel):
            raise InputError(
                f"{signals.path.name}: the column {channel!r} is none of {', '.join(COORDINATES)}, and "
                f"{', '.join(absent)} not given. Rename or remove it, or give all six."
            )
    return poses, (f"{signals.path.name}: {', '.join(absent)} not given, and taken as zero.",) if absent else ()


def _coordinates(turns: Floats, shifts_mm: Floats) -> Floats:
    angles_deg = np.full((len(turns), 3), np.nan)
    known = np.isfinite(turns).all(axis=(1, 2))
    angles_deg[known] = Rotation.from_matrix(turns[known]).as_euler(EULER_AXES, degrees=True)
    return np.hstack([angles_deg, shifts_mm])


def sister_probes(path: Path) -> list[Path]:
    """A body's position (3 values) and its axis and angle (4) are two files, named alike but for those words."""
    pair = PROBE_KINDS.sub("*", path.name)
    return [each for each in path.parent.iterdir() if each != path and PROBE_KINDS.sub("*", each.name) == pair]


def _from_probes(path: Path, probe: Floats, settings: MotionSettings) -> tuple[Floats, Floats, tuple[str, ...]]:
    others = map(read_probe, sister_probes(path))
    pair = sorted([probe, *(other for other in others if other is not None)], key=lambda rows: rows.shape[1])
    if [rows.shape[1] for rows in pair] != [4, 5]:
        raise InputError(
            f"{path.name}: an ArtiSynth motion is one probe of positions and one of axes and angles. "
            "Keep the two in one folder, named as jawPosition.txt and jawAxisangle.txt."
        )
    position, turn = pair
    if len(position) != len(turn) or not np.allclose(position[:, 0], turn[:, 0]) or not np.isfinite(turn).all():
        raise InputError(f"{path.name}: its two probes differ in their times, or have gaps. Save them from one trial.")
    axes = turn[:, 1:4] / np.linalg.norm(turn[:, 1:4], axis=1, keepdims=True).clip(min=np.finfo(float).tiny)
    turns = Rotation.from_rotvec(axes @ ARTISYNTH_TO_JAW.T * turn[:, 4:]).as_matrix()
    tracked_mm = np.array(settings.tracked_point_mm)
    shifts_mm = position[:, 1:] @ ARTISYNTH_TO_JAW.T + tracked_mm - turns @ tracked_mm
    assumed = (
        f"{path.name}: read as mm and radians, with x left, y back and z up, for the point "
        f"{settings.tracked_point_mm} of the jaw frame."
    )
    return position[:, 0], _coordinates(turns, shifts_mm), (assumed,)
