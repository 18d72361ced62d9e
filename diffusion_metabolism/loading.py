"""What a load does to transport: it seals the contact patch, and slows diffusion in the loaded volume."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy import sparse

from anatomy.meshes import triangle_areas
from anatomy.model import Floats, Indices, Mask, Surface
from diffusion_metabolism.assembly import Elements
from diffusion_metabolism.refinement import RefinedDisc
from diffusion_metabolism.settings import SOLUTES, NutrientSettings
from fem.layers import volumes_mm3
from fem.results import DiscMesh, DiscState
from fem.triangles import positive_share
from tmjlab.errors import InputError

# A point whose surroundings are a share s open exchanges through a film of conductance EDGE_FACTOR D √area s / (1 − s).
# It runs smoothly from sealed to open. This factor puts the patch's edge where a closed-form solution has it; holding
# whole points open or sealed would misplace it by a part of a cell.
EDGE_FACTOR = 1.8
FULLY_OPEN = 1 - 1e-4
CONTOUR_BISECTIONS = 24


@dataclass(frozen=True, eq=False)
class Loading:
    """One load's effect on the refined mesh."""

    loaded: Floats  # (cells,) share of each that is in the loaded volume
    compression: Floats  # (points,)
    held: Mask  # (points,) at the surface concentration
    film_mm: Floats  # (points,) conductance ÷ diffusivity at the patch's edge
    covered_mm2: Floats  # (points,)


@dataclass(frozen=True, eq=False)
class Transport:
    """How one solute moves under one load."""

    diffusion: sparse.csr_array  # mm³/s
    held: Mask
    exchange_mm3_s: Floats  # (points,) inflow ÷ (surface concentration − own)
    surface_mmol_l: float


def map_load(
    disc: DiscMesh, fine: RefinedDisc, elements: Elements, state: DiscState | None, settings: NutrientSettings
) -> Loading:
    """Carry a contact solution to the refined mesh. None is rest."""
    count = len(fine.mesh.points_mm)
    areas = triangle_areas(Surface(fine.mesh.points_mm, fine.lower_triangles))
    loaded: Floats
    covered: Floats
    if state is None:
        loaded, compression, covered = np.zeros(len(fine.mesh.cells)), np.zeros(count), np.zeros(len(areas))
    else:
        volumes = np.abs(volumes_mm3(disc.points_mm, disc.tetrahedra))
        to_fine = fine.interpolation @ _point_averaging(disc.tetrahedra, volumes, len(disc.points_mm))
        along_load_mpa = np.einsum("i,cij,j->c", state.load_direction, state.stress_mpa, state.load_direction)
        loaded = elements.cell_shares_below(to_fine @ along_load_mpa, -settings.loaded_stress_mpa)
        compression = np.clip(to_fine @ -np.linalg.eigvalsh(state.strain)[:, 0], 0, settings.strain_limit)
        covered = _covered_shares(disc, fine, areas, state.lower_contact_share)

    point_areas, covered_mm2 = (
        np.bincount(fine.lower_triangles.ravel(), np.repeat(each / 3, 3), count) for each in (areas, areas * covered)
    )
    open_share = 1 - np.divide(covered_mm2, point_areas, out=np.ones(count), where=point_areas > 0).clip(max=1)
    open_share[fine.upper_points] = 1
    if settings.open_rim:
        open_share[fine.rim_points] = 1
    held = open_share > FULLY_OPEN
    odds = np.divide(open_share, 1 - open_share, out=np.zeros(count), where=~held)
    return Loading(loaded, compression, held, EDGE_FACTOR * np.sqrt(point_areas) * odds, covered_mm2)


def solute_transports(elements: Elements, loading: Loading, settings: NutrientSettings) -> dict[str, Transport]:
    @cache
    def assemble(strain_factor: float) -> tuple[sparse.csr_array, Floats]:
        relative = relative_diffusivity(elements, loading, strain_factor)
        film_mm = loading.film_mm * elements.weighted_volumes_mm3(relative) / elements.point_volumes_mm3
        return elements.diffusion_matrix(relative), film_mm

    transports = {}
    for solute in SOLUTES:
        # Solutes that strain slows alike share one matrix, as all do at rest.
        matrix, film_mm = assemble(settings.strain_factor(solute) if loading.loaded.any() else 0.0)
        diffusivity = settings.diffusivity_mm2_s(solute)
        exchange = diffusivity * film_mm + settings.contact_permeability_mm_s * loading.covered_mm2
        transports[solute] = Transport(diffusivity * matrix, loading.held, exchange, settings.surface_mmol_l(solute))
    return transports


def relative_diffusivity(elements: Elements, loading: Loading, strain_factor: float) -> Floats:
    """D / D0 in each cell: exp(−k compression) in the loaded volume, and 1 elsewhere."""
    slowing = np.exp(-strain_factor * loading.compression[elements.mesh.cells].mean(axis=1))
    return 1 + loading.loaded * (slowing - 1)


def _covered_shares(disc: DiscMesh, fine: RefinedDisc, areas_mm2: Floats, contact_share: Floats) -> Floats:
    """The patch, as the contour of the touching share that encloses the contact area.

    Taken face by face, its edge would have the teeth of the contact mesh, and its partly touching faces would be a
    sieve. A fine mesh feeds the disc through both.
    """
    face_areas = triangle_areas(Surface(disc.points_mm, disc.lower_triangles))
    averaging = _point_averaging(disc.lower_triangles, face_areas, len(disc.points_mm))
    corners = (fine.interpolation @ (averaging @ contact_share))[fine.lower_triangles].round(9)
    contact_mm2 = face_areas @ contact_share
    low, high = 0.0, 1.0
    for _ in range(CONTOUR_BISECTIONS):
        middle = (low + high) / 2
        low, high = (middle, high) if areas_mm2 @ positive_share(corners - middle) > contact_mm2 else (low, middle)
    # Where the share is level, the enclosed area jumps between two contours.
    outer, inner = positive_share(corners - low), positive_share(corners - (high - 1e-12 * (high == 1)))
    gap_mm2 = areas_mm2 @ (outer - inner)
    return inner + (outer - inner) * (np.clip((contact_mm2 - areas_mm2 @ inner) / gap_mm2, 0, 1) if gap_mm2 > 0 else 0)


def _point_averaging(simplices: Indices, sizes: Floats, points: int) -> sparse.csr_array:
    """Values on simplices to their size-weighted mean at each point."""
    corners = simplices.ravel()
    weights = np.repeat(sizes, simplices.shape[1])
    owners = np.repeat(np.arange(len(simplices)), simplices.shape[1])
    shares = weights / np.bincount(corners, weights)[corners]
    return sparse.csr_array((shares, (corners, owners)), shape=(points, len(simplices)))


def check_state(disc: DiscMesh, state: DiscState) -> None:
    tensors = (len(disc.tetrahedra), 3, 3)
    shapes = {"strain": tensors, "stress_mpa": tensors, "load_direction": (3,)}
    for name, shape in (shapes | {"lower_contact_share": (len(disc.lower_triangles),)}).items():
        values = getattr(state, name)
        if values.shape != shape or not np.isfinite(values).all():
            raise InputError(
                f"The disc's {name} must be finite and of shape {shape}, and has shape {values.shape}. "
                "Pass the states that the contact stage solved on this disc."
            )
