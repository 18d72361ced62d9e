"""Raw EMG to activation: high-pass, rectify, divide by the maximum voluntary contraction (MVC), low-pass."""

from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import ndimage

from anatomy.model import Floats
from musculoskeletal.channels import check_targets, interpret
from musculoskeletal.sampling import Series, even_series
from musculoskeletal.settings import BiteSettings, EmgSettings
from musculoskeletal.signal_files import Signals, read_signals
from tmjlab.errors import InputError

VOLTS_PER_UNIT = {"v": 1.0, "mv": 1e-3, "uv": 1e-6, "μv": 1e-6}


def read_activations(emg: Path, mvc: Path | None, settings: BiteSettings) -> tuple[tuple[str, ...], Series]:
    """The recorded muscles, and their envelopes as a share of the MVC. Overshoot is not yet clipped."""
    chain, trial = settings.emg, read_signals(emg)
    channels = muscle_channels(trial, chain)
    series = _series(trial, channels, settings)
    if chain.normalisation == "none":
        if mvc is not None:
            raise InputError(f'{mvc.name}: an MVC is given, but emg.normalisation is "none". Drop one of the two.')
        if series.values.min() < -chain.min_mvc_ratio or series.values.max() > chain.max_mvc_ratio:
            raise InputError(f'{emg.name}: emg.normalisation = "none" needs activations from 0 to 1. Give an MVC.')
        return tuple(channels), series.filtered("lowpass", chain.low_pass_hz, chain.filter_order, "even")
    if mvc is None:
        raise InputError(
            f'{emg.name}: raw EMG needs an MVC recording. Give one, or set emg.normalisation = "none" if the file '
            "already holds activations from 0 to 1."
        )

    clench = read_signals(mvc)
    clench_channels = muscle_channels(clench, chain)
    if missing := [muscle for muscle in channels if muscle not in clench_channels]:
        raise InputError(f"{mvc.name}: has no channel for {missing[0]}, which {emg.name} has. Record both alike.")
    clench_channels = {muscle: clench_channels[muscle] for muscle in channels}
    maxima = mvc_levels(rectified(_series(clench, clench_channels, settings), list(channels), chain), chain)
    for index, muscle in enumerate(channels):
        units = clench.units[clench_channels[muscle]], trial.units[channels[muscle]]
        if set(units) <= set(VOLTS_PER_UNIT):
            maxima[index] *= VOLTS_PER_UNIT[units[0]] / VOLTS_PER_UNIT[units[1]]
    if np.isnan(maxima).any():
        raise InputError(
            f"{mvc.name}: {list(channels)[np.isnan(maxima).argmax()]} holds no steady clench of "
            f"{chain.plateau_window_s:g} s. Record a maximal clench of 3 to 5 s."
        )

    series = rectified(series, list(channels), chain)
    series = replace(series, values=series.values / maxima)
    for muscle, peak in zip(channels, _moving_mean(series, chain).max(axis=0), strict=True):
        if not chain.min_mvc_ratio <= peak <= chain.max_mvc_ratio:
            raise InputError(
                f"{emg.name}: {muscle} reaches {peak:.3g} times its level in {mvc.name}. Check that the MVC was "
                "maximal, that the two files are not swapped, and that they have the same unit and gain."
            )
    return tuple(channels), series.filtered("lowpass", chain.low_pass_hz, chain.filter_order, "even")


def muscle_channels(signals: Signals, chain: EmgSettings) -> dict[str, str]:
    """For each recorded muscle, its channel: as the settings say, or else as the names plainly mean."""
    check_targets(chain.channels.values())
    pairs = [(muscle, signals.find(name) or name) for name, muscle in chain.channels.items()] or [
        (meaning, channel) for channel in signals.channels if (meaning := interpret(channel))
    ]
    found: dict[str, str] = {}
    for muscle, channel in pairs:
        if channel not in signals.channels:
            raise InputError(
                f"{signals.path.name}: has no channel {channel!r}; it has {signals.listing()}. Correct emg.channels."
            )
        if muscle in found:
            raise InputError(
                f"{signals.path.name}: both {found[muscle]!r} and {channel!r} stand for {muscle}. "
                "Choose one in the setting emg.channels."
            )
        found[muscle] = channel
    if not found:
        raise InputError(
            f"{signals.path.name}: no channel names a jaw muscle and its side; it has {signals.listing()}. "
            'Map them in the setting emg.channels, as "EMG1" = "masseter_left".'
        )
    return found


def _series(signals: Signals, channels: dict[str, str], settings: BiteSettings) -> Series:
    columns = {channel: signals.channels[channel] for channel in channels.values()}
    if len(columns) < len(channels):
        raise InputError(f"{signals.path.name}: emg.channels maps one channel to two muscles. Keep one.")
    return even_series(signals.path, signals.time_s, columns, settings.trial)


def rectified(raw: Series, muscles: list[str], chain: EmgSettings) -> Series:
    ready = 'If it holds activations from 0 to 1, set emg.normalisation = "none".'
    if raw.rate_hz < (needed_hz := max(chain.min_rate_hz, 4 * chain.high_pass_hz)) * 0.999:
        raise InputError(f"{raw.path.name}: sampled at {raw.rate_hz:.4g} Hz; raw EMG needs {needed_hz:g} Hz. {ready}")
    passed = raw.filtered("highpass", chain.high_pass_hz, chain.filter_order)
    for muscle, before, after in zip(muscles, raw.values.T, passed.values.T, strict=True):
        if np.ptp(before) == 0:
            raise InputError(f"{raw.path.name}: the channel of {muscle} is flat. Leave it out through emg.channels.")
        if after.std() < chain.min_high_band_share * before.std():
            raise InputError(
                f"{raw.path.name}: {muscle} holds next to nothing above {chain.high_pass_hz:g} Hz, so it is not raw "
                f"EMG. {ready}"
            )
    return replace(passed, values=np.abs(passed.values))


def mvc_levels(clench: Series, chain: EmgSettings) -> Floats:
    """Each rectified channel's raw peak, or its mean over the plateaus of its best clenches; NaN without one."""
    if chain.normalisation == "raw_peak":
        return clench.values.max(axis=0)
    window = _window(clench, chain)
    levels = []
    for values, smooth in zip(clench.values.T, _moving_mean(clench, chain).T, strict=True):
        runs = ndimage.find_objects(ndimage.label(smooth >= chain.plateau_level * smooth.max())[0])
        # The ends of a run hold the rise and the fall.
        plateaus = [values[run][window // 2 : -(window // 2) or None] for (run,) in runs]
        plateaus = [plateau for plateau in plateaus if len(plateau) >= window]
        # The best of several equal clenches is only the luckiest, so those near it are pooled.
        best = max((plateau.mean() for plateau in plateaus), default=np.nan)
        equals = [plateau for plateau in plateaus if plateau.mean() >= chain.equal_clench_level * best]
        levels.append(np.concatenate(equals).mean() if equals else np.nan)
    return np.array(levels)


def _window(series: Series, chain: EmgSettings) -> int:
    return max(1, round(chain.plateau_window_s * series.rate_hz))


def _moving_mean(series: Series, chain: EmgSettings) -> Floats:
    return ndimage.uniform_filter1d(series.values, _window(series, chain), axis=0)
