"""PLY, text or binary. VTK's reader trusts the file, and a damaged one crashes the process."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from anatomy.model import Surface
from anatomy.polygons import damaged, triangulated

# NumPy knows the other names as PLY means them.
TYPES = {"char": "i1", "uchar": "u1", "short": "i2", "ushort": "u2", "int": "i4", "uint": "u4", "float": "f4"}
ELEMENT = re.compile(r"^element +(\S+) +(\d+)(.*?)(?=^element|\Z)", re.MULTILINE | re.DOTALL)
PROPERTY = re.compile(
    r"^property +(?:list +(u?(?:char|short|int\d*)) +)?(u?(?:char|short|int\d*|float\d*|double)) +(\w+)", re.MULTILINE
)
LONGEST_RUN = 4096

type Rows = NDArray[np.void]
type Property = tuple[str, np.dtype[Any], np.dtype[Any] | None]  # its name and type, and the type of a list's length


def read_ply(path: Path) -> Surface:
    try:
        elements = dict(_elements(path.read_bytes()))
        points = np.concatenate([np.column_stack([run[axis] for axis in "xyz"]) for run in elements["vertex"]])
        faces = [
            run["vertex_index" if "vertex_index" in str(run.dtype.names) else "vertex_indices"]
            for run in elements.get("face", [])
        ] or [np.empty((0, 3))]
        sizes = np.repeat([run.shape[1] for run in faces], [len(run) for run in faces])
    except (ValueError, TypeError, LookupError, ArithmeticError) as error:
        raise damaged(path, "it does not hold what its header announces") from error
    return triangulated(path, points, np.concatenate(faces, axis=None), sizes)


def _elements(data: bytes) -> Iterator[tuple[str, list[Rows]]]:
    start, body = re.split(rb"end_header *\r?\n", data, maxsplit=1)
    header = start.decode("latin-1")
    [form] = re.findall(r"^format +(ascii|binary_little_endian|binary_big_endian)", header, re.MULTILINE)
    if form == "ascii":  # the same as a binary file of doubles
        body = np.fromstring(body, "<f8", sep=" ").tobytes()

    def stored(kind: str) -> np.dtype[Any]:
        named = np.dtype("f8" if form == "ascii" else TYPES.get(kind, kind))
        return named.newbyteorder(">" if "big" in form else "<")

    rest = memoryview(body)
    for element, count, lines in ELEMENT.findall(header):
        listed = PROPERTY.findall(lines)
        if len(listed) != lines.count("\nproperty"):
            raise ValueError("a property is of no known type")
        properties = [(name, stored(kind), stored(length) if length else None) for length, kind, name in listed]
        runs, left = [], int(count)
        while left:
            runs.append(run := _run(rest, properties, min(left, LONGEST_RUN)))
            rest, left = rest[run.nbytes :], left - len(run)
        yield element, runs


def _run(data: memoryview, properties: list[Property], most: int) -> Rows:
    """The first rows, for as long as their lists keep their lengths. So triangles are read many at a time."""
    fields: list[Any] = []
    for name, kind, length_type in properties:
        if length_type is None:
            fields.append((name, kind))
        else:
            [length] = np.frombuffer(data, length_type, 1, np.dtype(fields).itemsize)
            fields += [(f"{name} length", length_type), (name, kind, (int(length),))]
    row = np.dtype(fields)
    rows = np.frombuffer(data, row, max(min(most, len(data) // row.itemsize), 1))
    for lengths in (f"{name} length" for name, _, length_type in properties if length_type is not None):
        rows = rows[: (rows[lengths] != rows[lengths][0]).argmax() or len(rows)]
    return rows
