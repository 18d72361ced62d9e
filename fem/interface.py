"""One contact pair during a solve: a gap and a pressure for each node of the follower.

A node's gap is the mean over its third of the triangles around it. One constraint a node cannot lock, however stiff
the penalty, and it passes a uniform pressure between meshes that do not match.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from anatomy.meshes import point_areas, triangle_areas
from anatomy.model import Floats, Surface
from fem import search
from fem.engines import importing_engines
from fem.problem import ContactPair
from fem.settings import SolverSettings
from fem.triangles import neighbours, positive_share

with importing_engines():
    from sksparse.cholmod import cho_factor

# Weighs pressure against gap in placing the edge of a contact between two nodes. Any value converges to the same area;
# this one cancels the first-order error, on Hertz's problem and on joints alike.
DENT_WEIGHT = 6.0


def quadrature(divisions: int) -> Floats:
    """Barycentric points of equal weight: three in each of the divisions² triangles that tile a triangle."""
    steps = [
        (i, j, total - i - j)
        for total in (divisions - 1, divisions - 2)
        for i in range(total + 1)
        for j in range(total + 1 - i)
    ]
    three = 1 / 6 + np.eye(3) / 2
    return np.vstack([step + (three if sum(step) == divisions - 1 else 1 - three) for step in steps]) / divisions


def surface_filter(surface: Surface, length_mm: float) -> Callable[[Floats], Floats]:
    """A function that smooths values at the points, along the surface: it solves (1 − length² ∇²) smooth = values."""
    nodes, corners = np.unique(surface.triangles, return_inverse=True)
    corners = corners.reshape(-1, 3)
    ends = surface.points_mm[surface.triangles]
    sides = np.roll(ends, 1, axis=1) - np.roll(ends, 2, axis=1)
    bending = length_mm**2 * (sides @ sides.mT) / (4 * triangle_areas(surface))[:, None, None]
    rows, columns = np.broadcast_arrays(corners[:, :, None], corners[:, None, :])
    mass = point_areas(surface)[nodes]
    matrix = sparse.csc_array((bending.ravel(), (rows.ravel(), columns.ravel()))) + sparse.diags_array(mass)
    factor = cho_factor(sparse.csc_array(matrix), supernodal_mode="simplicial")

    def smooth(values: Floats) -> Floats:
        smoothed = np.zeros_like(values)
        smoothed[nodes] = factor.solve(mass[:, None] * values[nodes])
        return smoothed

    return smooth


@dataclass(frozen=True, eq=False)
class PairState:
    """What one pair carries. Areas are those of the unloaded follower."""

    face_pressure_mpa: Floats
    contact_share: Floats
    area_mm2: float
    peak_pressure_mpa: float
    penetration_mm: float
    force_n: Floats  # (3,) on the follower
    edge_share: float  # of the pressure, that falls on triangles at the edge of the target


class Interface:
    """`slide` pairs the surfaces, `measure` finds the gaps between the pairs, and the rest use what they found."""

    def __init__(self, points_mm: Floats, pair: ContactPair, young_mpa: float, settings: SolverSettings) -> None:
        self.follower, self.target = (np.ascontiguousarray(each, np.int32) for each in (pair.follower, pair.target))
        self._both = np.vstack([self.follower, self.target])
        self._unloaded_mm = points_mm
        self._smooth = surface_filter(Surface(points_mm, self._both), settings.sliding_length_mm)
        self._neighbours = neighbours(self.target)
        self._rule = quadrature(settings.quadrature_divisions)
        self.nodes, corners = np.unique(self.follower, return_inverse=True)
        self._corners = corners.reshape(-1, 3)
        self._node = self._corners[:, self._rule.argmax(axis=1)]
        self._owner = self._node if settings.gap_at == "nodes" else np.arange(self._node.size).reshape(self._node.shape)
        self._face_mm2 = triangle_areas(Surface(points_mm, self.follower))
        self._point_mm2 = self._face_mm2[:, None] / len(self._rule)
        self.node_mm2 = np.bincount(self._corners.ravel(), np.repeat(self._face_mm2 / 3, 3))
        self.size_mm = np.sqrt(2 * self.node_mm2 / (np.bincount(self._corners.ravel()) / 3))
        # The pressure that dents the surface by a unit depth over the width of one element.
        self._dent_n_per_mm3 = young_mpa / self.size_mm
        self.stiffness_n_per_mm3 = np.empty(self._owner.max() + 1)
        self.stiffness_n_per_mm3[self._owner] = self._dent_n_per_mm3[self._node]
        self._hits = np.zeros(self._owner.shape, dtype=np.int32)
        self._found = np.zeros((*self._owner.shape, 7))
        self._slid_mm = points_mm.copy()

    def locate(self) -> None:
        """Start the search afresh, from the nearest triangle, for the points that miss the target."""
        lost = (self._found[..., 0] < 1).any(axis=1)
        tree = KDTree(self._slid_mm[self.target].mean(axis=1), balanced_tree=False)
        nearest = tree.query(self._slid_mm[self.follower[lost]].mean(axis=1))[1]
        self._hits[lost] = np.where(self._found[lost, :, 0] > 0, self._hits[lost], nearest[:, None])

    def slide(self, displacement_mm: Floats, share: float) -> None:
        """Pair the surfaces anew, `share` of the way toward where this displacement has slid them."""
        self._slid_mm += share * (self._unloaded_mm + self._smooth(displacement_mm) - self._slid_mm)
        self._normals = search.node_normals(self._slid_mm, self._both)
        self._found = search.project(
            self._slid_mm, self._normals, self.follower, self._rule, self.target, self._neighbours, self._hits
        )
        self._facing_mm2 = self._found[..., 0] * self._point_mm2
        self.covered_mm2 = np.bincount(self._owner.ravel(), self._facing_mm2.ravel())

    def measure(self, points_mm: Floats) -> None:
        gaps = search.gaps(points_mm, self._found, self.follower, self._rule, self.target, self._hits)
        volume = np.bincount(self._owner.ravel(), (self._facing_mm2 * gaps).ravel())
        self.gap_mm = np.divide(volume, self.covered_mm2, out=np.full_like(volume, np.inf), where=self.covered_mm2 > 0)

    def add_forces(self, pressure_mpa: Floats, forces_n: Floats) -> None:
        push = pressure_mpa[self._owner] * self._facing_mm2
        search.spread(push, self._found, self.follower, self._rule, self.target, self._hits, forces_n)

    def node_stiffness(self, stiffness_n_per_mm3: Floats) -> Floats:
        """Blocks (points, 3, 3): the contact stiffness that each node of either surface feels, the other held still."""
        at_points = stiffness_n_per_mm3[self._owner] * self._facing_mm2
        shares = at_points[..., None] * self._found[..., 1:4].clip(0)
        lumped = np.bincount(self.target[self._hits].ravel(), shares.ravel(), len(self._normals))
        lumped[self.nodes] += np.bincount(self._node.ravel(), at_points.ravel())
        return lumped[:, None, None] * self._normals[:, :, None] * self._normals[:, None, :]

    def state(self, pressure_mpa: Floats) -> PairState:
        push = pressure_mpa[self._owner] * self._facing_mm2
        # Depth of dent inside the contact and gap outside it make one field, whose zero line is the contact's edge.
        apart_mm = self.gap_mm[self._owner].clip(0, self.size_mm[self._node])
        at_points = DENT_WEIGHT * pressure_mpa[self._owner] / self._dent_n_per_mm3[self._node] - apart_mm
        closeness = np.bincount(self._node.ravel(), (at_points * self._point_mm2).ravel()) / self.node_mm2
        share = positive_share(closeness[self._corners]) * self._found[..., 0].mean(axis=1)
        face_pressure = push.sum(axis=1) / self._face_mm2
        return PairState(
            face_pressure_mpa=face_pressure,
            contact_share=share,
            area_mm2=float(share @ self._face_mm2),
            peak_pressure_mpa=float(face_pressure.max()),
            penetration_mm=float(max(0.0, -self.gap_mm.min())),
            force_n=np.einsum("fp,fpi->i", push, self._found[..., 4:]),
            edge_share=float(push[(self._neighbours < 0).any(axis=1)[self._hits]].sum() / (push.sum() or 1)),
        )
