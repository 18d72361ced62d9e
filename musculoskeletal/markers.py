"""The pose of the mandible relative to the head, from markers in any laboratory frame."""

import numpy as np
from scipy.spatial.transform import Rotation

from anatomy.model import Floats
from musculoskeletal.attachments import triangle_axes
from musculoskeletal.settings import MotionSettings
from musculoskeletal.signal_files import MM_PER_UNIT, Signals
from tmjlab.errors import InputError
from tmjlab.text import column_key

JAW_PREFIXES = ("jaw", "mand", "chin")
HEAD_PREFIXES = ("head", "skull", "forehead")
MIN_SPREAD_MM2 = 1.0  # of a cluster about its longest axis, without which it could spin about that axis unseen


def marker_tracks(signals: Signals) -> dict[str, Floats]:
    """(samples, 3) in mm, for each name that has x, y and z channels."""
    names = [bare[:-2] for channel in signals.channels if (bare := signals.bare_name(channel)).endswith("_x")]
    triples = {name: [signals.find(f"{name}_{axis}") for axis in "xyz"] for name in names}
    return {
        name: np.column_stack([signals.channels[c] * MM_PER_UNIT.get(signals.units[c], 1.0) for c in triple if c])
        for name, triple in triples.items()
        if all(triple)
    }


def track_jaw(signals: Signals, settings: MotionSettings) -> tuple[Floats, Floats, tuple[str, ...]]:
    """Rotations (samples, 3, 3) and shifts of the mid-condyle point in the jaw frame, and what was assumed.

    Both are NaN where too few markers are seen.
    """
    file, tracks = signals.path.name, marker_tracks(signals)
    frame_names = [column_key(name) for name in settings.frame_markers]
    jaw = [column_key(name) for name in settings.jaw_markers]
    jaw = jaw or [name for name in tracks if name.startswith(JAW_PREFIXES) or name == frame_names[2]]
    head = [column_key(name) for name in settings.head_markers]
    head = head or [name for name in tracks if name.startswith(HEAD_PREFIXES)]
    if missing := [name for name in (*frame_names, *jaw, *head) if name not in tracks]:
        raise InputError(
            f"{file}: has no marker {missing[0]!r}; it has {', '.join(list(tracks)[:12])}. Name the markers in the "
            "settings motion.frame_markers, motion.jaw_markers and motion.head_markers."
        )
    if len(jaw) < 3 or len(head) in (1, 2):
        raise InputError(
            f"{file}: found {len(jaw)} markers on the jaw and {len(head)} on the head, and each needs three. "
            "Name them in the settings motion.jaw_markers and motion.head_markers."
        )

    def cluster(names: list[str]) -> Floats:
        return np.stack([tracks[name] for name in names], axis=1)

    used = cluster([*frame_names, *jaw, *head])
    closed = (signals.time_s <= signals.time_s[:1] + settings.closed_s) & np.isfinite(used).all(axis=(1, 2))
    if not closed.any():
        raise InputError(
            f"{file}: its markers are never all seen in the first {settings.closed_s:g} s. "
            "Start the trial with the teeth together and every marker in view."
        )
    points = cluster([*frame_names, *jaw])
    if head:
        turns, shifts = _fit(cluster(head)[closed.argmax()], cluster(head), f"{file}: the head", settings)
        points = (points - shifts[:, None]) @ turns

    left, right, incisor = points[closed, :3].mean(axis=0)
    width_mm, (least_mm, most_mm) = np.linalg.norm(left - right), settings.marker_width_mm
    if not least_mm <= width_mm <= most_mm:
        raise InputError(f"{file}: the condyle markers are {width_mm:.3g} mm apart. Check their names and unit.")
    axes = Rotation.from_euler("y", settings.incisor_dip_deg, degrees=True).as_matrix() @ triangle_axes(
        left, right, incisor
    )
    points = (points[:, 3:] - (left + right) / 2) @ axes.T
    turns, shifts = _fit(points[closed].mean(axis=0), points, f"{file}: the jaw", settings)
    assumed = [
        f"{file}: the first {settings.closed_s:g} s are taken to have the teeth together, with the condyles "
        f"{settings.incisor_dip_deg:g}° above the occlusal plane as seen from the incisors."
    ]
    return turns, shifts, (*assumed, *([] if head else [f"{file}: no head markers, so the head is taken as still."]))


def _fit(rest: Floats, moved: Floats, whose: str, settings: MotionSettings) -> tuple[Floats, Floats]:
    """The rigid motions that best carry `rest` (markers, 3) to each of `moved`, by Kabsch's method."""
    seen = np.isfinite(moved).all(axis=2, keepdims=True)
    moved = np.where(seen, moved, 0)
    weights = seen / seen.sum(axis=1, keepdims=True).clip(min=1)
    rest_centres, centres = (weights * rest).sum(axis=1), (weights * moved).sum(axis=1)
    before, after = rest - rest_centres[:, None], moved - centres[:, None]
    u, spreads_mm2, vt = np.linalg.svd((weights * after).mT @ before)
    u[:, :, 2] *= np.linalg.det(u @ vt)[:, None]
    turns = u @ vt

    fixed = spreads_mm2[:, 1] > MIN_SPREAD_MM2
    if not fixed.any():
        raise InputError(f"{whose} markers lie on one line, so they cannot show a turn about it. Add a marker.")
    error_mm = np.sqrt((weights * (before @ turns.mT - after) ** 2).sum(axis=(1, 2)))[fixed].max()
    if error_mm > settings.max_marker_error_mm:
        raise InputError(
            f"{whose} markers move {error_mm:.1f} mm against each other, so they are not on one rigid body. "
            "Check their labels."
        )
    turns[~fixed] = np.nan
    return turns, centres - np.matvec(turns, rest_centres)
