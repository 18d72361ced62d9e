"""The contact stage's disc, subdivided until it resolves the layer in which oxygen falls."""

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
from scipy import sparse

from anatomy.model import Floats, Indices, Mask
from diffusion_metabolism.results import NutrientMesh
from diffusion_metabolism.settings import Resolution
from fem.results import DiscMesh, DiscState
from tmjlab.errors import OutOfRangeError

MAX_CELLS = 4_000_000
# Layers at the faces are (1 − this) of the mean layer's thickness, and those in the middle (1 + this).
LAYER_GRADING = 0.6


@dataclass(frozen=True, eq=False)
class RefinedDisc:
    mesh: NutrientMesh
    interpolation: sparse.csr_array  # values at the contact mesh's points to values at this mesh's
    lower_triangles: Indices
    upper_points: Indices
    rim_points: Indices


@dataclass(frozen=True, eq=False)
class _Subdivision:
    """Simplices of one or more kinds on shared points."""

    points_mm: Floats
    interpolation: sparse.csr_array
    groups: tuple[Indices, ...]

    @classmethod
    def of(cls, points_mm: Floats, *groups: Indices) -> "_Subdivision":
        return cls(
            points_mm, sparse.eye_array(len(points_mm), format="csr"), tuple(each.astype(np.int64) for each in groups)
        )

    def edges(self) -> Indices:
        keys = np.unique(_edge_keys(self.groups[0]))
        return np.column_stack(np.divmod(keys, 2**32))

    def lengths_mm(self, edges: Indices) -> Floats:
        return np.linalg.norm(self.points_mm[edges[:, 0]] - self.points_mm[edges[:, 1]], axis=1)

    def split(self, edges: Indices) -> "_Subdivision":
        """Halve these edges, which are in the order of `edges()`."""
        if not len(edges):
            return self
        count = len(self.points_mm)
        midpoints = sparse.csr_array(
            (np.full(edges.size, 0.5), edges.ravel(), np.arange(0, edges.size + 1, 2)), shape=(len(edges), count)
        )
        extend = sparse.vstack([sparse.eye_array(count), midpoints], format="csr")
        priority = 1 + np.argsort(np.argsort(self.lengths_mm(edges).round(9), kind="stable"))
        groups = tuple(_bisect(group, _edge_keys(edges)[:, 0], priority, count) for group in self.groups)
        _check_size(len(groups[0]))
        return _Subdivision(extend @ self.points_mm, extend @ self.interpolation, groups)


def refine(disc: DiscMesh, states: Iterable[DiscState], resolution: Resolution) -> RefinedDisc:
    """A layered disc becomes graded layers of wedges; any other keeps its tetrahedra, subdivided."""
    touched = np.zeros(len(disc.points_mm))
    for state in states:
        touched[disc.lower_triangles[state.lower_contact_share > 0]] = 1
    if disc.columns is None:
        return _refine_tetrahedra(disc, touched, resolution)
    return _refine_layers(disc, disc.columns, touched, resolution)


def boundary_facets(simplices: Indices) -> Indices:
    """The faces of tetrahedra, or the edges of triangles, that belong to only one."""
    corners = simplices.shape[1]
    return _unpaired(simplices[:, list(combinations(range(corners), corners - 1))].reshape(-1, corners - 1))


def _refine_tetrahedra(disc: DiscMesh, touched: Floats, resolution: Resolution) -> RefinedDisc:
    faces = (disc.lower_triangles, disc.upper_triangles)
    rim = _unpaired(np.vstack([boundary_facets(disc.tetrahedra), *faces]))
    fine = _subdivide(_Subdivision.of(disc.points_mm, disc.tetrahedra, *faces, rim), touched, resolution)
    return RefinedDisc(
        mesh=NutrientMesh(fine.points_mm, fine.groups[0].astype(np.int32)),
        interpolation=fine.interpolation,
        lower_triangles=fine.groups[1],
        upper_points=np.unique(fine.groups[2]),
        rim_points=np.unique(fine.groups[3]),
    )


def _refine_layers(disc: DiscMesh, columns: Indices, touched: Floats, resolution: Resolution) -> RefinedDisc:
    column_of = np.empty(len(disc.points_mm), dtype=np.int64)
    column_of[columns] = np.arange(len(columns))[:, None]
    triangles = column_of[disc.lower_triangles]
    plan = _Subdivision.of(disc.points_mm[columns].mean(axis=1), triangles, boundary_facets(triangles))
    plan = _subdivide(plan, touched[columns[:, 0]], resolution)

    layers = resolution.layers * 2**resolution.halvings
    _check_size(layers * len(plan.groups[0]))
    even = np.linspace(0, 1, layers + 1)
    levels = even - LAYER_GRADING * np.sin(2 * np.pi * even) / (2 * np.pi)
    given = np.linspace(0, 1, columns.shape[1])
    through = sparse.csr_array(np.column_stack([np.interp(levels, given, hat) for hat in np.eye(len(given))]))
    # Points are numbered up each column in turn, which the solver's tridiagonal preconditioner relies on for speed.
    interpolation = sparse.kron(plan.interpolation, through, format="csr")[:, np.argsort(columns.ravel())]

    lower = plan.groups[0] * (layers + 1)
    floors = (lower[:, None, :] + np.arange(layers)[:, None]).reshape(-1, 3)
    points = np.arange(interpolation.shape[0]).reshape(-1, layers + 1)
    return RefinedDisc(
        mesh=NutrientMesh(interpolation @ disc.points_mm, np.hstack([floors, floors + 1]).astype(np.int32)),
        interpolation=interpolation,
        lower_triangles=lower,
        upper_points=points[:, -1],
        rim_points=points[np.unique(plan.groups[1])].ravel(),
    )


def _subdivide(mesh: _Subdivision, touched: Floats, resolution: Resolution) -> _Subdivision:
    """Refine the first group, which the other groups bound: long edges, then those that lead in from the boundary."""
    while True:
        edges = mesh.edges()
        in_patch = (mesh.interpolation @ touched)[edges].max(axis=1) > 0.5
        limit_mm = np.minimum(resolution.edge_mm, np.where(in_patch, resolution.patch_edge_mm, np.inf))
        if not (long := mesh.lengths_mm(edges) > limit_mm).any():
            break
        mesh = mesh.split(edges[_with_longest(mesh, edges, long)])
    boundary = np.vstack(mesh.groups[1:])
    inward: Mask = np.isin(edges, boundary).any(axis=1) & ~np.isin(_edge_keys(edges)[:, 0], _edge_keys(boundary))
    mesh = mesh.split(edges[inward & (mesh.lengths_mm(edges) > limit_mm / 3)])
    for _ in range(resolution.halvings):
        mesh = mesh.split(mesh.edges())
    return mesh


def _with_longest(mesh: _Subdivision, edges: Indices, marked: Mask) -> Mask:
    """Mark the longest edge of every cell that has a marked edge. Cutting only shorter ones breeds slivers."""
    own = np.searchsorted(_edge_keys(edges)[:, 0], _edge_keys(mesh.groups[0]))
    longest = own[np.arange(len(own)), mesh.lengths_mm(edges).round(9)[own].argmax(axis=1)]
    marked = marked.copy()
    while (missing := marked[own].any(axis=1) & ~marked[longest]).any():
        marked[longest[missing]] = True
    return marked


def _bisect(rows: Indices, keys: Indices, priority: Indices, first_midpoint: int) -> Indices:
    """Cut each simplex at its marked edges, longest first. One order for all makes neighbours agree on their face."""
    pairs = np.array(list(combinations(range(rows.shape[1]), 2)))
    finished = [rows[:0]]
    while len(rows):
        own = _edge_keys(rows)
        found = np.minimum(np.searchsorted(keys, own), len(keys) - 1)
        rank = np.where(keys[found] == own, priority[found], 0)
        cut = rank.any(axis=1)
        finished.append(rows[~cut])
        edge = rank[cut].argmax(axis=1)
        each = np.arange(len(edge))
        halves = np.stack([rows[cut], rows[cut]])
        for end in (0, 1):
            halves[end, each, pairs[edge, end]] = first_midpoint + found[cut][each, edge]
        rows = halves.reshape(-1, rows.shape[1])
    return np.vstack(finished)


def _edge_keys(simplices: Indices) -> Indices:
    first, second = (simplices[:, end] for end in np.array(list(combinations(range(simplices.shape[1]), 2))).T)
    return np.minimum(first, second) * 2**32 + np.maximum(first, second)


def _unpaired(facets: Indices) -> Indices:
    unique, counts = np.unique(np.sort(facets, axis=1), axis=0, return_counts=True)
    return unique[counts == 1]


def _check_size(cells: int) -> None:
    if cells > MAX_CELLS:
        raise OutOfRangeError(
            f"The nutrient mesh would have over {MAX_CELLS:,} cells. Check that the disc is in mm, or coarsen the "
            "nutrient resolution's edge_mm, layers or halvings."
        )
