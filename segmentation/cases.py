"""The table that says whose each scan is, and what is known about it."""

from pathlib import Path

import pandas as pd

from anatomy.volumes import volume_name
from segmentation.crops import is_picture_file
from tmjlab.errors import InputError
from tmjlab.tables import MISSING_NUMBERS, read_table

TABLE_NAMES = ("cases.csv", "cases.xlsx", "cases.tsv")
SYNONYMS = {"participant": "patient", "patient_id": "patient", "hospital": "site", "mouth_position": "mouth"}
YES_OR_NO = {
    **dict.fromkeys(("1", "1.0", "1,0", "1.00", "1,00", "yes", "y", "true"), True),
    **dict.fromkeys(("0", "0.0", "0,0", "0.00", "0,00", "no", "n", "false"), False),
}
WORDS: dict[str, dict[str, bool] | dict[str, str]] = {
    "mol": YES_OR_NO,
    "displaced": YES_OR_NO,
    "mouth": {"closed": "closed", "close": "closed", "open": "open", "opened": "open"},
    "side": {"left": "left", "l": "left", "right": "right", "r": "right"},
}
UNKNOWN = MISSING_NUMBERS | {"unknown", "?"}


def case_name(path: Path) -> str:
    return path.stem if is_picture_file(path) else volume_name(path)


def find_cases(folder: Path) -> Path | None:
    return next((folder / name for name in TABLE_NAMES if (folder / name).exists()), None)


def read_cases(path: Path) -> pd.DataFrame:
    """Indexed by case. `mol` and `displaced` are nullable booleans, and the rest is text, empty where unknown."""
    table = read_table(path, ["case"])
    cells = table.cells.rename(columns={old: new for old, new in SYNONYMS.items() if new not in table.cells})
    cells = cells.loc[:, ~cells.columns.duplicated()]
    names = cells.pop("case").map(lambda text: case_name(Path(text.replace("\\", "/"))))
    problems = [f"row {row}: names no case" for row in names.index[names == ""]]
    problems += [f"row {row}: {name!r} has a row already" for row, name in names[names.duplicated()].items() if name]
    for column in (each for each in WORDS if each in cells):
        text, words = cells[column].str.casefold(), WORDS[column]
        remedy = "1 or 0" if words is YES_OR_NO else " or ".join(dict.fromkeys(map(str, words.values())))
        unread = cells[column][~text.isin([*words, *UNKNOWN])]
        problems += [f"row {row}: {column} is {cell!r}; write {remedy}, or nothing" for row, cell in unread.items()]
        values = text.map(words)
        cells[column] = values.astype("boolean") if words is YES_OR_NO else values.fillna("").astype(str)
    refuse(path.name, problems)
    return cells.set_axis(pd.Index(names, name="case"))


def row_of(cases: pd.DataFrame | None, *names: str) -> dict[str, str | bool]:
    """What is known under the first of `names` that has a row. KeyError if there is a table, and none has."""
    if cases is None:
        return {}
    row = cases.loc[next((name for name in names if name in cases.index), names[0])]
    return {
        str(key): value if isinstance(value, str) else bool(value) for key, value in row.dropna().items() if value != ""
    }


def refuse(subject: str, problems: list[str]) -> None:
    """Raise all the problems at once, so that they can be put right in one go."""
    if problems:
        count = "1 problem" if len(problems) == 1 else f"{len(problems)} problems"
        raise InputError("\n  ".join([f"{subject}: {count}.", *problems]))
