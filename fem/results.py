"""What a contact solve hands on. Arrays only, so that reading a result needs no dolfinx."""

from dataclasses import dataclass

from anatomy.model import Floats, Indices


@dataclass(frozen=True, eq=False)
class DiscMesh:
    """The unloaded disc as linear tetrahedra, in the jaw frame."""

    points_mm: Floats
    tetrahedra: Indices
    lower_triangles: Indices  # boundary faces toward the condyle
    upper_triangles: Indices  # boundary faces toward the fossa; the rest of the boundary is the rim


@dataclass(frozen=True, eq=False)
class DiscState:
    """The disc's fields under one load."""

    load_direction: Floats  # (3,) unit vector
    displacement_mm: Floats  # (points, 3)
    strain: Floats  # (tetrahedra, 3, 3); negative in compression
    stress_mpa: Floats  # (tetrahedra, 3, 3)
    energy_density_mpa: Floats  # (tetrahedra,)
    lower_pressure_mpa: Floats  # (lower_triangles,) mean over each face
    upper_pressure_mpa: Floats
    lower_contact_share: Floats  # (lower_triangles,) share of each face's area that touches the condyle, 0 to 1
    upper_contact_share: Floats
