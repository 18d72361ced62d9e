"""A segmented disc and fossa: resampled, repaired and seated, or refused with the place of the fault.

Everything is in the condyle's frame. Heights are along the closing direction, over the plane across it.
"""

import contourpy
import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from anatomy.generic_joint import FOSSA_MARGIN_MM, rounded_grid
from anatomy.joint_settings import RepairSettings
from anatomy.meshes import (
    area_vectors,
    keep_triangles,
    pieces,
    point_normals,
    to_polydata,
    triangle_areas,
    triangle_centres,
    unit,
)
from anatomy.model import Floats, Indices, Mask, Surface
from fem.cartilage import Cartilage
from fem.engines import importing_engines
from fem.layers import Columns
from fem.rays import first_hits_mm, signed_distances_mm
from fem.results import Repair
from fem.seating import gap_mm
from tmjlab.errors import AnatomyError

PIXEL_MM = 0.15
OUTLINE_SMOOTHING_MM = 0.4
SLOPE_ALLOWANCE = 0.8  # triangles stretch as they are lifted from the plane onto the surface
MAX_DISTANCE_MM = 25.0  # of any part of the disc from the condyle's centre
SPECK_SHARE = 0.02  # of the largest piece's area
MAX_STRAY_SHARE = 0.05  # of the disc, in separate pieces
MAX_VOLUME_CHANGE = 0.2
MIN_COVER = 0.5  # share of the disc that must lie under the fossa
MIN_SLOPE_COSINE = 0.2  # steeper parts of the fossa are walls, not roof


def _plane_axes(closing: Floats) -> Floats:
    return np.array([np.cross([0, 1, 0], closing), [0, 1, 0]])


def _where(point_mm: Floats) -> str:
    words = (("behind", "in front of"), ("medial to", "lateral to"), ("below", "above"))
    steps = [f"{abs(value):.1f} mm {pair[int(value > 0)]}" for value, pair in zip(point_mm, words, strict=True)]
    return f"{steps[0]}, {steps[1]} and {steps[2]} the condyle's centre"


def measured_disc(
    surface: Surface, closing: Floats, size_mm: float, limits: RepairSettings
) -> tuple[Columns, list[Repair]]:
    """The disc as columns along `closing`, without its holes, specks and feather edge."""
    surface, specks = _main_pieces(surface, "disc")
    if np.linalg.norm(surface.points_mm, axis=1).max() > MAX_DISTANCE_MM:
        farthest = surface.points_mm[np.linalg.norm(surface.points_mm, axis=1).argmax()]
        raise AnatomyError(
            f"The disc reaches {_where(farthest)}. Check that it is this side's, in the mandible's coordinates."
        )
    axes = _plane_axes(closing)
    flat = surface.points_mm @ axes.T
    corner = flat.min(axis=0) - 1
    pixels = np.indices(tuple(((np.ptp(flat, axis=0) + 2) / PIXEL_MM).astype(int))).transpose(1, 2, 0)
    plane = (corner + PIXEL_MM * pixels) @ axes
    bottom, top = (
        sign * signed_distances_mm(plane.reshape(-1, 3), sign * closing, surface).reshape(plane.shape[:2])
        for sign in (1, -1)
    )
    present = top - bottom > 1e-3
    if present.sum() * PIXEL_MM**2 < 20:
        raise AnatomyError("The disc covers under 20 mm², or is a single sheet. Give a closed surface, in mm.")
    bottom, top = (_extend(each, present) for each in (bottom, top))
    middle = plane + ((bottom + top) / 2)[..., None] * closing
    body, repairs = _one_piece(present, middle, limits)

    thick = ndimage.binary_fill_holes(body & (top - bottom >= limits.min_thickness_mm) | _core(body))
    smooth = ndimage.gaussian_filter(thick.astype(float), OUTLINE_SMOOTHING_MM / PIXEL_MM)
    lines = [np.asarray(each) for each in contourpy.contour_generator(z=smooth.T).lines(0.7)]
    if not lines:
        raise AnatomyError("The disc is too thin or narrow everywhere to be meshed. Check its segmentation.")
    nodes, triangles = _triangulate(PIXEL_MM * max(lines, key=len), SLOPE_ALLOWANCE * size_mm)
    lower, upper = (
        (corner + nodes) @ axes + np.outer(ndimage.map_coordinates(each, nodes.T / PIXEL_MM, order=1), closing)
        for each in (bottom, top)
    )
    disc = Columns(lower, upper, triangles)
    given_mm3 = to_polydata(surface).compute_normals().volume  # which also winds the triangles alike
    change_mm3 = disc.volume_mm3 - given_mm3
    if abs(change_mm3) > MAX_VOLUME_CHANGE * given_mm3:
        raise AnatomyError(
            f"The disc holds {given_mm3:.0f} mm³, but {disc.volume_mm3:.0f} mm³ as a single layer: it is folded, "
            f"hollow or open. It is deepest {_where(middle[present][(top - bottom)[present].argmax()])}."
        )
    return disc, [*specks, *repairs, Repair("disc volume changed by meshing", change_mm3, "mm³")]


def _main_pieces(surface: Surface, name: str) -> tuple[Surface, list[Repair]]:
    """Drop specks, which rays would take for the surface, and pieces far from this joint, such as the other side's."""
    piece, areas = pieces(surface), triangle_areas(surface)
    near = np.linalg.norm(triangle_centres(surface), axis=1) < MAX_DISTANCE_MM
    near_mm2 = np.bincount(piece, areas * near)
    keep = (near_mm2 >= SPECK_SHARE * near_mm2.max())[piece]
    dropped = Repair(f"specks and distant pieces dropped from the {name}", float(areas[~keep].sum()), "mm²")
    return keep_triangles(surface, keep), [dropped] if dropped.amount else []


def _core(body: Mask) -> Mask:
    """The part well inside the outline, which is kept however thin it is."""
    return ndimage.distance_transform_edt(body) * PIXEL_MM > 1.0


def _extend(heights: Floats, known: Mask) -> Floats:
    nearest = ndimage.distance_transform_edt(~known, return_distances=False, return_indices=True)
    filled = heights[tuple(nearest)]
    for _ in range(30):
        filled = np.where(known, heights, ndimage.uniform_filter(filled, 5))
    return filled


def _one_piece(present: Mask, middle_mm: Floats, limits: RepairSettings) -> tuple[Mask, list[Repair]]:
    pieces = ndimage.label(present)[0]
    largest = pieces == 1 + np.bincount(pieces.ravel())[1:].argmax()
    body = ndimage.binary_fill_holes(largest)
    stray, holes = present & ~body, body & ~present
    if stray.sum() > MAX_STRAY_SHARE * present.sum():
        raise AnatomyError(f"The disc is in pieces: one lies {_where(middle_mm[stray].mean(axis=0))}. Join them.")
    stray_mm2, holes_mm2 = (float(each.sum()) * PIXEL_MM**2 for each in (stray, holes))
    if holes_mm2 > limits.max_hole_mm2:
        raise AnatomyError(
            f"The disc has {holes_mm2:.0f} mm² of holes, {_where(middle_mm[holes].mean(axis=0))}, and a perforated "
            "disc is not modelled. If they are faults of the segmentation, close them or raise max_hole_mm2."
        )
    repairs = [Repair("islands dropped from the disc", stray_mm2, "mm²"), Repair("holes closed", holes_mm2, "mm²")]
    return body, [each for each in repairs if each.amount]


def _triangulate(outline_mm: Floats, size_mm: float) -> tuple[Floats, Indices]:
    """Fill a closed outline with anticlockwise triangles."""
    with importing_engines():  # only here, so that a stored joint opens without it
        import gmsh

    along = np.r_[0, np.linalg.norm(np.diff(outline_mm, axis=0), axis=1).cumsum()]
    stations = np.linspace(0, along[-1], max(8, round(along[-1] / size_mm)), endpoint=False)
    gmsh.initialize(readConfigFiles=False, interruptible=False)
    try:
        gmsh.option.setNumber("General.Terminal", 0)
        geo = gmsh.model.geo
        xs, ys = (np.interp(stations, along, each) for each in outline_mm.T)
        corners = [geo.addPoint(x, y, 0, 1.1 * size_mm) for x, y in zip(xs, ys, strict=True)]
        edges = [geo.addLine(a, b) for a, b in zip(corners, [*corners[1:], corners[0]], strict=True)]
        geo.addPlaneSurface([geo.addCurveLoop(edges)])
        geo.synchronize()
        gmsh.model.mesh.generate(2)
        tags, coordinates, _ = gmsh.model.mesh.getNodes()
        triangles = np.searchsorted(np.sort(tags), gmsh.model.mesh.getElementsByType(2)[1]).reshape(-1, 3)
    finally:
        gmsh.finalize()
    nodes = coordinates.reshape(-1, 3)[np.argsort(tags), :2]
    clockwise = np.linalg.det(nodes[triangles[:, 1:]] - nodes[triangles[:, :1]]) < 0
    return nodes, np.where(clockwise[:, None], triangles[:, ::-1], triangles)


def measured_fossa(surface: Surface, disc: Columns, closing: Floats, size_mm: float) -> tuple[Surface, list[Repair]]:
    """The part of the fossa that faces the disc and its surroundings, wound downward."""
    surface, specks = _main_pieces(surface, "fossa")
    axes = _plane_axes(closing)
    footprint = disc.upper_mm @ axes.T
    extent = np.ptp(footprint, axis=0) + 2 * FOSSA_MARGIN_MM
    grid, triangles, _ = rounded_grid(extent[0], extent[1], SLOPE_ALLOWANCE * size_mm, 0)
    flat = footprint.min(axis=0) - FOSSA_MARGIN_MM + (grid + 1) / 2 * extent
    # Rays start just under the disc, since lower down they could meet other parts of a whole skull.
    origins = flat @ axes + closing * ((disc.lower_mm @ closing).min() - FOSSA_MARGIN_MM)
    points = origins + np.outer(first_hits_mm(surface, origins, closing), closing)
    sheet = Surface(points, triangles[:, ::-1])
    facing = unit(area_vectors(sheet)) @ closing < -MIN_SLOPE_COSINE
    near = KDTree(footprint).query(flat)[0] < FOSSA_MARGIN_MM
    roof = keep_triangles(sheet, facing & near[triangles].all(axis=1))
    covered = KDTree(roof.points_mm @ axes.T).query(footprint)[0] < size_mm
    if covered.mean() < MIN_COVER:
        raise AnatomyError(
            f"The fossa covers only {covered.mean():.0%} of the disc: there is none over the part "
            f"{_where(disc.upper_mm[~covered].mean(axis=0))}. Check its side, coordinates and extent."
        )
    return roof, specks


def seat_measured(
    disc: Columns, condyle: Cartilage, fossa: Cartilage, closing: Floats, limits: RepairSettings, fossa_measured: bool
) -> tuple[Columns, Cartilage, Floats, list[Repair]]:
    """Trim the disc where it overlaps, thicken it where it is too thin, and close the gaps.

    Returns the disc, the fossa, the shift that brings the condyle into touch, and the repairs.
    """
    lower, trimmed_below = _trim(disc.lower_surface, -closing, condyle.surface, "condyle", limits)
    upper, repairs = disc.upper_mm, [trimmed_below]
    if fossa_measured:
        upper, trimmed_above = _trim(disc.upper_surface, closing, fossa.surface, "fossa", limits)
        repairs.append(trimmed_above)
    lack_mm = (limits.min_thickness_mm - (upper - lower) @ closing).clip(0)
    disc = Columns(lower - np.outer(lack_mm, closing), upper, disc.triangles)
    repairs.append(Repair("thin parts of the disc thickened, by up to", float(lack_mm.max()), "mm"))

    above_mm = gap_mm(disc.upper_surface, closing, fossa.surface)
    if not np.isfinite(above_mm):
        raise AnatomyError("The disc does not lie under the fossa. Check its side and its coordinates.")
    if fossa_measured:
        disc = disc.moved(above_mm * closing)
        repairs.append(Repair("disc moved toward the fossa", above_mm, "mm"))
    else:
        fossa = fossa.moved(-above_mm * closing)
    below_mm = gap_mm(disc.lower_surface, -closing, condyle.surface)
    repairs.append(Repair("condyle moved toward the disc", below_mm, "mm"))
    return disc, fossa, below_mm * closing, [each for each in repairs if abs(each.amount) > 1e-3]


def _trim(face: Surface, direction: Floats, other: Surface, name: str, limits: RepairSettings) -> tuple[Floats, Repair]:
    """Pull a face of the disc back out of the cartilage that it looks at."""
    gaps = signed_distances_mm(face.points_mm, direction, other)
    if np.isnan(gaps).all():
        raise AnatomyError(f"No part of the disc faces the {name}. Check that both are in the mandible's coordinates.")
    # A distance along the closing direction overstates that between two sloping surfaces.
    slope = np.abs(point_normals(other) @ direction)
    across = gaps * slope[KDTree(other.points_mm).query(face.points_mm + np.outer(np.nan_to_num(gaps), direction))[1]]
    nearest = np.nanargmin(across)
    least, place = float(across[nearest]), _where(face.points_mm[nearest])
    if least < -limits.max_overlap_mm:
        raise AnatomyError(
            f"The disc overlaps the {name}'s cartilage by {-least:.1f} mm, {place}, and at most "
            f"{limits.max_overlap_mm:g} mm is trimmed. Correct the segmentations, and check `surfaces`."
        )
    if np.nanmin(gaps) > limits.max_gap_mm:
        raise AnatomyError(
            f"The disc is {np.nanmin(gaps):.1f} mm from the {name} at its nearest, {place}, and at most "
            f"{limits.max_gap_mm:g} mm is closed. Check that both were scanned with the mouth closed, and registered."
        )
    trimmed = face.points_mm + np.outer(np.nan_to_num(gaps).clip(max=0), direction)
    return trimmed, Repair(f"overlap with the {name} trimmed from the disc, by up to", max(0.0, -least), "mm")
