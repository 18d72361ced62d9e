"""Anybody's table of measurements, made ready for the statistics."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd

from studies.inference.outcomes import BASES, CONDITIONS
from studies.inference.settings import StatisticsSettings
from studies.people import any_generated, categories, describe_people, numbers_of, plain, set_aside_excluded
from tmjlab.errors import InputError, listing
from tmjlab.tables import read_table

SIDE_NAMES = {"l": "left", "r": "right"}


@dataclass(frozen=True, eq=False)
class Measurements:
    table: pd.DataFrame
    measures: list[str]
    left_out: tuple[str, ...]  # a sentence for each kind of column or row that the statistics do not use
    generated: bool
    excluded: pd.DataFrame


def read_measurements(path: Path, settings: StatisticsSettings) -> Measurements:
    """A CSV or Excel table with `participant`, `group` and numeric columns; with or without `side`."""
    source, excluded = set_aside_excluded(read_table(path, ["participant", "group"]))
    problems: list[str] = []
    table, cells = describe_people(source, settings, problems), source.cells
    if problems:
        raise InputError(listing(problems))
    table["participant"] = table["participant"].groupby(table["participant"].str.casefold()).transform("first")
    if table["group"].nunique() < 2:
        raise InputError(f"{path.name}: the column group names fewer than two groups, so there is nothing to compare.")
    for column in ("group", "sex", "age", *settings.covariates):
        if column in table:
            table[column] = _one_value_a_person(table, column, path)
    if "side" in cells:
        table["side"] = categories(plain(cells["side"]).replace(SIDE_NAMES))
        if len(sides := table["side"].dropna().unique().tolist()) > 2:
            raise InputError(f"{path.name}: the column side holds {sides[:8]}. Write left or right in every row.")
    table = table.join(
        cells[[name for name in BASES if name in cells and name not in table and not source.holds_numbers(name)]]
    )
    # A load that differs between people but never within one is something measured, such as their own bite force.
    own = [name for name in CONDITIONS if name in cells and _describes_people(cells[name], table["participant"])]
    cells = cells.rename(columns={name: f"own_{name}" for name in own})
    headings = source.headings | {f"own_{name}": source.headings[name] for name in own}
    source = replace(source, cells=cells, headings=headings)
    conditions = [name for name in CONDITIONS if name in cells]
    for name in conditions:
        table[name] = source.numbers(name) if name.endswith("_n") else categories(cells[name])
    if "side" in table and (repeated := table.duplicated(["participant", "side", *conditions])).any():
        row = repeated.idxmax()
        raise InputError(
            f"{path.name}, row {row}: {table['participant'][row]!r} already has a row for this side. "
            "Keep one row for each participant and side."
        )
    others = [name for name in cells if name not in table]
    measures = [name for name in others if source.holds_numbers(name)]
    if "side" not in table:
        _refuse_unlike_repeats(table[["participant", *conditions]], cells[others].drop(columns=measures), path)
    if not measures:
        raise InputError(f"{path.name}: none of the columns {others[:8]} holds numbers. Put units in the header only.")
    table = pd.concat([table, *(numbers_of(source, name, problems).rename(name) for name in measures)], axis=1)
    if problems:
        raise InputError(listing(problems))
    left_out = {
        "Columns with no numbers": [source.headings[name] for name in others if name not in measures],
        "Rows with no group": table["participant"][table["group"].isna()].unique().tolist(),
        "Rows with a reason in the column exclude": [
            f"{row.participant} ({row.reason})"
            for row in excluded.drop_duplicates(["participant", "reason"]).itertuples()
        ],
    }
    notes = tuple(f"{kind} are left out: {', '.join(names)}." for kind, names in left_out.items() if names)
    return Measurements(table.dropna(subset="group"), measures, notes, any_generated(cells), excluded)


def _describes_people(column: pd.Series, participants: pd.Series) -> bool:
    return bool(column.nunique() > 1 and column.groupby(participants).nunique().max() == 1)


def _refuse_unlike_repeats(keys: pd.DataFrame, texts: pd.DataFrame, path: Path) -> None:
    repeated = keys.duplicated(keep=False)
    for name, column in texts[repeated].items():
        if len(column) and (column != "").all() and not keys[repeated].assign(text=column).duplicated().any():
            raise InputError(
                f"{path.name}: people have several rows, which the column {name!r} tells apart, and pooling them could "
                "mislead. If they are left and right, call that column side. Otherwise keep one kind of row."
            )


def _one_value_a_person(table: pd.DataFrame, column: str, path: Path) -> pd.Series:
    """People often fill in only a person's first row."""
    of_person = table.groupby("participant")[column].transform("first")
    if (differs := table[column].notna() & (table[column] != of_person)).any():
        row = differs.idxmax()
        raise InputError(
            f"{path.name}, row {row}: {table['participant'][row]!r} has {column} {table[column][row]} here and "
            f"{of_person[row]} above. Give each person one {column}, and different people different names."
        )
    return of_person
