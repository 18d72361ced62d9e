"""The straight-line fits of Sun et al. 2024, on each person's mean of the two sides."""

from collections.abc import Iterator, Mapping

import pandas as pd
from scipy import stats

from anatomy.model import LENGTHS
from studies.inference.groups import split_by_condition, with_holm
from studies.inference.outcomes import NUTRIENT_CHANGES, basis_of, person_means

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
        for label, outcome, part in split_by_condition(tables[name], outcomes):
            for predictor in predictors:
                shape = tables["morphometrics"][["participant", "side", predictor]]
                pairs = part[["participant", "side", outcome]].merge(shape).dropna()
                people = person_means(pairs, [predictor, outcome])
                if len(people) < MIN_PEOPLE or not (people.std() > 1e-9 * people.abs().max()).all():
                    continue
                fit = stats.linregress(people[predictor], people[outcome])
                reach = stats.t.ppf(0.975, len(people) - 2) * fit.stderr
                interval = fit.slope - reach, fit.slope + reach
                line = fit.slope, *interval, fit.intercept, fit.rvalue**2, fit.pvalue
                yield label, predictor, *line, len(people), basis_of(part)
