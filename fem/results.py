"""What a contact solve hands on. Arrays only, so that reading a result needs no dolfinx."""

from dataclasses import dataclass

from anatomy.model import Floats, Indices, Side


@dataclass(frozen=True, eq=False)
class DiscMesh:
    """The unloaded disc as linear tetrahedra, in the jaw frame."""

    points_mm: Floats
    tetrahedra: Indices
    lower_triangles: Indices  # boundary faces toward the condyle
    upper_triangles: Indices  # boundary faces toward the fossa; the rest of the boundary is the rim
    columns: Indices | None = None  # (columns, layers + 1) points, from the lower face to the upper, if it is layered


@dataclass(frozen=True, eq=False)
class DiscState:
    """The disc's fields under one load."""

    load_direction: Floats  # (3,) unit vector
    displacement_mm: Floats  # (points, 3)
    strain: Floats  # (tetrahedra, 3, 3); negative in compression. Both tensors are in single precision
    stress_mpa: Floats  # (tetrahedra, 3, 3)
    energy_density_mpa: Floats  # (tetrahedra,)
    lower_pressure_mpa: Floats  # (lower_triangles,) mean over each face
    upper_pressure_mpa: Floats
    lower_contact_share: Floats  # (lower_triangles,) share of each face's area that touches the condyle, 0 to 1
    upper_contact_share: Floats


@dataclass(frozen=True)
class Repair:
    """One thing that was done to measured anatomy."""

    action: str
    amount: float
    unit: str

    def __str__(self) -> str:
        return f"{self.action}: {self.amount:.2g} {self.unit}"


@dataclass(frozen=True, eq=False)
class ContactResult:
    """One joint under one load. Areas are measured on the unloaded disc."""

    side: Side
    joint_geometry: str  # generic, measured_disc or measured
    joint_force_n: float
    contact_area_mm2: float  # condyle on disc
    fossa_contact_area_mm2: float
    mean_energy_density_mpa: float  # over the disc's volume
    peak_energy_density_mpa: float
    peak_pressure_mpa: float  # condyle on disc
    fossa_peak_pressure_mpa: float
    compressive_strain: float  # exceeded in 1% of the disc's volume
    peak_compressive_strain: float  # of any element; above 1 the linear law has turned it inside out
    penetration_mm: float  # the deepest, on either face
    travel_mm: float  # of the condyle along the load, from first touch
    # Along the load. On each side, contact and attachments sum to the joint force.
    condyle_contact_force_n: float
    condyle_attachment_force_n: float
    fossa_contact_force_n: float
    fossa_attachment_force_n: float
    attachment_force_n: float  # in any direction: the sizes of the net pulls on condyle and skull, added
    guide_force_n: float  # across the load: what keeps the condyle on its line
    steps: int
    disc: DiscState

    @property
    def crushed(self) -> bool:
        """Whether an element is squeezed past its own thickness. The peak pressures and energy are then NaN."""
        return self.peak_compressive_strain >= 1
