"""Which way a mandible faces, from its shape alone. The result is always a rotation, never a reflection."""

import numpy as np
from scipy.spatial import KDTree

from anatomy.cloud import LEFT, NOT_A_MANDIBLE, SIDE_VIEW, Cloud, pitched, rise_deg
from anatomy.meshes import lengths, unit
from anatomy.model import SIDES, Floats, JawFrame, Landmarks
from anatomy.refusals import COVER_BOTH_JOINTS
from anatomy.repair import principal_axes
from tmjlab.errors import AnatomyError

# Median distance from the mirrored surface to the surface, beyond which there are no two sides.
MAX_MIRROR_GAP_MM = 4.0
EXACT_MIRROR_GAP_MM = 1.0


def upright_frame(jaw: Cloud, chin_fall_deg: float) -> JawFrame:
    """A frame whose plane y = 0 is the jaw's plane of symmetry, with the condyles near its y axis and the chin
    `chin_fall_deg` below x.
    """
    centre, axes = principal_axes(jaw.points, jaw.areas)
    tree = _tree(_thinned(jaw, 20_000))
    sample = _thinned(jaw, 3000)
    normal, offset = _refine_mirror(tree, sample, *_search_mirror(tree, _thinned(jaw, 250), centre, axes))
    gap_mm = np.median(tree.query(_mirrored(sample, normal, offset))[0])

    # Only the chin crosses the plane of symmetry, and the condyles lie farthest from it.
    across = jaw.points @ normal - offset
    symphysis = jaw.where(np.abs(across) < 2, "chin")
    chin = symphysis.centre()
    flat = jaw.points - np.outer(across, normal)
    is_arch = np.linalg.norm(symphysis.points - chin, axis=1).max() < 40 and np.linalg.norm(chin - centre) > 15
    if gap_mm > (MAX_MIRROR_GAP_MM if is_arch else EXACT_MIRROR_GAP_MM):
        raise AnatomyError(
            "found one condyle at most: with no matching left and right sides, this is part of a mandible or another "
            f"bone. {COVER_BOTH_JOINTS}"
        )
    if not is_arch:
        raise AnatomyError(NOT_A_MANDIBLE.format("it is not an arch with two free ends"))
    hinge = jaw.peak(lengths(flat - chin) / 8)
    hinge -= normal * (hinge @ normal - offset)
    ahead = unit(np.cross(normal, np.cross(chin - hinge, normal)))

    # Most of the ramus hangs below the line from the condyles to the chin.
    up = np.cross(ahead, normal)
    rear = jaw.where((jaw.points - hinge) @ ahead < 0.7 * np.linalg.norm(chin - hinge), "ramus")
    if (rear.centre() - hinge) @ up > 0:
        up = -up
    frame = JawFrame(np.array([ahead, np.cross(up, ahead), up]), hinge)
    seen = symphysis.seen_from(frame)
    tip = seen.peak(np.linalg.norm(seen.points * SIDE_VIEW, axis=1))
    return pitched(frame, rise_deg(tip) + chin_fall_deg)


def jaw_frame(landmarks: Landmarks) -> JawFrame:
    """The frame that the poles and the bite points define, in the landmarks' own coordinates."""
    left, right = (landmarks.condyle_centre(side) for side in SIDES)
    y = unit(left - right)
    along_bite = landmarks.at("incisor") - (landmarks.at("molar", "left") + landmarks.at("molar", "right")) / 2
    z = unit(np.cross(along_bite, y))
    return JawFrame(np.array([np.cross(y, z), y, z]), (left + right) / 2)


def chin_midline(jaw: Cloud) -> Floats:
    """Each point's distance to the left of the plane about which the front of the arch is symmetric.

    A chin that deviates to one side leaves the whole jaw's plane, and its landmarks go with it.
    """
    front = jaw.where(jaw.x > jaw.x.max() - 35, "chin")
    normal, offset = _refine_mirror(_tree(front.points), _thinned(front, 3000), LEFT, 0.0)
    return jaw.points @ normal - offset


def _tree(points: Floats) -> KDTree:
    return KDTree(points, leafsize=48, balanced_tree=False, compact_nodes=False)  # quickest on a jaw


def _thinned(cloud: Cloud, count: int) -> Floats:
    return cloud.points[:: max(len(cloud.points) // count, 1)]


def _mirrored(points: Floats, normal: Floats, offset: float) -> Floats:
    return points - 2 * np.outer(points @ normal - offset, normal)


def _search_mirror(tree: KDTree, sample: Floats, centre: Floats, axes: Floats) -> tuple[Floats, float]:
    """A jaw is about as long as it is wide, so its two long axes may lie anywhere in their plane."""
    angles = np.radians(np.arange(0, 180, 7.5))
    normals = [*(np.outer(np.cos(angles), axes[0]) + np.outer(np.sin(angles), axes[1])), axes[2]]

    def misfit(normal: Floats, points: Floats) -> float:
        gaps = tree.query(_mirrored(points, normal, float(centre @ normal)), distance_upper_bound=10)[0]
        return float(np.minimum(gaps, 10).sum())

    # The misfit on a quarter of the sample is a lower bound, which rules most planes out.
    bounds = [misfit(normal, sample[::4]) for normal in normals]
    to_beat = misfit(normals[np.argmin(bounds)], sample)
    hopeful = (normal for normal, bound in zip(normals, bounds, strict=True) if bound <= to_beat)
    best = min(hopeful, key=lambda normal: misfit(normal, sample))
    return best, float(centre @ best)


def _refine_mirror(tree: KDTree, sample: Floats, normal: Floats, offset: float) -> tuple[Floats, float]:
    """Fit the reflection that takes each point to its nearest partner, trusting close pairs most."""
    partners, sought_from, leeway = np.zeros_like(sample), np.zeros_like(sample), np.zeros(len(sample))
    for _ in range(20):
        mirrored = _mirrored(sample, normal, offset)
        # A point keeps its partner until it has moved half of the way by which the runner-up was farther.
        stale = lengths(mirrored - sought_from) >= leeway
        gaps, nearest = tree.query(mirrored[stale], k=2)
        partners[stale], sought_from[stale] = tree.data[nearest[:, 0]], mirrored[stale]
        leeway[stale] = (gaps[:, 1] - gaps[:, 0]) / 2
        weights = 1 / (1 + (lengths(mirrored - partners) / 3) ** 2)
        middle = weights @ (sample + partners) / (2 * weights.sum())
        products = ((sample - middle).T * weights) @ (partners - middle)
        fitted = np.linalg.eigh(products + products.T)[1][:, 0]
        normal = fitted * np.sign(fitted @ normal)
        offset = float(middle @ normal)
    return normal, offset
