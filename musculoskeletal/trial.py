"""Recordings of one trial on one clock, the forces over time that they give, and the bites that they hold."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from anatomy.model import SIDES, Floats
from musculoskeletal.balance import UP, BitePoint, ForceHistory, bite_site, solve_frames
from musculoskeletal.channels import sources, spread_over_lines
from musculoskeletal.emg import read_activations
from musculoskeletal.kinematics import CLOSED, Kinematics, Pose
from musculoskeletal.model import JawModel
from musculoskeletal.motion import read_motion
from musculoskeletal.sampling import MIN_SAMPLES, Series, even_series
from musculoskeletal.settings import DEFAULTS, BiteSettings, TrialSettings
from musculoskeletal.signal_files import NEWTONS_PER_UNIT, VOLTS_PER_UNIT, Signals, read_signals
from tmjlab.errors import InputError, OutOfRangeError


@dataclass(frozen=True, eq=False)
class Trial:
    """Filtered recordings. They belong to no one jaw, so a reference trial can drive any model."""

    time_s: Floats
    bite_force_n: Floats | None  # None: the jaw moves freely
    emg: Mapping[str, Floats]  # activations from 0 to 1, under names such as masseter_left; may be empty
    poses: Floats | None  # (frames, 6) in the order of kinematics.COORDINATES; None: the teeth stay together
    assumptions: tuple[str, ...] = ()
    name: str = "the trial"


@dataclass(frozen=True, eq=False)
class BitePattern:
    """How a trial bit with one force: the `emg` and `pose` for `solve_bite`."""

    emg: Mapping[str, float] | None
    pose: Pose


def read_trial(
    *,
    emg: Path | None = None,
    mvc: Path | None = None,
    bite_force: Path | None = None,
    motion: Path | None = None,
    settings: BiteSettings = DEFAULTS,
) -> Trial:
    """Read recordings made on one clock, and keep the time that they share. One file may hold several of them."""
    if mvc and not emg:
        raise InputError(f"{mvc.name}: an MVC recording is given without EMG. Add the trial's EMG, or drop the MVC.")
    if not (named := bite_force or motion):
        raise InputError(
            f"{emg.name if emg else 'The trial'}: there is neither bite force nor motion to balance. Give one; "
            "if a channel of the EMG file holds the force, give that file as the bite force too."
        )
    read = cache(read_signals)  # one file may be named twice
    smoothing = settings.trial.low_pass_hz, settings.emg.filter_order
    series: dict[str, Series] = {}
    muscles: tuple[str, ...] = ()
    assumptions: tuple[str, ...] = ()
    if motion:
        poses, assumptions = read_motion(motion, settings)
        series["motion"] = poses.filtered("lowpass", *smoothing)
    if bite_force:
        series["force"] = _force_n(read(bite_force), settings.trial).filtered("lowpass", *smoothing)
        _check_force(series["force"], settings.trial)
    else:
        assumptions += (f"{named.name}: no bite force is given, so the jaw is taken to move freely.",)
    if emg:
        muscles, series["emg"] = read_activations(read(emg), read(mvc) if mvc else None, settings)
        assumptions += _stand_ins(emg, muscles)

    time_s = _common_clock(list(series.values()), settings.trial)
    values = {kind: each.at(time_s) for kind, each in series.items()}
    return Trial(
        time_s=time_s,
        bite_force_n=values["force"][:, 0].clip(min=0) if bite_force else None,
        emg={muscle: values["emg"][:, index].clip(0, 1) for index, muscle in enumerate(muscles)},
        poses=values.get("motion"),
        assumptions=assumptions,
        name=named.name,
    )


def _force_n(signals: Signals, settings: TrialSettings) -> Series:
    path = signals.path
    if settings.force_channel:
        found = [channel] if (channel := signals.find(settings.force_channel)) else []
    else:
        found = [name for name in signals.channels if "bite" in name.casefold()]
        found = found or [name for name in signals.channels if "force" in name.casefold()]
        found = found or [name for name in signals.channels if signals.units[name] in ("n", "newtons")]
    if len(found) != 1:
        raise InputError(
            f"{path.name}: found {len(found)} channels of bite force among {signals.listing()}. "
            "Name one bite_force_n, or choose it in the setting trial.force_channel."
        )
    if not (unit := signals.units[found[0]] or settings.force_unit.casefold()):  # gauges read N, kgf, lbf or volts
        raise InputError(
            f"{path.name}: {found[0]!r} has no unit that is known. End its heading with N, kN, kgf, lbf or V, as in "
            'bite_force_n, or set trial.force_unit = "N".'
        )
    factor = NEWTONS_PER_UNIT.get(unit) or settings.force_n_per_volt * VOLTS_PER_UNIT.get(unit, 0)
    if not factor:
        raise InputError(
            f"{path.name}: {found[0]!r} is in {unit!r}. Give it in N, or for volts set trial.force_n_per_volt."
        )
    series = even_series(path, signals.time_s, {found[0]: signals.channels[found[0]]}, settings)
    return replace(series, values=series.values * factor)


def _check_force(force: Series, settings: TrialSettings) -> None:
    # Filtering a sudden release undershoots by a few per cent of the step.
    if (least_n := force.values.min()) < -settings.force_noise_n - 0.05 * force.values.max():
        raise InputError(
            f"{force.path.name}: the bite force falls to {least_n:.3g} N. Zero the sensor, and make biting positive."
        )


def _stand_ins(path: Path, recorded: tuple[str, ...]) -> tuple[str, ...]:
    borrowed = []
    for group, muscle in (("masseter", "masseter_superficial"), ("temporalis", "temporalis_anterior")):
        for side in SIDES:
            leaders = sources(muscle, side, recorded)
            if not any(leader.startswith(group) and leader.endswith(side) for leader in leaders):
                borrowed.append(f"the {side} {group} follows {' and '.join(leaders) or 'nothing'}")
    return (f"{path.name}: having no EMG of its own, {'; '.join(borrowed)}.",) if borrowed else ()


def _common_clock(series: list[Series], settings: TrialSettings) -> Floats:
    start_s, end_s = max(each.time_s[0] for each in series), min(each.time_s[-1] for each in series)
    frames = int(np.floor((end_s - start_s) * settings.rate_hz + 1e-6)) + 1
    if frames < MIN_SAMPLES:
        spans = ", ".join(f"{each.path.name} runs from {each.time_s[0]:g} to {each.time_s[-1]:g} s" for each in series)
        raise InputError(f"The recordings share too little time: {spans}. Put them on one clock.")
    return start_s + np.arange(frames) / settings.rate_hz


def solve_trial(model: JawModel, trial: Trial, *, at: BitePoint = "incisor", direction: ArrayLike = UP) -> ForceHistory:
    """Balance every frame as `solve_bite` does, with the jaw's inertia and the muscles' speeds."""
    frames = len(trial.time_s)
    motion = Kinematics.held(CLOSED, frames) if trial.poses is None else Kinematics.through(trial.time_s, trial.poses)
    bite_n = np.zeros(frames) if trial.bite_force_n is None else trial.bite_force_n
    estimate = spread_over_lines(trial.emg, model.lines) if trial.emg else None
    try:
        return solve_frames(model, bite_site(model, at, direction), trial.time_s, bite_n, motion, estimate)
    except OutOfRangeError as error:
        raise OutOfRangeError(f"{trial.name}: {error}") from error


def pattern_at(trial: Trial, force_n: float, settings: BiteSettings = DEFAULTS) -> BitePattern:
    """The mean EMG and pose over the frames near a force, on a ramp or in holds. Nothing is extrapolated."""
    if trial.bite_force_n is None:
        raise InputError(f"{trial.name}: has no bite force, so it holds no bite of {force_n:g} N. Add the force.")
    recorded_n, limits = trial.bite_force_n, settings.trial
    near = np.abs(recorded_n - force_n) <= limits.pattern_window * force_n
    if force_n <= 0 or near.sum() * np.diff(trial.time_s).mean() < limits.pattern_min_s:
        raise OutOfRangeError(
            f"{trial.name}: spends under {limits.pattern_min_s:g} s within {limits.pattern_window:.0%} of "
            f"{force_n:g} N; its force runs from {recorded_n.min():.1f} to {recorded_n.max():.1f} N. "
            "Record a slow ramp through that force, or choose another."
        )
    gain = force_n / recorded_n[near].mean()  # the window is lopsided at the ends of a ramp
    emg = {muscle: min(1.0, float(gain * values[near].mean())) for muscle, values in trial.emg.items()}
    return BitePattern(emg or None, CLOSED if trial.poses is None else Pose.of(trial.poses[near].mean(axis=0)))
