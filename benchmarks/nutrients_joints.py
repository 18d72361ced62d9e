"""Disc nutrition on the public joints.

all            every joint: the least concentration and the mass balance
convergence    three discs, against a mesh and time steps twice as fine
sensitivity    each constant halved and doubled
"""

import argparse
import sys

import numpy as np
import pandas as pd
from public_joints import BITES_N, solved, sources
from timing import table

from diffusion_metabolism.nutrients import solve_nutrients
from diffusion_metabolism.results import NutrientResult
from diffusion_metabolism.settings import SOLUTES, SPECIES, NutrientSettings, Resolution

THREE_DISCS = ("measured", "oncologist 0522c0017 left", "oncologist 0522c0251 right")
PEOPLE = 8
MAX_MESH_ERROR = 0.05
CHANGES = ("Oxygen %", "Glucose %", "Lactate %", "ATP %")


def figures(result: NutrientResult) -> pd.DataFrame:
    """A row for each load."""
    return pd.DataFrame(
        dict(load.change_pct)
        | {
            "min_glucose": load.final.min_glucose_mmol_l,
            "critical_oxygen": load.final.critical_oxygen_share,
            "critical_glucose": load.final.critical_glucose_share,
            "imbalance": load.mass_balance_error,
            "guarded": load.guarded_volume_share,
        }
        for load in result.loads
    )


def every_joint() -> bool:
    tables, least = [], np.inf
    for name in sources():
        joint = solved(name)
        print(f"Nutrients in {name}", file=sys.stderr, flush=True)
        result = solve_nutrients(joint.disc, joint.bites, keep_frames=True)
        frames = [frame for load in result.loads for frame in load.frames]
        least = min(least, *(frame.fields[solute].min() for frame in frames for solute in SOLUTES))
        tables.append(figures(result).assign(joint=name, force_n=BITES_N))
    loads = pd.concat(tables)
    outlined = loads[loads.joint.str.startswith("oncologist")]
    print(
        f"Over {len(tables)} joints and every time step, the least concentration is {least:.1e} mM. Mass balances "
        f"within {loads.imbalance.max():.3%}, and guards touch at most {loads.guarded.max():.1%} of a disc. "
        f"These are the medians of the {outlined.joint.nunique()} joints outlined by an oncologist:\n"
    )
    table(
        ("Bite", *CHANGES, "Least glucose, mM", "Below critical oxygen", "Below critical glucose"),
        [
            (
                f"{force_n} N",
                *(f"{row[species]:+.1f}" for species in SPECIES),
                f"{row.min_glucose:.2f}",
                f"{row.critical_oxygen:.0%}",
                f"{row.critical_glucose:.1%}",
            )
            for force_n, row in outlined.groupby("force_n").median(numeric_only=True).iterrows()
        ],
    )
    return bool(least >= 0)


def convergence() -> bool:
    rows, worst = [], 0.0
    for name in THREE_DISCS:
        joint = solved(name)
        default, fine = (
            figures(solve_nutrients(joint.disc, joint.bites, NutrientSettings(resolution=Resolution(halvings=each))))
            for each in (0, 1)
        )
        apart = (default / fine - 1).abs()
        changes, shares = apart[list(SPECIES)].max(axis=1), (default - fine).filter(like="critical").abs()
        worst = max(worst, changes.max())
        cells = [*changes.map("{:.1%}".format), f"{apart.min_glucose.max():.0%}", f"{100 * shares.max(axis=None):.1f}"]
        rows.append((name.replace("oncologist", "generic,").capitalize(), *cells))
    table(("Disc", *(f"Changes, {each} N" for each in BITES_N), "Least glucose", "Critical shares, points"), rows)
    return worst <= MAX_MESH_ERROR


def sensitivity() -> bool:
    names = [name for name in sources() if name.startswith("oncologist") and name.endswith("left")]
    joints = [solved(name) for name in names[:PEOPLE]]

    def cohort(**changed: float) -> pd.DataFrame:
        print(changed, file=sys.stderr, flush=True)
        results = (solve_nutrients(each.disc, each.bites[1:2], NutrientSettings(**changed)) for each in joints)
        return pd.concat(map(figures, results), ignore_index=True)

    def row(label: str, *cohorts: pd.DataFrame) -> list[str]:
        digits = dict.fromkeys(SPECIES, 1) | {"min_glucose": 2}
        cells = [" / ".join(f"{each[key].median():.{digits[key]}f}" for each in cohorts) for key in digits]
        ranks = [each[list(SPECIES)].corrwith(default, method="spearman").min() for each in cohorts]
        return [label, *cells, " / ".join(f"{rank:.2f}" for rank in ranks)]

    default = cohort()
    rows = [row("Defaults", default)]
    for name, value in NutrientSettings():
        if isinstance(value, float) and value > 0 and not name.startswith("critical"):
            rows.append(row(f"`{name}`", *(cohort(**{name: value * factor}) for factor in (0.5, 2))))
    table(("Constant", *CHANGES, "Least glucose, mM", "Rank correlation"), rows)
    return bool(np.isfinite(default).all(axis=None))


if __name__ == "__main__":
    checks = {"all": every_joint, "convergence": convergence, "sensitivity": sensitivity}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("check", choices=checks)
    raise SystemExit(not checks[parser.parse_args().check]())
