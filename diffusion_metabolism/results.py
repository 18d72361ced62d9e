"""What a nutrient solve hands on. Arrays only, so that reading a result needs no dolfinx.

Mappings are keyed by `settings.SPECIES`. Solutes are in mM. ATP does not diffuse: its field is its rate of production
in mM/h, and its "mass" is that rate summed over the disc.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from anatomy.model import Floats, Indices
from diffusion_metabolism.settings import SPECIES


@dataclass(frozen=True, eq=False)
class NutrientMesh:
    """The unloaded disc in the jaw frame."""

    points_mm: Floats
    cells: Indices  # (n, 4) tetrahedra, or (n, 6) wedges: a triangle, then the one above it


@dataclass(frozen=True, eq=False)
class Snapshot:
    """The disc at one time."""

    time_s: float
    fields: Mapping[str, Floats]  # at the mesh's points
    mean: Mapping[str, float]  # over the disc's volume
    min_oxygen_mmol_l: float
    min_glucose_mmol_l: float
    critical_oxygen_share: float  # of the disc's volume, 0 to 1
    critical_glucose_share: float


@dataclass(frozen=True, eq=False)
class TimeCourse:
    """A snapshot's figures after every time step, starting with the unloaded state."""

    time_s: Floats
    mean: Mapping[str, Floats]
    min_oxygen_mmol_l: Floats
    min_glucose_mmol_l: Floats
    critical_oxygen_share: Floats
    critical_glucose_share: Floats


@dataclass(frozen=True, eq=False)
class LoadResponse:
    """The outcome of one schedule of clenching and rest."""

    final: Snapshot
    course: TimeCourse
    change_pct: Mapping[str, float]  # of each species' mass, from the start to the end
    loaded_mass_share: Mapping[str, float]  # of the initial mass, in the loaded volume
    loaded_volume_share: float
    mass_balance_error: float  # the worst solute's unexplained mass, as a share of its initial mass
    guarded_volume_share: float  # where the scheme fell back to one that cannot go negative, at its most
    frames: tuple[Snapshot, ...] = ()  # every time step, if they were asked for


@dataclass(frozen=True, eq=False)
class NutrientResult:
    mesh: NutrientMesh
    volume_mm3: float
    unloaded: Snapshot
    loads: tuple[LoadResponse, ...]


def cohort_normaliser(loaded_mass_shares: Iterable[Mapping[str, float]]) -> dict[str, float]:
    """The normaliser of Sun et al. 2024: for each species, the cohort's largest `loaded_mass_share`."""
    shares = list(loaded_mass_shares)
    return {species: max((share[species] for share in shares), default=0.0) for species in SPECIES}


def normalised_change_pct(change_pct: Mapping[str, float], normaliser: Mapping[str, float]) -> dict[str, float]:
    """NaN where nobody in the cohort has a loaded volume."""
    return {name: change_pct[name] / normaliser[name] if normaliser[name] > 0 else math.nan for name in SPECIES}
