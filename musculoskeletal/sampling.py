"""Evenly sampled series: bridging gaps, zero-lag filters and changes of rate."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

import numpy as np
from numpy.typing import NDArray
from scipy.interpolate import CubicSpline
from scipy.signal import butter, sosfiltfilt

from anatomy.model import Floats
from musculoskeletal.settings import TrialSettings
from tmjlab.errors import InputError

MIN_SAMPLES = 10
MAX_RATE_HZ = 1e6
PADDING_CYCLES = 3  # of the cut-off frequency, in which a filter's start dies away


@dataclass(frozen=True, eq=False)
class Series:
    path: Path
    time_s: Floats  # evenly spaced
    values: Floats  # (samples, channels), with no gaps
    bridged: NDArray[np.bool_]  # which of those values lie in a gap of the file

    @property
    def rate_hz(self) -> float:
        return (len(self.time_s) - 1) / float(np.ptp(self.time_s))

    def filtered(
        self, band: Literal["lowpass", "highpass"], cut_hz: float, order: int, ends: Literal["odd", "even"] = "odd"
    ) -> Self:
        """Butterworth, forward and backward. Odd ends keep a trend, and even ends keep the level of a noisy signal."""
        if band == "lowpass" and cut_hz >= self.rate_hz / 2:
            return self
        sections = butter(order, cut_hz, band, fs=self.rate_hz, output="sos")
        padding = min(len(self.time_s) - 1, round(PADDING_CYCLES * self.rate_hz / cut_hz))
        return replace(self, values=sosfiltfilt(sections, self.values, axis=0, padtype=ends, padlen=padding))

    def at(self, time_s: Floats) -> Floats:
        return CubicSpline(self.time_s, self.values)(time_s)


def even_series(path: Path, time_s: Floats, channels: dict[str, Floats], settings: TrialSettings) -> Series:
    """Put channels on an even clock, bridging short gaps. Samples missing at either end are dropped."""
    timed = ~np.isnan(time_s)
    values = np.column_stack(list(channels.values()))
    if (orphans := ~timed & np.isfinite(values).any(axis=1)).any():
        raise InputError(f"{path.name}: sample {orphans.argmax() + 1} has no time. Give it one, or remove the row.")
    whole = np.flatnonzero(timed & np.isfinite(values).all(axis=1))
    if len(whole) < MIN_SAMPLES:
        raise InputError(f"{path.name}: only {len(whole)} complete samples, of {MIN_SAMPLES} needed. Check the file.")
    kept = whole[0] + np.flatnonzero(timed[whole[0] : whole[-1] + 1])
    time_s, values = time_s[kept], values[kept]
    if (backward := np.diff(time_s) <= 0).any():
        raise InputError(
            f"{path.name}: time does not increase after {time_s[backward.argmax()]:g} s. "
            "Save one trial in order, with enough decimals to tell its samples apart."
        )
    step_s = float(np.median(np.diff(time_s)))
    if np.ptp(time_s) > settings.max_duration_s or not settings.min_rate_hz <= 1 / step_s <= MAX_RATE_HZ:
        raise InputError(
            f"{path.name}: it lasts {np.ptp(time_s):g} s at {1 / step_s:.3g} Hz; the limits are "
            f"{settings.max_duration_s:g} s, and {settings.min_rate_hz:g} to {MAX_RATE_HZ:,.0f} Hz. "
            "If its times are in ms, name them time_ms."
        )

    # Times that are only rounded stand for an even clock. Interpolating between them would smooth the EMG.
    clock = np.linspace(time_s[0], time_s[-1], len(time_s))
    if np.abs(clock - time_s).max() < step_s:
        time_s = clock
    else:
        clock = np.linspace(time_s[0], time_s[-1], min(round(np.ptp(time_s) / step_s) + 1, 10 * len(time_s)))
    columns, bridged = [], []
    for name, column in zip(channels, values.T, strict=True):
        known = np.isfinite(column)
        gaps_s = np.diff(time_s[known]) - step_s
        if gaps_s.max() > settings.max_gap_s + step_s / 2:
            raise InputError(
                f"{path.name}: {name} is missing for {gaps_s.max():.2f} s after {time_s[known][gaps_s.argmax()]:.2f} s;"
                f" at most {settings.max_gap_s:g} s is bridged. Fill the gap, or trim the trial."
            )
        columns.append(np.interp(clock, time_s[known], column[known]))
        bridged.append(gaps_s[np.searchsorted(time_s[known][1:-1], clock)] > step_s / 2)
    return Series(path, clock, np.column_stack(columns), np.column_stack(bridged))
