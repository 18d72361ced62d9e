"""The rate laws, written once in SymPy. The solver's rates and slopes and the docs' equations derive from them."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from functools import lru_cache
from numbers import Real

import numpy as np
import sympy
from sympy.core.function import AppliedUndef

from anatomy.model import Floats
from diffusion_metabolism.settings import SECONDS_PER_HOUR, SOLUTES, NutrientSettings
from tmjlab.errors import InputError

CONCENTRATIONS = {solute: sympy.Symbol(solute) for solute in SOLUTES}  # mM
OXYGEN, GLUCOSE, LACTATE = CONCENTRATIONS.values()
X, Y, Z = sympy.symbols("x y z")  # mm, in the jaw frame
TIME = sympy.Symbol("t")  # s since the schedule began; the steady state is that of t = 0
VARIABLES = (OXYGEN, GLUCOSE, LACTATE, X, Y, Z, TIME)
HOW_TO_WRITE = (
    "Build it from the symbols in diffusion_metabolism.kinetics, numbers, SymPy's functions, and symbols named after "
    "nutrient settings."
)


@dataclass(frozen=True, kw_only=True)
class Kinetics:
    """Rates in mM/s of tissue. Each may use `VARIABLES`, and any symbol named after a number in the settings."""

    oxygen_uptake: sympy.Expr
    glucose_uptake: sympy.Expr
    lactate_production: sympy.Expr
    atp_production: sympy.Expr

    def __post_init__(self) -> None:
        for law in fields(self):
            object.__setattr__(self, law.name, _expression(law.name, getattr(self, law.name)))

    def sources(self, settings: NutrientSettings) -> dict[str, sympy.Expr]:
        """Each species' net production, with the settings' numbers put in."""
        numbers = {sympy.Symbol(name): value for name, value in settings if isinstance(value, float)}
        laws = {law.name: getattr(self, law.name) for law in fields(self)}
        for name, law in laws.items():
            if unknown := (law.free_symbols - set(VARIABLES) - set(numbers)) | law.atoms(AppliedUndef):
                raise InputError(f"The rate law {name} uses {', '.join(sorted(map(str, unknown)))}. {HOW_TO_WRITE}")
        return {
            name.partition("_")[0]: (-law if name.endswith("uptake") else law).subs(numbers)
            for name, law in laws.items()
        }


def _expression(name: str, law: object) -> sympy.Expr:
    """SymPy would run text as Python, so text is never read."""
    expression = sympy.sympify(law, strict=True) if isinstance(law, Real) else law
    if not isinstance(expression, sympy.Expr) or expression.is_Matrix:
        raise InputError(f"The rate law {name} is a {type(law).__name__}, not a SymPy expression. {HOW_TO_WRITE}")
    return expression


def michaelis_menten(solute: str) -> sympy.Expr:
    """Uptake V c / (K + c) in mM/s."""
    most, half = sympy.symbols(f"{solute}_max_uptake_mmol_l_h {solute}_half_saturation_mmol_l")
    return most / int(SECONDS_PER_HOUR) * CONCENTRATIONS[solute] / (half + CONCENTRATIONS[solute])


def stoichiometric_kinetics(*, oxygen_uptake: sympy.Expr, glucose_uptake: sympy.Expr) -> Kinetics:
    """Lactate from glycolysis, and ATP from glycolysis and respiration, for any two uptake laws."""
    oxygen_uptake = _expression("oxygen_uptake", oxygen_uptake)
    glucose_uptake = _expression("glucose_uptake", glucose_uptake)
    lactate_per_glucose, atp_per_glucose, atp_per_oxygen = sympy.symbols(
        "lactate_per_glucose atp_per_glucose atp_per_oxygen"
    )
    return Kinetics(
        oxygen_uptake=oxygen_uptake,
        glucose_uptake=glucose_uptake,
        lactate_production=lactate_per_glucose * glucose_uptake,
        atp_production=atp_per_glucose * glucose_uptake + atp_per_oxygen * oxygen_uptake,
    )


DEFAULT_KINETICS = stoichiometric_kinetics(
    oxygen_uptake=michaelis_menten("oxygen"), glucose_uptake=michaelis_menten("glucose")
)


class Rate:
    """One species' net production, as functions of arrays."""

    def __init__(self, species: str, source: sympy.Expr) -> None:
        self.species = species
        self.needs = frozenset(name for name in SOLUTES if name != species and source.has(CONCENTRATIONS[name]))
        real = {each: sympy.Symbol(each.name, real=True) for each in VARIABLES}  # or |c| has no derivative
        try:
            source = source.xreplace(real)
            slope = source.diff(real[CONCENTRATIONS[species]]) if species in SOLUTES else sympy.S.Zero
            # A step's slope is zero on both sides of it.
            laws = [source, slope.replace(sympy.DiracDelta, lambda *_: sympy.S.Zero)]
            self._evaluate: Callable[..., list[Floats]] = sympy.lambdify(list(real.values()), laws, cse=True)
            with np.errstate(all="ignore"):
                self._evaluate(*np.ones((len(VARIABLES), 2)))
        except Exception as error:  # SymPy has no one type for what it cannot differentiate or print
            raise InputError(f"The rate law of {species} cannot be evaluated ({error}). {HOW_TO_WRITE}") from error

    def __call__(self, fields_mmol_l: Mapping[str, Floats], points_mm: Floats, time_s: float) -> tuple[Floats, Floats]:
        """The production in mM/s, and its derivative by the species' own concentration."""
        with np.errstate(all="ignore"):
            source, slope = self._evaluate(*(fields_mmol_l[name] for name in SOLUTES), *points_mm.T, np.float64(time_s))
        if not all(np.asarray(each).dtype.kind in "fi" and np.isfinite(each).all() for each in (source, slope)):
            raise InputError(
                f"The rate law of {self.species}, or its slope, is not finite and real at some concentration that the "
                "disc reaches. Use a law that is smooth down to zero."
            )
        return np.broadcast_to(source, len(points_mm)), np.broadcast_to(slope, len(points_mm))


@lru_cache(maxsize=8)
def compile_rates(kinetics: Kinetics, settings: NutrientSettings) -> dict[str, Rate]:
    return {species: Rate(species, source) for species, source in kinetics.sources(settings).items()}


def equations_markdown(kinetics: Kinetics = DEFAULT_KINETICS) -> str:
    """The rate laws as displayed LaTeX."""
    letters = {"oxygen": "O", "glucose": "G", "lactate": "L", "atp": "A"}
    names = {symbol: f"c_{letters[solute]}" for solute, symbol in CONCENTRATIONS.items()}
    for first, letter in letters.items():
        names[sympy.Symbol(f"{first}_max_uptake_mmol_l_h")] = f"V_{letter}"
        names[sympy.Symbol(f"{first}_half_saturation_mmol_l")] = f"K_{letter}"
        names |= {sympy.Symbol(f"{first}_per_{second}"): f"n_{{{letter}{letters[second]}}}" for second in SOLUTES}
    return "\n\n".join(
        rf"$$\text{{{law.name.replace('_', ' ').replace('atp', 'ATP')}}} = "
        f"{sympy.latex(getattr(kinetics, law.name), symbol_names=names)}$$"
        for law in fields(kinetics)
    )
