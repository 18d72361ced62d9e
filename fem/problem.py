"""A contact problem as plain arrays. Joints, the reference file and the verification cases all take this form."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from anatomy.model import Floats, Indices, Mask
from fem.layers import volumes_mm3
from tmjlab.errors import InputError


@dataclass(frozen=True)
class Material:
    name: str
    young_mpa: float
    poisson: float

    @property
    def shear_mpa(self) -> float:
        return self.young_mpa / (2 * (1 + self.poisson))

    @property
    def lame_mpa(self) -> float:
        return 2 * self.shear_mpa * self.poisson / (1 - 2 * self.poisson)


@dataclass(frozen=True, eq=False)
class ContactPair:
    """Two frictionless surfaces, each wound outward. Gaps are measured, and pressure is reported, on the first."""

    name: str
    follower: Indices
    target: Indices


@dataclass(frozen=True, eq=False)
class Springs:
    """Linear springs, each from one node along one unit direction to the condyle or to the skull."""

    nodes: Indices = field(default_factory=lambda: np.zeros(0, dtype=int))
    directions: Floats = field(default_factory=lambda: np.zeros((0, 3)))
    stiffness_n_per_mm: Floats = field(default_factory=lambda: np.zeros(0))
    on_condyle: Mask = field(default_factory=lambda: np.zeros(0, dtype=bool))


@dataclass(frozen=True, eq=False)
class ContactProblem:
    """Elastic parts, pressed together by a force on `condyle_nodes`, which translate as one. Part 0 is the disc."""

    points_mm: Floats
    tetrahedra: Indices
    part: Indices  # for each tetrahedron, an index into `materials`
    materials: tuple[Material, ...]
    pairs: tuple[ContactPair, ...]
    fixed: Mask  # (points, 3): the components that are held at zero, on the condyle too
    condyle_nodes: Indices
    springs: Springs = field(default_factory=Springs)


REFERENCE_MATERIALS = (
    Material("disc", 5.4, 0.4),
    Material("fossa_cartilage", 2.7, 0.4),
    Material("condylar_cartilage", 2.7, 0.4),
)


def read_reference(path: Path) -> ContactProblem:
    """Read a joint that is already meshed, from the `.npz` form that docs/contact.md describes."""
    try:
        with np.load(path) as archive:
            return _reference(archive)
    except Exception as error:  # a damaged archive raises nearly any type
        raise InputError(f"{path.name}: not a meshed joint ({error}). docs/contact.md lists its arrays.") from error


def _reference(arrays: Mapping[str, np.ndarray]) -> ContactProblem:
    points, part = arrays["points"].astype(float), arrays["part"]
    if points.shape[1:] != (3,) or not np.isfinite(points).all():
        raise ValueError("points must be finite and (n, 3)")

    def indices(name: str, *corners: int) -> Indices:
        """The compiled loops check no bounds."""
        rows = arrays[name]
        if rows.dtype.kind not in "iu" or rows.shape[1:] != corners or not len(rows):
            raise ValueError(f"{name} must be integers, of shape {('n', *corners)} with n above 0")
        if rows.min() < 0 or rows.max() >= len(points):
            raise ValueError(f"{name} must number the points from 0 to {len(points) - 1}")
        if corners and len(np.unique(np.sort(rows), axis=0)) < len(rows):
            raise ValueError(f"{name} repeats a row")
        return rows

    used, cells = np.unique(indices("tetrahedra", 4), return_inverse=True)  # dolfinx keeps no other points
    number = np.full(len(points), -1)
    number[used] = np.arange(len(used))
    if part.shape != (len(cells),) or set(part.tolist()) != set(range(len(REFERENCE_MATERIALS))):
        raise ValueError("part must give 0, 1 or 2 for each tetrahedron, and use all three")
    if not volumes_mm3(points[used], cells).all():
        raise ValueError("a tetrahedron has no volume")
    fixed, condyle = (np.isin(used, indices(name)) for name in ("fixed_nodes", "condyle_nodes"))
    if not fixed.any() or not condyle.any() or (fixed & condyle).any():
        raise ValueError("fixed_nodes and condyle_nodes must be separate nodes of the tetrahedra")
    lower, condylar, upper, fossa = (
        wind_outward(points[used], cells, number[indices(name, 3)])
        for name in ("disc_lower", "condyle_surface", "disc_upper", "fossa_surface")
    )
    pairs = ContactPair("condyle", lower, condylar), ContactPair("fossa", upper, fossa)
    held, moving = np.repeat(fixed[:, None], 3, axis=1), np.flatnonzero(condyle)
    return ContactProblem(points[used], cells, part.astype(int), REFERENCE_MATERIALS, pairs, held, moving)


def owners(tetrahedra: Indices, triangles: Indices) -> tuple[Indices, Indices]:
    """For each boundary triangle, its tetrahedron and the corner of that tetrahedron (0 to 3) that it leaves out."""
    on_surface = np.isin(tetrahedra, triangles)
    cell, corner = np.nonzero(on_surface.sum(axis=1, keepdims=True) - on_surface == 3)
    faces = np.take_along_axis(tetrahedra[cell], (corner[:, None] + [1, 2, 3]) % 4, axis=1)
    shape = (int(tetrahedra.max()) + 1,) * 3
    keys, wanted = (np.ravel_multi_index(tuple(np.sort(each, axis=1).T), shape) for each in (faces, triangles))
    if not np.isin(wanted, keys).all():
        raise ValueError("a contact triangle is not a face of any tetrahedron")
    order = np.argsort(keys)
    found = order[np.searchsorted(keys[order], wanted)]
    return cell[found], corner[found]


def wind_outward(points_mm: Floats, tetrahedra: Indices, triangles: Indices) -> Indices:
    inside = points_mm[tetrahedra[owners(tetrahedra, triangles)]]
    inward = np.linalg.det(points_mm[triangles] - inside[:, None]) < 0
    return np.where(inward[:, None], triangles[:, ::-1], triangles)
