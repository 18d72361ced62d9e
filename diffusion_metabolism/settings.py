"""Constants of disc nutrition, and the resolution at which it is solved."""

from pydantic import Field

from tmjlab.settings import Settings, constant

SECONDS_PER_HOUR = 3600.0
SOLUTES = ("oxygen", "glucose", "lactate")
SPECIES = (*SOLUTES, "atp")

# Constants that a report should name: no measurement on the jaw's disc stands behind them.
CAVEAT = (
    "The glucose and lactate constants and both half-saturation constants are assumed, or fitted to the ranges in "
    "Wu et al. 2019; they are not those of Sun et al. 2024. Compare people with each other, and do not read the "
    "concentrations as measurements."
)


class Episode(Settings):
    """A clench and the rest after it."""

    clench_s: float = constant(2 * SECONDS_PER_HOUR, "published", "Length of the bite; Sun et al. 2024", ge=0)
    rest_s: float = constant(0.0, "published", "Unloaded time after the bite; Sun et al. 2024 have none", ge=0)
    repeats: int = constant(1, "published", "Times that the clench and its rest occur", ge=1, le=1000)


class Resolution(Settings):
    layers: int = constant(12, "numerical", "Layers through a layered disc, thinnest at its faces", ge=2, le=200)
    edge_mm: float = constant(1.1, "numerical", "Longest edge along a layered disc, or in any other disc", ge=0.05)
    patch_edge_mm: float = constant(0.5, "numerical", "Longest edge where any load touches the disc", ge=0.05)
    first_step_s: float = constant(20.0, "numerical", "First time step after a change of load", ge=0.01)
    longest_step_s: float = constant(400.0, "numerical", "Time steps grow to this", ge=1)
    halvings: int = constant(0, "numerical", "Times that every edge, layer and time step is halved", ge=0, le=3)
    tolerance: float = constant(1e-6, "numerical", "Unbalanced share of a solute's turnover", ge=1e-12, le=1e-4)


class NutrientSettings(Settings):
    oxygen_diffusivity_mm2_s: float = constant(
        1.4e-3, "derived", "Ions in the human disc move at 0.465 of their rate in water; Wright et al. 2013", gt=0
    )
    glucose_diffusivity_mm2_s: float = constant(1.4e-4, "assumed", "Spinal annulus; Jackson et al. 2008", gt=0)
    lactate_diffusivity_mm2_s: float = constant(
        2.3e-4, "fitted", "To the glucose and lactate ranges of Wu et al. 2019", gt=0
    )

    oxygen_strain_factor: float = constant(
        1.4, "derived", "k in D = D0 exp(−k strain), from the disc's conductivity; Wright et al. 2013", ge=0, le=30
    )
    glucose_strain_factor: float = constant(
        3.0, "derived", "k for glucose, from spinal annulus; Jackson et al. 2008", ge=0, le=30
    )
    lactate_strain_factor: float = constant(3.0, "assumed", "k for lactate, as for glucose", ge=0, le=30)
    strain_limit: float = constant(0.3, "assumed", "Compression beyond this slows diffusion no more", ge=0, le=1)
    loaded_stress_mpa: float = constant(
        0.05, "assumed", "The loaded volume is where compressive stress along the load exceeds this", gt=0
    )

    oxygen_max_uptake_mmol_l_h: float = constant(1.44, "published", "Pig disc; Kuo et al. 2011", ge=0)
    glucose_max_uptake_mmol_l_h: float = constant(
        3.0, "fitted", "So that a 3 mm slab falls to the least glucose in Wu et al. 2019", ge=0
    )
    oxygen_half_saturation_mmol_l: float = constant(0.02, "assumed", "Michaelis constant of oxygen uptake", gt=0)
    glucose_half_saturation_mmol_l: float = constant(1.0, "assumed", "Michaelis constant of glucose uptake", gt=0)
    lactate_per_glucose: float = constant(2.0, "published", "Stoichiometry of glycolysis", ge=0)
    atp_per_glucose: float = constant(2.0, "published", "Stoichiometry of glycolysis", ge=0)
    atp_per_oxygen: float = constant(5.0, "published", "2.5 for each oxygen atom; Hinkle 2005", ge=0)

    oxygen_surface_mmol_l: float = constant(0.060, "assumed", "6%, the top of the range in Wu et al. 2019", gt=0)
    glucose_surface_mmol_l: float = constant(4.0, "assumed", "The top of the range in Wu et al. 2019", gt=0)
    lactate_surface_mmol_l: float = constant(0.9, "assumed", "The bottom of the range in Wu et al. 2019", gt=0)
    contact_permeability_mm_s: float = constant(
        0.0, "assumed", "Exchange that remains where the condyle touches; 0 seals the patch", ge=0, le=1
    )
    open_rim: bool = constant(True, "assumed", "The disc's rim exchanges solutes as its free faces do")

    critical_oxygen_mmol_l: float = constant(0.010, "assumed", "1% oxygen; a flag, not a limit of survival", gt=0)
    critical_glucose_mmol_l: float = constant(0.5, "assumed", "Spinal disc cells; Horner and Urban 2001", gt=0)

    schedule: tuple[Episode, ...] = constant(
        (Episode(),), "published", "Clenching and rest under each load; Sun et al. 2024 bite for 2 h", min_length=1
    )
    resolution: Resolution = Field(default_factory=Resolution)

    def diffusivity_mm2_s(self, solute: str) -> float:
        return float(getattr(self, f"{solute}_diffusivity_mm2_s"))

    def strain_factor(self, solute: str) -> float:
        return float(getattr(self, f"{solute}_strain_factor"))

    def surface_mmol_l(self, solute: str) -> float:
        return float(getattr(self, f"{solute}_surface_mmol_l"))
