"""How well activations planted in generated EMG and motion come back, over many draws of the EMG's noise."""

import tempfile
from pathlib import Path

import numpy as np

from anatomy.generated import JawShape, generate_jaw
from anatomy.mandible import mandible_from_surface
from musculoskeletal.generated import EMG_BAND_HZ, generate_recordings
from musculoskeletal.model import build_model
from musculoskeletal.trial import read_trial, solve_trial

SEEDS = 40


def main() -> None:
    model = build_model(mandible_from_surface(generate_jaw(JawShape(asymmetry_mm=4)).surface))
    trials = []
    for seed in range(SEEDS):
        with tempfile.TemporaryDirectory() as folder:
            recordings = generate_recordings(model, Path(folder), seed)
            history = solve_trial(model, read_trial(**recordings.files))
        active = recordings.activations[0] > 0
        found = recordings.hold_means(history.time_s, history.activations)
        trials.append(100 * (found[:, active] / recordings.activations[:, active] - 1))
    errors_pct = np.concatenate(trials)
    by_hold_pct = np.sqrt((errors_pct**2).mean(axis=1))
    print(f"{len(errors_pct)} holds of 2 s at {recordings.hold_means(history.time_s, history.bite_force_n).round()} N")
    print(f"bias {errors_pct.mean():+.2f}%, standard deviation {errors_pct.std():.2f}%")
    print(f"RMS over the muscles of a hold: median {np.median(by_hold_pct):.1f}%, worst {by_hold_pct.max():.1f}%")
    print(f"single muscles within 5%: {(np.abs(errors_pct) <= 5).mean():.1%}; worst {np.abs(errors_pct).max():.1f}%")
    print(f"holds with every muscle within 5%: {(np.abs(errors_pct).max(axis=1) <= 5).sum()}")
    # A band B lasting T holds 2BT independent samples, whose amplitude is known to 1/√(2 × 2BT) at best.
    print(f"least standard deviation of one channel in 2 s: {100 / np.sqrt(4 * np.ptp(EMG_BAND_HZ) * 2):.2f}%")


if __name__ == "__main__":
    main()
