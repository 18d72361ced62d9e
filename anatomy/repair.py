"""Any heap of triangles to one closed, outward-wound surface in millimetres.

Nothing here reads the triangles' winding, or needs them to be joined.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from anatomy import meshes
from anatomy.model import Floats, Indices, Mask, Surface
from anatomy.settings import AnatomySettings
from anatomy.voxels import distance_to_triangles, open_directions
from tmjlab.errors import AnatomyError

UNITS_MM = {"millimetres": 1.0, "centimetres": 10.0, "metres": 1000.0}
# The greatest extent along a principal axis, from a small child's mandible to a giant's.
JAW_SIZE_MM = (70.0, 185.0)
SKULL_SIZE_MM = (120.0, 330.0)
# A skull is deep in every direction, and a mandible is not.
SKULL_LEAST_SHARE = 0.55
SKULL_LEAST_MM = 95.0
LEAST_THICKNESS_MM = 2.0  # twice volume ÷ area, which is 5 to 9 mm for an adult mandible
CRUMB_SHARE = 0.002  # of the largest piece's area
MAX_VOXEL_VISITS = 1.5e9

# A wall this many voxels to each side of the triangles stops a diagonal ray: just over √3/2.
WALL_VOXELS = 0.88
# A voxel that sees out in no more directions than this, of 26, is marrow or the inside of a leaky shell.
ENCLOSED_DIRECTIONS = 3


@dataclass(frozen=True, eq=False)
class Repaired:
    surface: Surface  # in the scan's axes, in mm
    mm_per_scan_unit: float
    dropped_mm2: float  # loose pieces
    patches: Surface  # the part of the surface that covers holes
    assumptions: tuple[str, ...]


def repair(raw: Surface, settings: AnatomySettings) -> Repaired:
    vectors, centres = meshes.area_vectors(raw), meshes.triangle_centres(raw)
    areas = meshes.lengths(vectors)
    if not areas.sum() > 0:
        raise AnatomyError("the surface has no area. Export the mandible again as a triangle mesh.")
    piece = meshes.pieces(raw)
    near = ~_crumbs(piece, vectors, areas)
    if np.ptp(piece[near]):
        near[near] = _main_cluster(piece[near], areas[near], centres[near])
    raw, dropped_area = meshes.keep_triangles(raw, near), areas[~near].sum()
    centre, axes = principal_axes(centres.compress(near, axis=0), areas[near])
    unit = _unit(np.ptp(axes @ raw.points_mm.T, axis=1))
    scale = UNITS_MM[unit]

    # On its own principal axes the jaw meets the grid in the same way whatever its pose was.
    aligned = Surface((raw.points_mm - centre) @ axes.T * scale, raw.triangles)
    fans, holes = _cover_holes(aligned, settings.largest_patched_hole_mm)
    wrapped, patches = _wrap(aligned, fans, settings.surface_spacing_mm)
    jaw = meshes.largest_piece(wrapped)
    area_mm2 = meshes.triangle_areas(jaw).sum()
    if 2 * meshes.enclosed_volume(jaw) < LEAST_THICKNESS_MM * area_mm2:
        raise AnatomyError(
            "the surface encloses no bone: it is a sheet, or much of it is missing, as in a truncated file. "
            "Export the whole mandible again."
        )
    dropped_mm2 = dropped_area * scale**2 + meshes.triangle_areas(wrapped).sum() - area_mm2

    notes = [f"Coordinates were taken as {unit}, from the size of the jaw."]
    if dropped_mm2 > 1:
        notes.append(f"Loose pieces with {dropped_mm2:.0f} mm² of surface were left out.")
    if holes:
        notes.append(f"Holes in the mesh were covered: {holes}.")

    def in_scan_axes(surface: Surface) -> Surface:
        return Surface(surface.points_mm @ axes + centre * scale, surface.triangles)

    return Repaired(in_scan_axes(jaw), scale, float(dropped_mm2), in_scan_axes(patches), tuple(notes))


def principal_axes(points: Floats, weights: Floats) -> tuple[Floats, Floats]:
    """The centroid, and right-handed axes as rows, the longest first and each toward the longer tail."""
    centre = weights @ points / weights.sum()
    offsets = points - centre
    axes = np.linalg.eigh((offsets.T * weights) @ offsets)[1].T[::-1].copy()
    along = offsets @ axes.T
    axes *= np.where(weights @ (along * along * along) < 0, -1, 1)[:, None]
    axes[2] = np.cross(axes[0], axes[1])
    return centre, axes


def _crumbs(piece: Indices, area_vectors: Floats, areas: Floats) -> Mask:
    """The triangles of small closed pieces, such as the specks that a threshold leaves. Open pieces may be bone."""
    piece_areas = np.bincount(piece, areas)
    openings = np.linalg.norm([np.bincount(piece, part) for part in area_vectors.T], axis=0)
    return ((piece_areas < CRUMB_SHARE * piece_areas.max()) & (openings < 1e-3 * piece_areas))[piece]


def _main_cluster(piece: Indices, areas: Floats, centres: Floats) -> Mask:
    """The triangles of the largest group of pieces that lie close together, so that far crumbs set no scale."""

    def median(values: Floats) -> Floats:
        every = len(areas) // 50_000 + 1
        return np.quantile(values[::every], 0.5, axis=0, weights=areas[::every] + 1e-300, method="inverted_cdf")

    offsets = centres - median(centres)
    cell = max(float(median(meshes.lengths(offsets))), 1e-30) / 10  # about 4 mm
    half = 60
    cells = np.clip(np.round(offsets / cell), -half, half).astype(int) + half
    touched = np.zeros((2 * half + 1,) * 3, bool)
    touched[tuple(cells.T)] = True
    cluster = ndimage.label(touched, np.ones((3, 3, 3)))[0][tuple(cells.T)]
    # Large triangles have centres far apart, and their shared corners join them instead.
    links = np.column_stack([piece, cluster + piece.max() + 1])
    group = meshes.linked_groups(links, int(links.max()) + 1)[piece]
    return group == np.bincount(group, areas).argmax()


def _unit(extents: Floats) -> str:
    size, least = extents.max(), extents.min()
    for name, scale in UNITS_MM.items():
        deep = least * scale > SKULL_LEAST_MM and least > SKULL_LEAST_SHARE * size
        # Read as centimetres, a lone condyle is the size of a skull.
        if deep and name != "centimetres" and SKULL_SIZE_MM[0] < size * scale < SKULL_SIZE_MM[1]:
            raise AnatomyError(
                f"at {' × '.join(f'{extent * scale:.0f}' for extent in extents)} mm this looks like a whole skull or "
                "head, not a mandible. Segment the mandible apart from the skull and the upper teeth."
            )
        if JAW_SIZE_MM[0] <= size * scale <= JAW_SIZE_MM[1]:
            return name
    raise AnatomyError(
        f"not a mandible: it spans {' × '.join(f'{extent:.3g}' for extent in extents)} units, and a mandible is "
        f"{JAW_SIZE_MM[0]:.0f} to {JAW_SIZE_MM[1]:.0f} mm long. Export the whole mandible alone, in mm, cm or m."
    )


def _cover_holes(surface: Surface, largest_mm: float) -> tuple[Surface, int]:
    """A fan of triangles over each small loop of open edges, and the number of loops."""
    count = len(surface.points_mm)
    start, end = meshes.edges(surface).T
    keys, uses = np.unique(np.minimum(start, end) * count + np.maximum(start, end), return_counts=True)
    rim = np.column_stack(np.divmod(keys[uses == 1], count))
    if not len(rim):
        return Surface(surface.points_mm, surface.triangles[:0]), 0
    loop = np.unique(meshes.linked_groups(rim, count)[rim[:, 0]], return_inverse=True)[1]
    middles = surface.points_mm[rim].mean(axis=1)
    hubs = np.column_stack([np.bincount(loop, part) for part in middles.T]) / np.bincount(loop)[:, None]
    radii = np.zeros(len(hubs))
    np.maximum.at(radii, loop, np.linalg.norm(middles - hubs[loop], axis=1))
    small = 2 * radii <= largest_mm
    fans = np.column_stack([rim, count + (np.cumsum(small) - 1)[loop]])[small[loop]]
    return Surface(np.vstack([surface.points_mm, hubs[small]]), fans), int(small.sum())


def _wrap(surface: Surface, fans: Surface, spacing_mm: float) -> tuple[Surface, Surface]:
    """Thicken the triangles into a wall, fill what it encloses, and draw its outside back onto the triangles.

    Also returns the part of the result that lies on none of the file's own triangles.
    """
    in_voxels = surface.points_mm / spacing_mm
    first = np.floor(in_voxels.min(axis=0)) - 3
    nx, ny, nz = (int(count) for count in np.ceil(in_voxels.max(axis=0)) + 4 - first)
    reach = WALL_VOXELS + 1
    corners = np.ascontiguousarray(surface.triangles.T)
    spans = np.column_stack([np.ptp(along[corners], axis=0) for along in in_voxels.T])
    if np.prod(spans + 2 * reach, axis=1).sum() > MAX_VOXEL_VISITS:
        raise AnatomyError("not a mandible: its triangles criss-cross the whole volume. Export the mesh again.")

    to_own, to_fans = (
        distance_to_triangles(part.points_mm / spacing_mm - first, part.triangles, (nx, ny, nz), reach)
        for part in (surface, fans)
    )
    field = WALL_VOXELS - np.minimum(to_own, to_fans)
    field[(field < 0) & (open_directions(field >= 0) <= ENCLOSED_DIRECTIONS)] = 0.5
    outside = meshes.zero_level(field, first * spacing_mm, spacing_mm)
    # Slivers would fold over on the way back, so the points are first spread evenly along the surface.
    neighbours = meshes.neighbour_mean(outside)
    normals = meshes.unit(neighbours @ meshes.point_normals(outside))
    points = outside.points_mm
    for _ in range(2):
        shift = neighbours @ points - points
        points = points + shift - normals * np.vecdot(shift, normals)[:, None]
    normals = meshes.unit(neighbours @ meshes.point_normals(Surface(points, outside.triangles)))
    wrapped = Surface(points - WALL_VOXELS * spacing_mm * normals, outside.triangles)
    gaps = ndimage.map_coordinates(to_own, (meshes.triangle_centres(wrapped) / spacing_mm - first).T, order=1)
    return wrapped, meshes.keep_triangles(wrapped, gaps > 1)
