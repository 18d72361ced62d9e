"""One generated joint: a jaw's own condyle under the generic fossa, with a disc that is placed, never measured.

Coordinates are mm in the condyle's frame: origin between the poles, x forward, y lateral and z up. A place under the
roof is also given by its arc forward along the roof, and its depth below it.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree
from scipy.spatial.transform import RigidTransform, Rotation

from anatomy.generated import GeneratedJaw
from anatomy.generic_joint import REAR_EDGE, GenericJoint
from anatomy.joint_settings import GenericJointSettings
from anatomy.meshes import unit
from anatomy.model import SIDE_SIGN, Floats, Mask, Side, Surface
from segmentation.bone_distance import BoneDistance

CARTILAGE_MM = 0.4
GRID_MM = 0.5
BONE_BOX_MM = np.array([-14.0, -18, -34]), np.array([42.0, 18, 14])
ROOF_CORNER_MM, ROOF_SHAPE = np.array([-30.0, -35]), (160, 140)
ARCH_HALF_WIDTH_MM = 12.0  # beyond this the fossa's arch levels out


class Condyle:
    def __init__(self, jaw: GeneratedJaw, side: Side) -> None:
        span = (jaw.landmarks.at("lateral_pole", side) - jaw.landmarks.at("medial_pole", side)) * (1, 1, 0)
        self.width_mm = float(np.linalg.norm(span))
        self.origin_mm = jaw.landmarks.condyle_centre(side)
        self.axes = np.array([np.cross(unit(span), (0, 0, 1)) * SIDE_SIGN[side], unit(span), (0, 0, 1)])
        whole = Surface((jaw.surface.points_mm - self.origin_mm) @ self.axes.T, jaw.surface.triangles)
        self.bone = BoneDistance(whole, *BONE_BOX_MM, reach_mm=2.0)
        x, y, z = whole.points_mm.T
        self.head_mm = whole.points_mm[(np.abs(x) < 8) & (np.abs(y) < 20) & (z > -2)]


class Roof:
    """The generic fossa, seated on the condyle, and carried on over an eminence in front and down a wall behind."""

    def __init__(self, condyle: Condyle, rng: np.random.Generator) -> None:
        bands = rng.uniform(0.85, 1.2, 3) * (2.0, 1.1, 3.0)
        settings = GenericJointSettings(
            disc_length_mm=rng.uniform(10.5, 12.5),
            intermediate_zone_deg=rng.uniform(35, 45),
            anterior_band_mm=bands[0],
            intermediate_zone_mm=bands[1],
            posterior_band_mm=bands[2],
        )
        generic = GenericJoint(settings)
        scale = condyle.width_mm / settings.condyle_width_mm
        self._closing, self._arch_radius_mm = generic.closing, settings.coronal_radius_mm * scale
        self.disc_width_mm = settings.disc_width_mm * scale
        seat = _seat(generic, condyle.head_mm / scale, CARTILAGE_MM / scale)

        def midline(points: Floats) -> Floats:
            return np.asarray(scale * (points[np.abs(points[:, 1]) < 1e-6] + seat)[:, ::2])

        lower, upper = map(midline, generic.disc(0.25)[:2])
        fossa = midline(generic.fossa(0.1)[0].points_mm)
        fossa = fossa[fossa[:, 0] < upper[-1, 0]]
        behind = _curl(fossa[::-1], rng.uniform(5, 7), -np.pi / 2, 7)
        line = np.vstack([behind[::-1], fossa, _curl(fossa, rng.uniform(5.5, 8), np.radians(18), 50)])
        line = np.vstack([line[0] + np.outer(np.arange(40, 0, -0.1), (-1, 0)), line])
        arcs = np.r_[0, np.linalg.norm(np.diff(line, axis=0), axis=1).cumsum()]
        self._line, self._arcs = line, arcs
        self._down = unit(np.gradient(line, axis=0))[:, ::-1] * (1, -1)

        tree = KDTree(line)
        grid = ROOF_CORNER_MM + GRID_MM * np.moveaxis(np.indices(ROOF_SHAPE), 0, -1)
        distance, nearest = tree.query(grid)
        self._maps = arcs[nearest], distance * np.sign(np.sum((grid - line[nearest]) * self._down[nearest], axis=-1))

        disc_arcs = arcs[tree.query(upper)[1]]
        self.rear_mm, self.disc_length_mm = disc_arcs[0], disc_arcs[-1] - disc_arcs[0]
        self.shares = (disc_arcs - self.rear_mm) / self.disc_length_mm
        self.thickness_mm = np.linalg.norm(upper - lower, axis=1)
        self.thin_share = float(np.interp(-REAR_EDGE, np.linspace(0, 1, len(upper)), self.shares))
        self.thin_mm = self.rear_mm + self.thin_share * self.disc_length_mm
        self.thinnest_mm = settings.intermediate_zone_mm * scale
        self.crest_mm = arcs[np.where(arcs > self.thin_mm, line[:, 1], np.inf).argmin()]
        self.top_mm = float(fossa[:, 1].max())

    def place(self, arc_mm: float) -> tuple[Floats, Floats]:
        """A point of the roof's midline, and the direction into the joint."""
        index = np.searchsorted(self._arcs, arc_mm)
        return np.insert(self._line[index], 1, 0), np.insert(self._down[index], 1, 0)

    def arc_and_depth_mm(self, points_mm: Floats) -> tuple[Floats, Floats]:
        drop = np.minimum(np.abs(points_mm[..., 1]), ARCH_HALF_WIDTH_MM) ** 2 / (2 * self._arch_radius_mm)
        flat = (points_mm + drop[..., None] * self._closing)[..., ::2]
        indices = np.moveaxis((flat - ROOF_CORNER_MM) / GRID_MM, -1, 0)
        arc, depth = (ndimage.map_coordinates(each, indices, order=1, mode="nearest") for each in self._maps)
        return arc, depth


def _seat(generic: GenericJoint, head: Floats, clearance: float) -> Floats:
    """Slide the generic joint to where it comes down lowest on the head."""
    tries = [np.array([x, 0, head[:, 2].max()]) for x in np.arange(-3, 3, 0.1)]
    seats = [each + (clearance - generic.over(head - each)[0].min()) * generic.closing for each in tries]
    return np.asarray(min(seats, key=lambda each: each @ generic.closing))


def _curl(line: Floats, radius_mm: float, final_rad: float, straight_mm: float) -> Floats:
    """Carry a line on, turning anticlockwise until it heads in the final direction, and then straight."""
    step = 0.1
    start = np.arctan2(*(line[-1] - line[-3])[::-1])
    turn = np.arange(0, (final_rad - start) % (2 * np.pi), step / radius_mm)
    headings = np.r_[start + turn, np.full(int(straight_mm / step), final_rad)]
    return np.asarray(line[-1] + step * np.c_[np.cos(headings), np.sin(headings)].cumsum(axis=0))


@dataclass(frozen=True)
class Disc:
    """Where the disc lies along the roof, and how it is deformed."""

    rear_mm: float
    shortening: float = 1.0  # what it loses in length it gains in thickness
    fold_mm: float = 0.0  # how far its middle sags from the roof
    droop_mm: float = 0.0  # how far its ends hang from the roof


@dataclass(frozen=True, eq=False)
class Pose:
    """A joint with the mouth closed or open."""

    condyle: Condyle
    roof: Roof
    motion: RigidTransform  # of the condyle, from its seat
    disc: Disc

    def inside_disc(self, arc_mm: Floats, lateral_mm: Floats, depth_mm: Floats) -> Mask:
        roof, disc = self.roof, self.disc
        share = (arc_mm - disc.rear_mm) / (roof.disc_length_mm * disc.shortening)
        along = 2 * share - 1
        outline = np.abs(along) ** 3.5 + np.abs(2 * lateral_mm / roof.disc_width_mm) ** 3.5
        half = np.interp(share, roof.shares, roof.thickness_mm) / 2 / disc.shortening
        middle = half + disc.fold_mm * (1 - np.abs(along)) + disc.droop_mm * along**2
        return np.asarray(((depth_mm - middle) / half) ** 2 + outline**3 < 1)


def closed_pose(condyle: Condyle, roof: Roof, displaced: bool, folded: bool, rng: np.random.Generator) -> Pose:
    if not displaced:
        return Pose(condyle, roof, RigidTransform.identity(), Disc(roof.rear_mm + rng.normal(0, 0.6)))
    # With the disc gone from over it, the condyle sinks up and back.
    settled = RigidTransform.from_translation(rng.uniform(0.3, 1) * np.array([-1.2, 0, 0.8]))
    return Pose(condyle, roof, settled, _slipped(roof.thin_mm + rng.uniform(-2, 3), folded, rng))


def open_pose(closed: Pose, disc_follows: bool, limited: bool, rng: np.random.Generator) -> Pose:
    """The condyle glides down the eminence and turns. It rides on the thin zone, or pushes the disc ahead of it."""
    condyle, roof = closed.condyle, closed.roof
    share = rng.uniform(0.25, 0.7) if limited else rng.uniform(0.8, 1.3)
    point, down = roof.place(roof.thin_mm + share * (roof.crest_mm - roof.thin_mm))
    turn = Rotation.from_euler("y", rng.uniform(12, 20) if limited else rng.uniform(22, 32), degrees=True)
    head, shift = turn.apply(condyle.head_mm), point + 7 * down
    for _ in range(8):
        arc, depth = roof.arc_and_depth_mm(head + shift)
        shift = shift + (roof.thinnest_mm + CARTILAGE_MM - depth.min()) * down
    touch_mm = float(arc[depth < depth.min() + 0.3].mean())
    if disc_follows:
        disc = Disc(touch_mm - roof.thin_share * roof.disc_length_mm + rng.normal(0, 0.8), droop_mm=rng.uniform(0, 1))
    else:
        disc = _slipped(max(touch_mm + rng.uniform(1.5, 4), closed.disc.rear_mm), closed.disc.fold_mm > 0, rng)
    return Pose(condyle, roof, RigidTransform.from_components(shift, turn), disc)


def _slipped(rear_mm: float, folded: bool, rng: np.random.Generator) -> Disc:
    if folded:
        return Disc(rear_mm, rng.uniform(0.6, 0.75), fold_mm=rng.uniform(1.5, 3))
    return Disc(rear_mm, rng.uniform(0.75, 0.95), droop_mm=rng.uniform(0, 0.8))
