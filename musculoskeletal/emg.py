"""Raw EMG to activation: high-pass, rectify, divide by the maximum voluntary contraction (MVC), low-pass."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from anatomy.model import Floats
from musculoskeletal.channels import check_targets, interpret
from musculoskeletal.sampling import Series, even_series
from musculoskeletal.settings import BiteSettings, EmgSettings
from musculoskeletal.signal_files import VOLTS_PER_UNIT, Signals
from tmjlab.errors import InputError

UNDERSHOOT = 0.1  # of its height, by which a filtered envelope may dip below zero
# Raw EMG on an offset is never negative either. But it keeps clear of zero, by this many times its RMS,
RAW_CLEARANCE = 0.5
# and the high-pass keeps this share of the RMS that one at a sixth of the frequency does.
RAW_FAST_SHARE, SLOWER = 0.7, 6
NOT_RAW = (
    "Set emg.rectified = true for rectified EMG or envelopes with an MVC of the same kind, or "
    'emg.normalisation = "none" for activations from 0 to 1.'
)


def read_activations(trial: Signals, mvc: Signals | None, settings: BiteSettings) -> tuple[tuple[str, ...], Series]:
    """The recorded muscles, and their envelopes as a share of the MVC. Overshoot is not yet clipped."""
    chain, channels = settings.emg, muscle_channels(trial, settings.emg)
    if chain.normalisation == "none":
        if mvc is not None:
            raise InputError(f'{mvc.path.name}: an MVC is given, but emg.normalisation is "none". Drop one of the two.')
        series = _series(trial, channels, settings)
        if series.values.min() < -chain.min_mvc_ratio or series.values.max() > chain.max_mvc_ratio:
            raise InputError(
                f'{trial.path.name}: emg.normalisation = "none" needs activations from 0 to 1. Divide percentages by '
                "100, or give an MVC."
            )
    elif mvc is None:
        raise InputError(
            f'{trial.path.name}: EMG needs an MVC recording. Give one, or set emg.normalisation = "none" if the file '
            "already holds activations from 0 to 1."
        )
    else:
        series = _share_of_mvc(trial, channels, mvc, settings)
    return tuple(channels), series.filtered("lowpass", chain.low_pass_hz, chain.filter_order, "even")


def _share_of_mvc(trial: Signals, channels: dict[str, str], mvc: Signals, settings: BiteSettings) -> Series:
    chain, mvc_channels = settings.emg, muscle_channels(mvc, settings.emg)
    if missing := [muscle for muscle in channels if muscle not in mvc_channels]:
        raise InputError(
            f"{mvc.path.name}: has no channel for {missing[0]}, which {trial.path.name} has. Record both alike."
        )
    series = _rectified(trial, channels, settings)
    maxima = mvc_levels(_rectified(mvc, {muscle: mvc_channels[muscle] for muscle in channels}, settings), chain)
    for index, muscle in enumerate(channels):
        units = mvc.units[mvc_channels[muscle]], trial.units[channels[muscle]]
        if set(units) <= set(VOLTS_PER_UNIT):
            maxima[index] *= VOLTS_PER_UNIT[units[0]] / VOLTS_PER_UNIT[units[1]]
    if np.isnan(maxima).any():
        raise InputError(
            f"{mvc.path.name}: {list(channels)[np.isnan(maxima).argmax()]} holds no steady clench of "
            f"{chain.plateau_window_s:g} s. Record a maximal clench of 3 to 5 s."
        )

    series = replace(series, values=series.values / maxima)
    for muscle, peak in zip(channels, _moving_mean(series, chain).max(axis=0), strict=True):
        if not chain.min_mvc_ratio <= peak <= chain.max_mvc_ratio:
            raise InputError(
                f"{trial.path.name}: {muscle} reaches {peak:.3g} times its level in {mvc.path.name}. Check that the "
                "MVC was maximal, that the two files are not swapped, and that they have the same unit and gain."
            )
    return series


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


def _rectified(signals: Signals, channels: dict[str, str], settings: BiteSettings) -> Series:
    given, chain, file = _series(signals, channels, settings), settings.emg, signals.path.name
    for muscle, values in zip(channels, given.values.T, strict=True):
        if np.ptp(values) == 0:
            raise InputError(f"{file}: the channel of {muscle} is flat. Leave it out through emg.channels.")
        if chain.rectified and not _never_negative(values):
            raise InputError(f"{file}: {muscle} swings below zero, but emg.rectified is true. Give both files alike.")
    if chain.rectified:
        return given

    if given.rate_hz < (needed_hz := max(chain.min_rate_hz, 4 * chain.high_pass_hz)) * 0.999:
        raise InputError(f"{file}: sampled at {given.rate_hz:.4g} Hz; raw EMG needs {needed_hz:g} Hz. {NOT_RAW}")
    passed, wider = (given.filtered("highpass", chain.high_pass_hz / by, chain.filter_order) for by in (1, SLOWER))
    for muscle, values, rms, wider_rms in zip(
        channels, given.values.T, passed.values.std(axis=0), wider.values.std(axis=0), strict=True
    ):
        processed = np.quantile(values, 0.05) < RAW_CLEARANCE * rms or rms < RAW_FAST_SHARE * wider_rms
        if rms < chain.min_high_band_share * values.std() or (processed and _never_negative(values)):
            raise InputError(f"{file}: {muscle} is not raw EMG: it is already rectified or smoothed. {NOT_RAW}")
    return _level_across_gaps(replace(passed, values=np.abs(passed.values)), settings.trial.max_gap_s)


def _never_negative(values: Floats) -> bool:
    low, high = np.quantile(values, [0.01, 0.99])
    return bool(low > -UNDERSHOOT * high)


def _level_across_gaps(rectified: Series, max_gap_s: float) -> Series:
    """A straight line across a gap in raw EMG would read as rest, so a gap takes the mean of the samples round it."""
    if not rectified.bridged.any():
        return rectified
    window, seen = 2 * round(max_gap_s * rectified.rate_hz) + 5, (~rectified.bridged).astype(float)
    total, share = (ndimage.uniform_filter1d(each, window, axis=0) for each in (rectified.values * seen, seen))
    return replace(rectified, values=np.where(rectified.bridged, total / share.clip(min=1 / window), rectified.values))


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
