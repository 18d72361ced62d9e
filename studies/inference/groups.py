"""Differences between each group and the reference group."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields

import pandas as pd
from statsmodels.stats.multitest import multipletests

from studies.inference.mixed_model import Effect, fit_mixed_model
from studies.inference.outcomes import basis_of, basis_terms, split_by_condition
from studies.inference.settings import StatisticsSettings
from tmjlab.errors import SolverError

MIN_PEOPLE_PER_GROUP = 2
EFFECT = [field.name for field in fields(Effect)]
COLUMNS = ["measure", "contrast", *EFFECT, "p_adjusted", "people", "basis", "message"]
COVARIATE_COLUMNS = ["measure", "covariate", "contrast", *EFFECT, "people", "basis"]

type Tested = Sequence[tuple[pd.DataFrame, Sequence[str]]]  # tables with `participant` and `group`, and their measures


def group_tables(tables: Tested, settings: StatisticsSettings) -> dict[str, pd.DataFrame]:
    """`group_differences`, with one row for each measure and contrast, and from the same fits any `covariate_effects`.

    `p_adjusted` is Holm's, over all the rows. A fit that fails has no numbers, and says why in `message`.
    """
    rows = [
        {"measure": name, "basis": basis_of(part), **row}
        for table, measures in tables
        for name, measure, part in split_by_condition(table, measures)
        for row in _contrasts(part, measure, settings)
    ]
    differences = with_holm(pd.DataFrame([row for row in rows if "covariate" not in row], columns=COLUMNS))
    if not settings.covariates:
        return {"group_differences": differences}
    effects = pd.DataFrame([row for row in rows if "covariate" in row], columns=COVARIATE_COLUMNS)
    adjusted = {"group_differences": differences.assign(adjusted_for=", ".join(settings.covariates))}
    return adjusted | ({} if effects.empty else {"covariate_effects": effects})


def with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    """Fill `p_adjusted` by Holm's method, which holds however the measures are correlated."""
    p_values = tests["p_value"].dropna().astype(float)
    adjusted = multipletests(p_values, method="holm")[1] if len(p_values) else []
    return tests.assign(p_adjusted=pd.Series(adjusted, index=p_values.index, dtype=float))


def _contrasts(table: pd.DataFrame, measure: str, settings: StatisticsSettings) -> Iterator[dict[str, object]]:
    reference, covariates = settings.reference, list(settings.covariates)
    groups = [group for group in table["group"].dropna().unique() if group != reference]
    known = table.dropna(subset=[measure, "group", *covariates])
    people = known.groupby("group")["participant"].nunique().reindex([reference, *groups], fill_value=0)
    enough = people.index[people >= MIN_PEOPLE_PER_GROUP]
    known = known[known["group"].isin(enough)]

    effects: dict[str, Effect] = {}
    terms = {term: column for name in covariates for term, column in _terms(known[name]).items()}
    failure = f"needs at least {MIN_PEOPLE_PER_GROUP} people with values in both groups"
    if reference in enough and len(enough) > 1:
        predictors = pd.DataFrame({f"group {group}": known["group"] == group for group in enough if group != reference})
        predictors = predictors.assign(**{str(term): column for term, column in terms.items()})
        bases = basis_terms(known.drop(columns=covariates))
        try:
            effects = fit_mixed_model(
                known[measure].to_numpy(float),
                pd.concat([predictors, bases], axis=1),
                known["participant"],
                known.get("side"),
            )
        except SolverError as error:
            failure = f"{error} (the basis counts as a covariate)" if bases.shape[1] else str(error)
    for group in groups:
        effect = effects.get(f"group {group}")
        yield {
            "contrast": f"{group} - {reference}",
            "people": people[group] + people[reference],
            **(asdict(effect) | {"message": ""} if effect else {"message": f"not fitted: {failure}"}),
        }
    for covariate, contrast in terms:
        if effect := effects.get(str((covariate, contrast))):
            yield {"covariate": covariate, "contrast": contrast, "people": people[enough].sum(), **asdict(effect)}


def _terms(covariate: pd.Series) -> dict[tuple[str, str], pd.Series]:
    """Columns of the design, by covariate and contrast. Each category is set against the first in the alphabet."""
    name, levels = str(covariate.name), sorted(covariate.unique())
    if pd.api.types.is_numeric_dtype(covariate):
        return {(name, "per unit"): covariate}
    return {(name, f"{level} - {levels[0]}"): covariate == level for level in levels[1:]}
