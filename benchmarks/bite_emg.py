"""How well activations planted in generated EMG and motion come back, over many draws of the EMG's noise."""

import sys
from pathlib import Path

import numpy as np
from timing import table

from anatomy.generated import JawShape, generate_jaw
from anatomy.mandible import mandible_from_surface
from musculoskeletal.generated import EMG_BAND_HZ, HOLDS_S, generate_recordings
from musculoskeletal.model import build_model
from musculoskeletal.trial import read_trial, solve_trial

MAX_BIAS_PCT, MAX_RMS_PCT = 1, 5


def main(seeds: int = 40) -> None:
    model = build_model(mandible_from_surface(generate_jaw(JawShape(asymmetry_mm=4)).surface))
    trials = []
    for seed in range(seeds):
        recordings = generate_recordings(model, Path("planted_emg"), seed)
        history = solve_trial(model, read_trial(**recordings.files))
        active = recordings.activations[0] > 0
        found = recordings.hold_means(history.time_s, history.activations)
        trials.append(100 * (found[:, active] / recordings.activations[:, active] - 1))
    errors_pct, hold_s = np.concatenate(trials), np.ptp(HOLDS_S[0])
    by_hold_pct = np.sqrt((errors_pct**2).mean(axis=1))
    forces = ", ".join(f"{each:.0f}" for each in recordings.hold_means(history.time_s, history.bite_force_n))
    # A band B lasting T holds 2BT independent samples, whose amplitude is known to 1/√(2 × 2BT) at best.
    least_pct = 100 / np.sqrt(4 * np.ptp(EMG_BAND_HZ) * hold_s)
    table(
        (f"Error over {len(errors_pct)} holds of {hold_s:g} s, near {forces} N", ""),
        [
            ("Bias", f"{errors_pct.mean():+.1f}%"),
            ("Standard deviation; the least that the noise allows", f"{errors_pct.std():.1f}%; {least_pct:.1f}%"),
            ("RMS over a hold's muscles: median, worst", f"{np.median(by_hold_pct):.1f}%, {by_hold_pct.max():.1f}%"),
            ("Holds with every muscle within 5%", (np.abs(errors_pct).max(axis=1) <= 5).sum()),
            ("Worst single muscle", f"{np.abs(errors_pct).max():.1f}%"),
        ],
    )
    if abs(errors_pct.mean()) > MAX_BIAS_PCT or by_hold_pct.max() > MAX_RMS_PCT:
        raise SystemExit(f"The bias is above {MAX_BIAS_PCT}%, or a hold's RMS error above {MAX_RMS_PCT}%.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
