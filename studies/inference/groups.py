"""Differences between each group and the reference group."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, fields

import pandas as pd
from statsmodels.stats.multitest import multipletests

from studies.inference.mixed_model import Effect, fit_mixed_model
from studies.inference.outcomes import CONDITIONS, basis_of
from studies.inference.settings import StatisticsSettings
from tmjlab.errors import SolverError

MIN_PEOPLE_PER_GROUP = 2
COLUMNS = [
    *("measure", "contrast"),
    *(field.name for field in fields(Effect)),
    *("p_adjusted", "people", "basis", "message"),
]


def compare_groups(tables: Sequence[tuple[pd.DataFrame, Sequence[str]]], settings: StatisticsSettings) -> pd.DataFrame:
    """One row for each measure and contrast. Each table comes with its measures, and has `participant` and `group`.

    `p_adjusted` is Holm's, over all the rows. A fit that fails has no numbers, and says why in `message`.
    """
    rows = [
        {"measure": name, "basis": basis_of(part), **row}
        for table, measures in tables
        for name, measure, part in split_by_condition(table, measures)
        for row in _contrasts(part, measure, settings)
    ]
    return with_holm(pd.DataFrame(rows, columns=COLUMNS))


def with_holm(tests: pd.DataFrame) -> pd.DataFrame:
    """Fill `p_adjusted` by Holm's method, which holds however the measures are correlated."""
    p_values = tests["p_value"].dropna().astype(float)
    adjusted = multipletests(p_values, method="holm")[1] if len(p_values) else []
    return tests.assign(p_adjusted=pd.Series(adjusted, index=p_values.index, dtype=float))


def split_by_condition(table: pd.DataFrame, measures: Sequence[str]) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each measure at each load: its label, its column and its rows."""
    conditions = [name for name in CONDITIONS if name in table]
    for measure in measures:
        if not conditions:
            yield measure, measure, table
            continue
        for values, part in table.groupby(conditions, sort=False, dropna=False):
            words = (f"{value:g} N" if isinstance(value, float | int) else str(value) for value in values)
            yield f"{measure} ({', '.join(words)})", measure, part


def _contrasts(table: pd.DataFrame, measure: str, settings: StatisticsSettings) -> Iterator[dict[str, object]]:
    reference, covariates = settings.reference, list(settings.covariates)
    groups = [group for group in table["group"].dropna().unique() if group != reference]
    known = table.dropna(subset=[measure, "group", *covariates])
    people = known.groupby("group")["participant"].nunique().reindex([reference, *groups], fill_value=0)
    enough = people.index[people >= MIN_PEOPLE_PER_GROUP]
    known = known[known["group"].isin(enough)]

    effects: dict[str, Effect] = {}
    failure = f"needs at least {MIN_PEOPLE_PER_GROUP} people with values in both groups"
    if reference in enough and len(enough) > 1:
        predictors = pd.DataFrame({f"group {group}": known["group"] == group for group in enough if group != reference})
        if covariates:
            predictors = predictors.join(pd.get_dummies(known[covariates], drop_first=True))
        try:
            effects = fit_mixed_model(
                known[measure].to_numpy(float), predictors, known["participant"], known.get("side")
            )
        except SolverError as error:
            failure = str(error)
    for group in groups:
        effect = effects.get(f"group {group}")
        yield {
            "contrast": f"{group} - {reference}",
            "people": people[group] + people[reference],
            **(asdict(effect) | {"message": ""} if effect else {"message": f"not fitted: {failure}"}),
        }
