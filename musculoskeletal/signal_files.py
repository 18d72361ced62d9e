"""Recordings as laboratories save them: tables with a time column, .sto, Vicon's CSV, C3D, TRC and ArtiSynth probes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from anatomy.model import Floats
from musculoskeletal.c3d import read_c3d
from tmjlab.errors import InputError
from tmjlab.tables import HEADER_SEARCH_ROWS, SEPARATORS, Table, read_table
from tmjlab.text import MAX_TABLE_BYTES, column_key, read_text

type Content = Literal["analog", "motion"]

SECONDS_PER_UNIT = {
    **dict.fromkeys(("time_s", "time_sec", "time_seconds", "t_s"), 1),
    **dict.fromkeys(("time_ms", "time_msec", "time_milliseconds", "t_ms"), 1e-3),
    "time": 1,  # in ms, a recording would be too slow or too long, and be refused
    "seconds": 1,
}
VOLTS_PER_UNIT = {"v": 1.0, "volts": 1.0, "mv": 1e-3, "uv": 1e-6, "μv": 1e-6}
NEWTONS_PER_UNIT = {"n": 1.0, "newtons": 1.0, "dan": 10.0, "kn": 1e3}
NEWTONS_PER_UNIT |= dict.fromkeys(("kg", "kgf"), 9.80665) | dict.fromkeys(("lb", "lbs", "lbf"), 4.448222)
MM_PER_UNIT = {"mm": 1.0, "cm": 10.0, "m": 1000.0}
DEGREES_PER_UNIT = {"deg": 1.0, "degrees": 1.0, "rad": 180 / np.pi}
UNITS = {*VOLTS_PER_UNIT, *NEWTONS_PER_UNIT, *MM_PER_UNIT, *DEGREES_PER_UNIT}
# How the header of a .sto or .mot file gives the unit of its angles.
STORAGE_ANGLES = {
    **dict.fromkeys(("indegrees_yes", "indegrees_y", "angles_are_in_degrees"), "deg"),
    **dict.fromkeys(("indegrees_no", "indegrees_n", "angles_are_in_radians"), "rad"),
}
MAX_VALUE = 1e100  # whose square is still a number
VICON_SECTIONS = {"analog": "devices", "motion": "trajectories"}
PROBE_HEADER = re.compile(r"\s*\S+\s+\S+\s+\S+\s*\n\s*(?:linear|cubic|step)\w*\s+\d+\s+(\S+)\s*\n", re.IGNORECASE)


@dataclass(frozen=True, eq=False)
class Signals:
    """Channels under the file's own names, NaN where a sample is missing. A marker is three, such as `chin_x`."""

    path: Path
    time_s: Floats
    channels: Mapping[str, Floats]
    units: Mapping[str, str]  # lower case; empty where the file does not say

    def __post_init__(self) -> None:
        for name, values in self.channels.items():
            if (np.abs(values) > MAX_VALUE).any():
                raise InputError(f"{self.path.name}: {name!r} holds a number that no sensor gives. Export it again.")

    def bare_name(self, channel: str) -> str:
        """'Subject:Chin X (mm)' is `chin_x`."""
        return column_key(channel.rpartition(":")[2]).removesuffix(f"_{self.units[channel]}")

    def find(self, name: str) -> str | None:
        """The channel that a setting names, with or without its unit."""
        found = [each for each in self.channels if column_key(name) in (column_key(each), self.bare_name(each))]
        if len(found) > 1:
            raise InputError(f"{self.path.name}: {name!r} could be {found[0]!r} or {found[1]!r}. Rename one.")
        return found[0] if found else None

    def listing(self) -> str:
        names = list(self.channels)
        return ", ".join(names[:12]) + (f" and {len(names) - 12} more" if len(names) > 12 else "") or "none"


def read_signals(path: Path, content: Content = "analog") -> Signals:
    """`content` chooses between the analog channels and the markers of a file that holds both."""
    suffix = path.suffix.casefold()
    if suffix == ".c3d":
        return _read_c3d(path, content)
    if suffix in (".xlsx", ".xlsm"):
        return _read_timed_table(path, list(SECONDS_PER_UNIT))
    lines = read_text(path).splitlines()
    if suffix == ".trc":
        return _read_trc(path, lines)
    titles = {number: column_key(line) for number, line in enumerate(lines) if line.lstrip('"')[:1].isalpha()}
    if set(titles.values()) & set(VICON_SECTIONS.values()):
        return _read_vicon(path, lines, titles, VICON_SECTIONS[content])
    # The time of day may stand above the header, so the most exact name that is there marks it.
    head = {column_key(cell) for line in lines[:HEADER_SEARCH_ROWS] for cell in re.split(f"[{SEPARATORS}]", line)}
    if clock := next((key for key in SECONDS_PER_UNIT if key in head), None):
        return _read_timed_table(path, [clock])
    raise InputError(f"{path.name}: found no column of times. Add one named time_s, with a column for each channel.")


def _read_timed_table(path: Path, clocks: Sequence[str]) -> Signals:
    table = read_table(path, [], one_of=clocks)
    clock = next(key for key in clocks if key in table.cells)
    seconds, stated = SECONDS_PER_UNIT[clock], {}
    if len(table.cells) and (with_unit := f"time_{column_key(table.cells[clock].iloc[0])}") in SECONDS_PER_UNIT:
        # A row of units lies under the header.
        seconds, stated = SECONDS_PER_UNIT[with_unit], table.cells.iloc[0].map(column_key).to_dict()
        table = replace(table, cells=table.cells.iloc[1:])
    keys = [key for key in table.cells if key not in SECONDS_PER_UNIT and table.holds_numbers(key)]
    units = {key: unit if (unit := key.rpartition("_")[2]) in UNITS and unit != key else "" for key in keys}
    units |= {key: unit for key, unit in stated.items() if unit}
    if "endheader" in (header := [column_key(cell) for row in table.preamble for cell in row]):
        units = {key: unit or _storage_unit(key, header) for key, unit in units.items()}
    return Signals(
        path,
        table.numbers(clock) * seconds,
        {table.headings[key]: table.numbers(key) for key in keys},
        {table.headings[key]: units[key] for key in keys},
    )


def _storage_unit(key: str, header: Sequence[str]) -> str:
    """OpenSim's files are in SI units but for their angles, which have none here unless the header gives it."""
    if key in ("yaw", "roll", "opening"):
        return next((STORAGE_ANGLES[line] for line in header if line in STORAGE_ANGLES), "")
    return "m" if key in ("forward", "left", "up") else "n" if "force" in key or "bite" in key else ""


def _numbers(path: Path, rows: list[list[str]], first_row: int, names: Sequence[str]) -> list[Floats]:
    """Rows that lie under a header of several lines, as columns of numbers."""
    cells = pd.DataFrame(rows, index=range(first_row, first_row + len(rows)), dtype=str)
    cells = cells.reindex(columns=range(len(names))).fillna("").astype(str).apply(lambda column: column.str.strip())
    keys = [str(number) for number in range(len(names))]
    cells = cells[(cells != "").any(axis=1)].set_axis(keys, axis=1)
    table = Table(path, cells, dict(zip(keys, names, strict=True)), [], None)
    return [table.numbers(key) for key in keys]


def _signals(path: Path, time_s: Floats, names: Sequence[str], columns: Sequence[Floats], units: list[str]) -> Signals:
    """A repeated name is kept apart as 'name #2', so that no channel silently replaces another."""
    repeats = pd.Series(names).groupby(np.array(names)).cumcount()
    names = [f"{name} #{count + 1}" if count else name for name, count in zip(names, repeats, strict=True)]
    stated = [column_key(unit) for unit in units] + [""] * len(names)
    return Signals(path, time_s, dict(zip(names, columns, strict=True)), dict(zip(names, stated, strict=False)))


def _read_vicon(path: Path, lines: list[str], titles: dict[int, str], section: str) -> Signals:
    """A section is its title, its rate, then rows of devices, names and units, and then the samples."""
    start = next((number for number, title in titles.items() if title == section), len(lines))
    end = next((number for number in titles if number > start + 4), len(lines))
    if end < start + 6:
        raise InputError(f"{path.name}: this Vicon export has no {section.title()} section. Export it with one.")
    separator = max(SEPARATORS, key=lines[start + 3].count)
    rows = [line.replace('"', "").split(separator) for line in lines[start:end]]
    rate_hz = _numbers(path, [rows[1][:1]], start + 2, ["rate"])[0]
    if not (len(rate_hz) and rate_hz[0] > 0):
        raise InputError(f"{path.name}, row {start + 2}: expected the sampling rate. Export the trial again.")

    headings = [heading.strip() for heading in rows[3]]
    if [column_key(heading) for heading in headings[:2]] != ["frame", "sub_frame"]:
        raise InputError(f"{path.name}, row {start + 4}: expected Frame, Sub Frame and the names. Export it again.")
    while not headings[-1]:
        headings.pop()
    devices = pd.Series(rows[2], dtype=str).reindex(range(len(headings))).replace("", np.nan).ffill().fillna("")
    names = [
        f"{device} {heading}" if section == "trajectories" or headings.count(heading) > 1 else heading
        for device, heading in zip(devices, headings, strict=True)
    ]
    frame, sub_frame, *columns = _numbers(path, rows[5:], start + 6, names)
    time_s = ((frame - 1) * (sub_frame.max(initial=0) + 1) + sub_frame) / rate_hz[0]
    return _signals(path, time_s, names[2:], columns, rows[4][2:])


def _read_c3d(path: Path, content: Content) -> Signals:
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise ValueError(f"larger than the limit of {MAX_TABLE_BYTES >> 20} MB")
        read = read_c3d(path, "ANALOG" if content == "analog" else "POINT")
    except (OSError, ValueError) as error:
        raise InputError(f"{path.name}: not a readable C3D file ({error}). Export the trial again.") from error
    return _signals(path, read["time_s"], read["names"].tolist(), list(read["columns"]), read["units"].tolist())


def _read_trc(path: Path, lines: list[str]) -> Signals:
    rows = [line.split("\t") for line in lines]
    if len(rows) < 6 or [column_key(cell) for cell in rows[3][:2]] != ["frame", "time"]:
        raise InputError(f"{path.name}: not a TRC file, whose fourth row starts Frame#, Time. Export it again.")
    unit = dict(zip(map(column_key, rows[1]), rows[2], strict=False)).get("units", "")
    names = [f"{marker.strip()} {axis}" for marker in rows[3][2:] if marker.strip() for axis in "xyz"]
    _, time_s, *columns = _numbers(path, rows[5:], 6, ["Frame#", "Time", *names])
    return _signals(path, time_s, names, columns, [unit] * len(names))


def read_probe(path: Path) -> Floats | None:
    """An ArtiSynth probe as rows of a time and its values, or None if the file is of another kind."""
    if path.suffix.casefold() != ".txt" or not (header := PROBE_HEADER.match(text := read_text(path))):
        return None
    try:
        if header[1].casefold() != "explicit":
            raise ValueError("its times are not explicit")
        rows = [line.split() for line in text[header.end() :].splitlines() if line.strip()]
        return np.array(rows, dtype=float).reshape(len(rows), -1)
    except ValueError as error:
        raise InputError(f"{path.name}: not a readable ArtiSynth probe ({error}). Save it again.") from error
