"""The columns that describe a person, read the same way in any table."""

import difflib
import re
from dataclasses import replace

import pandas as pd

from studies.inference.settings import StatisticsSettings
from tmjlab.errors import InputError
from tmjlab.tables import MISSING_NUMBERS, Table, rows_named

SEXES = {"f": "female", "woman": "female", "m": "male", "man": "male"}
SUMMARIES = ("total", "sum", "mean", "average", "median")
ANSWERS = dict.fromkeys(("1", "1.0", "yes", "y", "true", "x"), True)
ANSWERS |= dict.fromkeys(("0", "0.0", "no", "n", "false"), False)
# Columns whose numbers are names: site 2 does not lie between sites 1 and 3.
CODED = re.compile(
    r"(study_|scan_)?(site|cent(re|er)|hospital|clinic|scanner|rater|operator|ethnicity|race)(_no|_number)?|.+_(id|code)"
)


def plain(cells: pd.Series) -> pd.Series:
    """Letter case, full-width letters and a closing stop do not matter."""
    return cells.str.normalize("NFKC").str.casefold().str.rstrip(".")


def categories(cells: pd.Series, *spellings: str) -> pd.Series:
    """Values that are the same when `plain` take their first spelling. Unknown is NaN."""
    texts = pd.Series([*spellings, *cells], dtype=str)
    keys = plain(texts)
    first = texts.groupby(keys).transform("first").mask(keys.isin(MISSING_NUMBERS - {"none"}))
    return first.iloc[len(spellings) :].set_axis(cells.index)


def any_generated(table: pd.DataFrame) -> bool:
    """Whether the column `source` marks any jaw as made by a program."""
    return "source" in table and bool((table["source"].str.casefold() == "generated").any())


def set_aside_excluded(table: Table) -> tuple[Table, pd.DataFrame]:
    """The rows that count, and the others with the `reason` that their cell in `exclude` gives."""
    if table.cells.empty:
        raise InputError(f"{table.path.name}: there are no rows under the header. Add one for each participant.")
    cells = table.cells.drop(columns="exclude", errors="ignore")
    reasons = table.cells.get("exclude", pd.Series("", cells.index))
    keys = plain(reasons)
    answers = keys.map(ANSWERS)
    counts = keys.isin(MISSING_NUMBERS) | answers.eq(False)
    if not counts.any():
        raise InputError(f"{table.path.name}: every row is excluded. Leave exclude empty for those who count.")
    excluded = cells.filter(["participant", "side", "group"]).assign(
        reason=reasons.mask(answers.eq(True), "No reason given.")
    )
    return replace(table, cells=cells[counts]), excluded[~counts]


def describe_people(table: Table, settings: StatisticsSettings, problems: list[str]) -> pd.DataFrame:
    """`participant`, and whichever of `group`, `sex`, `age` and the covariates the table has, typed.

    What is wrong with them is added to `problems`.
    """
    cells, name = table.cells, table.path.name
    if len(unnamed := cells.index[cells["participant"] == ""]):
        problems.append(f"{name}, {rows_named(unnamed)}: the participant has no name. Fill it in on every row.")
    people = cells[["participant"]].copy()
    if "group" in cells:
        people["group"] = categories(cells["group"], settings.reference)
        if len(totals := cells.index[plain(cells["participant"]).isin(SUMMARIES) & people["group"].notna()]):
            problems.append(f"{name}, {rows_named(totals)}: a total or a mean would count as a person. Delete it.")
        groups = list(people["group"].dropna().unique())
        if len(groups) > 1 and settings.reference not in groups:
            problems.append(
                f"{name}: none of the groups {groups[:8]} is called {settings.reference!r}. "
                "Rename the reference group, or name it with --reference."
            )
        elif settings.reference == "control":
            problems += [
                f"{name}, {rows_named(cells.index[people['group'] == group])}: the group {group!r} would count as "
                "cases, beside 'control'. Spell it control, or give it a name that is unlike that."
                for group in groups
                if _misspells_control(group) and "control" in groups
            ]
    if "sex" in cells:
        people["sex"] = categories(plain(cells["sex"]).replace(SEXES))
    if "age" in cells:
        people["age"] = numbers_of(table, "age", problems)
    for covariate in settings.covariates:
        if covariate not in cells:
            problems.append(f"{name}: there is no column {covariate!r} to adjust for. Add it, or drop the covariate.")
        elif covariate not in people:
            people[covariate] = _covariate(table, covariate, problems)
    return people


def _covariate(table: Table, column: str, problems: list[str]) -> pd.Series:
    if CODED.fullmatch(column):
        return categories(table.cells[column].str.replace(r"^(\d+)[.,]0$", r"\1", regex=True))
    return numbers_of(table, column, problems) if table.holds_numbers(column) else categories(table.cells[column])


def _misspells_control(group: str) -> bool:
    """As do Controls, contorl and ctrl, but not control 2 or non-control."""
    word = group.casefold()
    alike = word == "ctrl" or difflib.SequenceMatcher(None, word, "control").ratio() >= 0.8
    return alike and word.isalpha() and len(word) <= len("controls") and word != "control"


def numbers_of(table: Table, column: str, problems: list[str]) -> pd.Series:
    try:
        return pd.Series(table.numbers(column), table.cells.index)
    except InputError as error:
        problems.append(str(error))
        return pd.Series(float("nan"), table.cells.index)
