"""The straight-line fits of Sun et al. 2024, on each person's mean of the two sides."""

from collections.abc import Iterator, Mapping

import numpy as np
import pandas as pd
from statsmodels.regression.linear_model import OLS

from anatomy.model import LENGTHS, Floats
from studies.inference.groups import with_holm
from studies.inference.outcomes import NUTRIENT_CHANGES, basis_of, basis_terms, person_means, split_by_condition

# For each table: its outcomes, and the measures of shape that they are regressed on.
REGRESSIONS = {
    "morphometrics": (("condyle_flatness",), LENGTHS),
    "joint_forces": (("joint_force_n", "moment_arm_ratio"), LENGTHS),
    "contact": (
        ("contact_area_mm2", "mean_energy_density_mpa", "condyle_contact_share"),
        ("condyle_area_mm2", "condyle_flatness"),
    ),
    "nutrients": (NUTRIENT_CHANGES, LENGTHS),
}
MIN_PEOPLE = 5
COLUMNS = ["outcome", "predictor", "slope", "ci_low", "ci_high", "intercept", "r_squared", "p_value", "people", "basis"]


def regress_on_shape(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """One row for each outcome, load and measure of shape. `p_adjusted` is Holm's, over all the rows."""
    return with_holm(pd.DataFrame(_fits(tables), columns=COLUMNS))


def _fits(tables: Mapping[str, pd.DataFrame]) -> Iterator[tuple[object, ...]]:
    for name, (outcomes, predictors) in REGRESSIONS.items():
        if name not in tables:
            continue
        shape = tables["morphometrics"][["participant", "side", *predictors]]
        for label, outcome, part in split_by_condition(tables[name], outcomes):
            bases, basis = basis_terms(part), basis_of(part)
            rows = pd.concat([part[["participant", "side", outcome]], bases], axis=1).merge(shape)
            for predictor in predictors:
                people = person_means(rows.dropna(subset=[outcome, predictor]), [outcome, predictor, *bases])
                if line := _line(people.to_numpy(float)):
                    yield label, predictor, *line, len(people), basis


def _line(people: Floats) -> tuple[float, ...] | None:
    """From the outcome, the predictor and any terms of the basis. The slope and R² are those within a basis."""
    pair, bases = people[:, :2], people[:, 2:]
    if len(people) < MIN_PEOPLE + bases.shape[1] or (pair.std(axis=0) <= 1e-9 * np.abs(pair).max(axis=0)).any():
        return None
    fit = OLS(pair[:, 0], np.column_stack([np.ones(len(pair)), pair[:, 1], bases - bases.mean(axis=0)])).fit()
    r_squared = 1 - fit.df_resid / (fit.tvalues[1] ** 2 + fit.df_resid)
    return fit.params[1], *fit.conf_int()[1], fit.params[0], r_squared, fit.pvalues[1]
