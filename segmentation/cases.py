"""The names of cases, and the table that says whose each scan is and what is known about it."""

from collections.abc import Container, Iterable
from pathlib import Path

import pandas as pd

from anatomy.volumes import volume_name
from segmentation.crops import is_picture_file
from tmjlab.errors import InputError, listing
from tmjlab.tables import MISSING_NUMBERS, read_table
from tmjlab.text import column_key

TABLE_NAMES = ("cases.csv", "cases.xlsx", "cases.tsv")
SYNONYMS = {
    **dict.fromkeys(("participant", "patient_id", "participant_id", "subject", "subject_id"), "patient"),
    "hospital": "site",
    "mouth_position": "mouth",
}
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


def without_channel(name: str) -> str:
    """nnU-Net calls the image of the case `a` `a_0000`."""
    return name.removesuffix("_0000")


def name_among(names: Container[str], case: str, *, series: bool = True) -> str | None:
    """What `names` call the case. The stacks of a DICOM series add to its name, as in NAME_left or NAME_2."""
    spellings = case, without_channel(case), f"{case}_0000", *[case.rpartition("_")[0]] * series
    return next((name for name in spellings if name in names), None)


def require_strangers(names: Iterable[str]) -> None:
    """Names that differ only in side or mouth are one person's, and a fold would be tested on what it learnt from."""
    first: dict[tuple[str, ...], str] = {}
    for name in names:
        person = tuple(word for word in column_key(name).split("_") if word not in {*WORDS["side"], *WORDS["mouth"]})
        if (other := first.setdefault(person, name)) != name:
            raise InputError(
                f"{other} and {name} seem to be one patient's, and no table says so. "
                "Add cases.csv with case and patient, so that the folds keep each patient together."
            )


def about(subject: object, error: Exception) -> str:
    """A fault's message, under the case or file that it is about."""
    return f"{subject}: {str(error).rstrip('.')}."


def find_cases(folder: Path) -> Path | None:
    return next((folder / name for name in TABLE_NAMES if (folder / name).exists()), None)


def read_cases(path: Path) -> pd.DataFrame:
    """Indexed by case. `mol` and `displaced` are nullable booleans, and the rest is text, empty where unknown."""
    table = read_table(path, ["case"])
    cells = table.cells.rename(columns={old: new for old, new in SYNONYMS.items() if new not in table.cells})
    cells = cells.loc[:, ~cells.columns.duplicated()]
    names = cells.pop("case").map(lambda text: case_name(Path(text.replace("\\", "/"))))
    problems = [f"row {row}: names no case. Fill that in." for row in names.index[names == ""]]
    repeated = names[names.duplicated() & (names != "")]
    problems += [f"row {row}: {name!r} has a row already. Keep one." for row, name in repeated.items()]
    for column in (each for each in WORDS if each in cells):
        text, words = cells[column].str.casefold(), WORDS[column]
        remedy = "1 or 0" if words is YES_OR_NO else " or ".join(dict.fromkeys(map(str, words.values())))
        unread = cells[column][~text.isin([*words, *UNKNOWN])]
        problems += [f"row {row}: {column} is {cell!r}. Write {remedy}, or nothing." for row, cell in unread.items()]
        values = text.map(words)
        cells[column] = values.astype("boolean") if words is YES_OR_NO else values.fillna("").astype(str)
    if problems:
        raise InputError(f"{path.name}: {listing(problems)}")
    return cells.set_axis(pd.Index(names, name="case"))


def row_of(cases: pd.DataFrame | None, case: str, *, series: bool = True) -> dict[str, str | bool]:
    """What is known of the case. If there is a table, it must have a row."""
    if cases is None:
        return {}
    if (name := name_among(cases.index, case, series=series)) is None:
        raise InputError("it has no row in the table. Add one.")
    known = cases.loc[name].dropna()
    return {str(key): value if isinstance(value, str) else bool(value) for key, value in known.items() if value != ""}
