"""Users' tables in, as people really save them; tidy CSV out, with text that stays text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tmjlab.errors import InputError
from tmjlab.files import atomic_path
from tmjlab.text import MAX_TABLE_BYTES, column_key, read_text

HEADER_SEARCH_ROWS = 50
ROWS_NAMED = 20
SEPARATORS = ",;\t|"
MISSING_NUMBERS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-", "."})
MEANT_AS_NUMBER = re.compile(
    r"(?!\d\d?\.\d\d?\.\d+$)[-+−]?[\d.,'\s]*\d\.?(e[-+]?\d+)?\s*([cm]m[23²³]?|n|mpa|ml|deg|°|%|y|years)?", re.I
)
# A spreadsheet runs a cell that starts with one of these. Leading apostrophes count, so that escaping is reversible.
FORMULA = re.compile(r"^('*[=+\-@\t\r])")


@dataclass(frozen=True, eq=False)
class Table:
    """Cells as stripped text under `column_key` names, indexed by their row number in the file."""

    path: Path
    cells: pd.DataFrame
    headings: dict[str, str]  # each column as the user spelt it
    preamble: list[list[str]]  # the rows above the header
    separator: str | None  # None for a workbook

    def holds_numbers(self, column: str) -> bool:
        """Whether most of the filled cells are meant as numbers, so that a typing slip cannot turn them into text."""
        filled = self.cells[column][~self.cells[column].str.casefold().isin(MISSING_NUMBERS)]
        return bool(filled.str.fullmatch(MEANT_AS_NUMBER).mean() >= 0.5)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column with a decimal point or a decimal comma. Empty cells are NaN, and other text is an error."""
        text = self.cells[column].str.replace("−", "-")
        text = text.mask(text.str.casefold().isin(MISSING_NUMBERS))
        with_comma = text.str.contains(",", na=False)
        if with_comma.any():
            could_be_thousands = text[with_comma].str.fullmatch(r"[-+]?[1-9]\d{0,2},\d{3}").all()
            if could_be_thousands or text.str.contains(".", regex=False, na=False).any():
                raise self._bad_cell(column, with_comma, "could have a decimal comma or a thousands separator")
            text = text.str.replace(",", ".")
        values = pd.to_numeric(text, errors="coerce").astype(float)
        if (unread := text.notna() & ~np.isfinite(values)).any():
            raise self._bad_cell(column, unread, "is not a number")
        return values.to_numpy(copy=True)

    def _bad_cell(self, column: str, where: pd.Series, cause: str) -> InputError:
        row, *others = where.index[where]
        also = f", as in {rows_named(others)}" if others else ""
        return InputError(
            f"{self.path.name}, row {row}, column {self.headings[column]!r}: {self.cells[column][row]!r} {cause}"
            f"{also}. Write plain numbers such as 1234.5, and leave unknown cells empty."
        )


def rows_named(numbers: Collection[int]) -> str:
    rest = f" and {len(numbers) - ROWS_NAMED} more" if len(numbers) > ROWS_NAMED else ""
    return f"row{'s' * (len(numbers) > 1)} {', '.join(map(str, list(numbers)[:ROWS_NAMED]))}{rest}"


def read_table(path: Path, required: Collection[str]) -> Table:
    """Read CSV, TSV or Excel. The header is the first row that names every `required` column (as `column_key`s)."""
    if path.suffix.casefold() in (".xlsx", ".xlsm", ".xls", ".ods"):
        readings: list[tuple[str | None, list[list[str]]]] = [(None, rows) for rows in _sheets(path)]
    else:
        text = read_text(path)
        start = "".join(text[: 2**20].splitlines(keepends=True)[:HEADER_SEARCH_ROWS])
        separator = max(SEPARATORS, key=lambda each: _header_fit(_split(path, start, each, strict=False), required))
        readings = [(separator, _split(path, text, separator, strict=True))]

    found = [(mark, rows) for mark, rows in readings if _header_fit(rows, required)[0] == len(required) and rows]
    if len(found) > 1:
        raise InputError(f"{path.name}: {len(found)} sheets have the columns {', '.join(required)}. Keep one.")
    if not found:
        seen = max((row for _, rows in readings for row in rows[:HEADER_SEARCH_ROWS]), key=len, default=[])
        raise InputError(
            f"{path.name}: found no header row with the columns {', '.join(required)}; "
            f"its widest row starts {seen[:6]}. Add or rename the columns."
        )
    mark, rows = found[0]
    header = next(number for number, row in enumerate(rows) if set(required) <= set(map(column_key, row)))
    return _tabulate(path, rows, header, mark)


def _sheets(path: Path) -> list[list[list[str]]]:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"it is larger than the limit of {MAX_TABLE_BYTES >> 20} MB")
        sheets = pd.read_excel(path, sheet_name=None, header=None, dtype=str, keep_default_na=False)
    except Exception as error:  # a damaged workbook fails in zip, zlib, XML or openpyxl, each in its own way
        raise InputError(f"{path.name}: not a readable Excel workbook ({error}). Save it as .xlsx or CSV.") from error
    return [sheet.fillna("").to_numpy().tolist() for sheet in sheets.values()]


def _split(path: Path, text: str, separator: str, *, strict: bool) -> list[list[str]]:
    reader = csv.reader(StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    try:
        rows = list(reader)
    except csv.Error as error:
        raise InputError(f"{path.name}, row {reader.line_num}: {error}. Save the table again as CSV.") from error
    # An unclosed quote swallows the rows below it without any error.
    if strict and rows and any("\n" in cell.strip() for cell in rows[-1]) and text.count('"') % 2:
        raise InputError(f"{path.name}, row {len(rows)}: a quotation mark is never closed. Close or remove it.")
    return rows


def _header_fit(rows: Sequence[Sequence[str]], required: Collection[str]) -> tuple[int, int]:
    """How many required names the best row holds, and then how wide it is."""
    fits = ((len(set(required) & set(map(column_key, row))), len(row)) for row in rows[:HEADER_SEARCH_ROWS])
    return max(fits, default=(0, 0))


def _tabulate(path: Path, rows: list[list[str]], header: int, separator: str | None) -> Table:
    cells = pd.DataFrame(rows[header:], index=range(header + 1, len(rows) + 1), dtype=str).fillna("")
    cells = cells.apply(
        lambda column: column.str.replace("\0", "").str.strip().str.replace(r"^'('*[=+\-@])", r"\1", regex=True)
    )
    headings, cells = cells.iloc[0], cells.iloc[1:]
    keys = headings.map(column_key)
    cells = cells[(cells != "").any(axis=1) & ~(cells == headings).all(axis=1)]

    last_named = np.flatnonzero(keys != "")[-1]
    if (overflow := (cells.iloc[:, last_named + 1 :] != "").any(axis=1)).any():
        raise InputError(
            f"{path.name}, {rows_named(cells.index[overflow])}: more cells than the header has names. "
            "Name every column, and quote cells that hold the separator."
        )
    if repeated := [key for key, count in Counter(keys[keys != ""]).items() if count > 1]:
        raise InputError(f"{path.name}: the column {repeated[0]!r} appears more than once. Rename or remove one.")
    named = keys != ""
    cells = cells.loc[:, named].set_axis(keys[named].tolist(), axis=1)
    return Table(path, cells, dict(zip(keys[named], headings[named], strict=True)), rows[:header], separator)


def write_table(table: pd.DataFrame, target: Path) -> None:
    """Write CSV. Text that a spreadsheet would run gets a leading apostrophe, which `read_table` removes."""

    def inert(cell: object) -> object:
        return FORMULA.sub(r"'\1", cell) if isinstance(cell, str) else cell

    safe = table.copy()
    for name in safe.select_dtypes(exclude=["number", "bool"]):
        safe[name] = safe[name].map(inert)
    with atomic_path(target) as partial:
        safe.rename(columns=inert).to_csv(partial, index=False, float_format="%.10g", lineterminator="\n")
