"""Generated recordings with known activations, for examples and for checking the chain from EMG to force."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.signal import butter, sosfilt

from anatomy.model import Floats
from musculoskeletal.channels import spread_over_lines
from musculoskeletal.engine import compute_mechanics
from musculoskeletal.kinematics import Kinematics
from musculoskeletal.model import JawModel
from tmjlab.tables import write_table

EMG_HZ, FORCE_HZ, MOTION_HZ = 2000, 250, 120
EMG_BAND_HZ = (20, 450)
PATTERN = {"masseter_left": 1.0, "masseter_right": 0.75, "temporalis_left": 0.6, "temporalis_right": 0.9}
MVC_MV = np.array([0.42, 0.31, 0.25, 0.36])
LEVELS = (0.03, 0.08, 0.16)  # about 11, 30 and 60 N at the incisors
HOLDS_S = ((0.5, 2.5), (3.5, 5.5), (6.5, 8.5))
DURATION_S = 9.0


@dataclass(frozen=True, eq=False)
class GeneratedRecordings:
    files: Mapping[str, Path]  # the arguments of `read_trial`
    holds_s: tuple[tuple[float, float], ...]
    activations: Floats  # (holds, lines), as planted

    def hold_means(self, time_s: Floats, values: Floats) -> Floats:
        return np.array([values[(start <= time_s) & (time_s <= end)].mean(axis=0) for start, end in self.holds_s])


def generate_emg(activations: Floats, random: np.random.Generator) -> Floats:
    """Gaussian noise in the band of surface EMG with amplitudes (samples, channels), on an offset that drifts."""
    band = butter(4, EMG_BAND_HZ, "bandpass", fs=EMG_HZ, output="sos")
    carrier = sosfilt(band, random.standard_normal(activations.shape), axis=0)
    drift = 0.3 + 0.1 * np.sin(2 * np.pi * 0.7 * np.arange(len(activations)) / EMG_HZ)
    return activations * carrier + drift[:, None]


def generate_recordings(model: JawModel, folder: Path, seed: int = 0) -> GeneratedRecordings:
    """Three holds at the incisors on a moving jaw. The force is what the planted activations bite with."""
    random, shares = np.random.default_rng(seed), np.array(list(PATTERN.values()))
    files = {name: folder / f"generated_{name}.csv" for name in ("emg", "mvc", "bite_force", "motion")}

    def clock(rate_hz: int, duration_s: float = DURATION_S) -> Floats:
        return np.arange(round(duration_s * rate_hz) + 1) / rate_hz

    def level(time_s: Floats) -> Floats:
        return np.interp(time_s, np.ravel(HOLDS_S), np.repeat(LEVELS, 2))

    def poses(time_s: Floats) -> Floats:
        return np.outer(1 + 0.3 * np.sin(np.pi * time_s), [0.3, 0.2, 2.0, 0.5, 0.2, -0.2])

    def write(name: str, time_s: Floats, columns: list[str], values: Floats) -> None:
        write_table(pd.DataFrame(np.column_stack([time_s, values]), columns=["time_s", *columns]), files[name])

    channels = [f"{name}_mv" for name in PATTERN]
    write("emg", clock(EMG_HZ), channels, MVC_MV * generate_emg(np.outer(level(clock(EMG_HZ)), shares), random))
    time_s = clock(EMG_HZ, 15)
    clench = np.interp(time_s % 5, [0.2, 0.5, 4.5, 4.8], [0.01, 1, 1, 0.01])  # three of 4 s
    write("mvc", time_s, channels, MVC_MV * generate_emg(np.outer(clench, np.ones(len(shares))), random))
    columns = ["yaw_deg", "roll_deg", "opening_deg", "forward_mm", "left_mm", "up_mm"]
    write("motion", clock(MOTION_HZ), columns, poses(clock(MOTION_HZ)))

    time_s, pattern = clock(FORCE_HZ), spread_over_lines(PATTERN, model.lines)[0]
    motion = Kinematics.through(time_s, poses(time_s))
    mechanics = compute_mechanics(model, motion)
    tensions_n = np.outer(level(time_s), pattern) * mechanics.active_n + mechanics.passive_n
    moments = (np.matvec(mechanics.line_wrenches, tensions_n) - mechanics.needed_wrench)[:, :3]
    bite_n = -np.vecdot(moments, motion.rotations()[:, :, 1]) / model.landmarks.at("incisor")[0]
    write("bite_force", time_s, ["bite_force_n"], bite_n)
    return GeneratedRecordings(files, HOLDS_S, np.outer(LEVELS, pattern))
