"""The columns that describe a person, read the same way in any table."""

import pandas as pd

from studies.inference.settings import StatisticsSettings
from tmjlab.errors import InputError
from tmjlab.tables import MISSING_NUMBERS, Table

SEXES = {"f": "female", "woman": "female", "m": "male", "man": "male"}


def categories(cells: pd.Series, *spellings: str) -> pd.Series:
    """Letter case and a closing stop do not matter: each value takes its first spelling. Unknown is NaN."""
    texts = pd.Series([*spellings, *cells], dtype=str)
    keys = texts.str.normalize("NFKC").str.casefold().str.rstrip(".")
    first = texts.groupby(keys).transform("first").mask(keys.isin(MISSING_NUMBERS - {"none"}))
    return first.iloc[len(spellings) :].set_axis(cells.index)


def any_generated(table: pd.DataFrame) -> bool:
    """Whether the column `source` marks any jaw as made by a program."""
    return "source" in table and bool((table["source"].str.casefold() == "generated").any())


def describe_people(table: Table, settings: StatisticsSettings) -> pd.DataFrame:
    """`participant`, and whichever of `group`, `sex`, `age` and the covariates the table has, typed."""
    cells, name = table.cells, table.path.name
    if cells.empty:
        raise InputError(f"{name}: there are no rows under the header. Add one for each participant.")
    if (unnamed := cells["participant"] == "").any():
        raise InputError(f"{name}, row {unnamed.idxmax()}: the participant has no name. Fill it in on every row.")
    people = cells[["participant"]].copy()
    if "group" in cells:
        people["group"] = categories(cells["group"], settings.reference)
        groups = list(people["group"].dropna().unique())
        if len(groups) > 1 and settings.reference not in groups:
            raise InputError(
                f"{name}: none of the groups {groups[:8]} is called {settings.reference!r}. "
                "Rename the reference group, or name it with --reference."
            )
    if "sex" in cells:
        people["sex"] = categories(cells["sex"].str.casefold().replace(SEXES))
    if "age" in cells:
        people["age"] = table.numbers("age")
    for covariate in settings.covariates:
        if covariate not in cells:
            raise InputError(f"{name}: there is no column {covariate!r} to adjust for. Add it, or drop the covariate.")
        if covariate not in people:
            numeric = table.holds_numbers(covariate)
            people[covariate] = table.numbers(covariate) if numeric else categories(cells[covariate])
    return people
