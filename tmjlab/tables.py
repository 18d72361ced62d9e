"""Users' tables in, as people really save them; tidy CSV out, with text that stays text."""

import csv
import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import cached_property
from io import StringIO
from itertools import zip_longest
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tmjlab.errors import InputError
from tmjlab.files import atomic_path
from tmjlab.text import MAX_TABLE_BYTES, column_key, read_text

HEADER_SEARCH_ROWS = 50
ROWS_NAMED = 20
MAX_CELLS = 100_000_000
SEPARATORS = ",;\t|"
MISSING_NUMBERS = frozenset({"", "na", "n/a", "nan", "null", "none", "#n/a", "-", "."})
MEANT_AS_NUMBER = re.compile(
    r"(?!\d\d?\.\d\d?\.\d+$)[-+−]?[\d.,'\s]*\d\.?(e[-+]?\d+)?\s*([cm]m[23²³]?|n|mpa|ml|deg|°|%|y|years)?", re.I
)
THOUSANDS = r"[-+]?[1-9]\d{0,2}[.,]\d{3}"  # or three decimals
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
        if self._plain_numbers(column) is not None:
            return not self.cells.empty
        filled = self.cells[column][~self.cells[column].str.casefold().isin(MISSING_NUMBERS)]
        return bool(filled.str.fullmatch(MEANT_AS_NUMBER).mean() >= 0.5)

    def numbers(self, column: str) -> NDArray[np.float64]:
        """A column with a decimal point or a decimal comma. Empty cells are NaN, and other text is an error."""
        if (plain := self._plain_numbers(column)) is not None and not self._has_decimal_commas:
            return plain
        text = self.cells[column].str.replace("−", "-")
        text = text.mask(text.str.casefold().isin(MISSING_NUMBERS))
        with_comma = text.str.contains(",", na=False)
        with_point = text.str.contains(".", regex=False, na=False)
        if with_comma.any():
            if with_point.any() or text[with_comma].str.fullmatch(THOUSANDS).all():
                raise self._bad_cell(column, with_comma, "could have a decimal comma or a thousands separator")
            text = text.str.replace(",", ".")
        elif with_point.any() and text[with_point].str.fullmatch(THOUSANDS).all() and self._has_decimal_commas:
            raise self._bad_cell(column, with_point, "could have a thousands separator, as others have decimal commas")
        values = pd.to_numeric(text, errors="coerce").astype(float)
        if (unread := text.notna() & ~np.isfinite(values)).any():
            raise self._bad_cell(column, unread, "is not a number")
        return values.to_numpy(copy=True)

    def _plain_numbers(self, column: str) -> NDArray[np.float64] | None:
        """The quick way, for a long column that holds nothing but numbers with decimal points."""
        cells = self.cells[column].tolist()
        try:
            values = np.array(cells, float)
        except ValueError:
            return None
        return values if np.isfinite(values).all() and "_" not in "".join(cells) else None  # Python reads 1_2 as 12

    @cached_property
    def _has_decimal_commas(self) -> bool:
        with_commas = (cells for _, cells in self.cells.items() if "," in "".join(cells.tolist()))
        return any(cells.str.fullmatch(r"[-+−]?\d+,\d+").mean() >= 0.5 for cells in with_commas)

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


def read_table(path: Path, required: Collection[str], one_of: Collection[str] = ()) -> Table:
    """Read CSV, TSV or Excel.

    The header is the first row that names every `required` column, and any in `one_of` (all as `column_key`s).
    """
    wanted = [{name} for name in required] + ([set(one_of)] if one_of else [])
    if path.suffix.casefold() in (".xlsx", ".xlsm", ".xls", ".ods"):
        readings: list[tuple[str | None, list[list[str]]]] = [(None, rows) for rows in _sheets(path)]
    else:
        text = read_text(path)
        start = "".join(text[: 2**20].splitlines(keepends=True)[:HEADER_SEARCH_ROWS])
        separator = max(SEPARATORS, key=lambda each: _best_fit(_split(path, start, each, strict=False), wanted))
        readings = [(separator, _split(path, text, separator, strict=True))]

    names = ", ".join(" or ".join(sorted(choices)) for choices in wanted)
    found = [(mark, rows) for mark, rows in readings if _best_fit(rows, wanted)[0] == len(wanted) and rows]
    if len(found) > 1:
        raise InputError(f"{path.name}: {len(found)} sheets have the columns {names}. Keep one.")
    if not found:
        seen = max((row for _, rows in readings for row in rows[:HEADER_SEARCH_ROWS]), key=len, default=[])
        raise InputError(
            f"{path.name}: found no header row with the columns {names}; "
            f"its widest row starts {seen[:6]}. Add or rename the columns."
        )
    mark, rows = found[0]
    header = next(number for number, row in enumerate(rows) if _fit(row, wanted) == len(wanted))
    return _tabulate(path, rows, header, mark)


def _sheets(path: Path) -> list[list[list[str]]]:
    """Not through pandas, which reads #DIV/0! as an empty cell and fills out a sheet to its farthest stray cell."""
    from openpyxl import load_workbook  # slow to import

    try:
        with ZipFile(path) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_TABLE_BYTES:
                raise ValueError(f"unpacked, it is past the limit of {MAX_TABLE_BYTES >> 20} MB")
        with closing(load_workbook(path, read_only=True, data_only=True)) as book:
            return [list(_sheet_rows(sheet)) for sheet in book.worksheets]
    except Exception as error:  # a damaged workbook fails in zip, zlib, XML or openpyxl, each in its own way
        raise InputError(f"{path.name}: not a readable Excel workbook ({error}). Save it as .xlsx or CSV.") from error


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # some programs state them wrongly
    cells = 0
    for row in sheet.values:
        if (cells := cells + len(row)) > MAX_CELLS:
            raise ValueError(f"it is past the limit of {MAX_CELLS:,} cells")
        yield ["" if cell is None else str(cell) for cell in row]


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


def _fit(row: Sequence[str], wanted: Sequence[set[str]]) -> int:
    """How many of the wanted columns the row names."""
    keys = set(map(column_key, row))
    return sum(not choices.isdisjoint(keys) for choices in wanted)


def _best_fit(rows: Sequence[Sequence[str]], wanted: Sequence[set[str]]) -> tuple[int, int]:
    """The fit of the best row, and then how wide it is."""
    return max(((_fit(row, wanted), len(row)) for row in rows[:HEADER_SEARCH_ROWS]), default=(0, 0))


def _as_typed(column: Sequence[str]) -> list[str]:
    """Without padding, or the apostrophe that keeps a formula as text."""
    cells = [cell.replace("\0", "").strip() for cell in column]
    if "'" not in "".join(cells):
        return cells
    return [cell[1:] if cell.startswith("'") and FORMULA.match(cell) else cell for cell in cells]


def _tabulate(path: Path, rows: list[list[str]], header: int, separator: str | None) -> Table:
    filled = {number: row for number, row in enumerate(rows[header:], start=header + 1) if any(row)}
    if len(filled) * max(map(len, filled.values())) > MAX_CELLS:
        raise InputError(f"{path.name}: past the limit of {MAX_CELLS:,} cells. Split it, or clear any stray cells.")
    columns = map(_as_typed, zip_longest(*filled.values(), fillvalue=""))
    cells = pd.DataFrame(dict(enumerate(columns)), index=np.array(list(filled)), dtype=str)
    headings, cells = cells.iloc[0], cells.iloc[1:]
    keys = headings.map(column_key)
    values = cells.to_numpy(object)
    cells = cells[(values != "").any(axis=1) & (values != headings.to_numpy(object)).any(axis=1)]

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
