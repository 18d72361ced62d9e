"""STL, text or binary. VTK's reader refuses indents and capitals, and numpy-stl's reads text line by line."""

import re
from pathlib import Path

import numpy as np
import stl

from anatomy.model import Floats, Surface
from anatomy.polygons import check_count, damaged, triangulated

HEADER_BYTES = 84
SPARE_TRIANGLES = 20  # some programs pad the file
BLOCK_BYTES = 2**24
VERTEX = re.compile(rb"vertex([ \t]+[-+.\dn].*)")


def read_stl(path: Path, head: bytes, tail: bytes) -> Surface:
    # Many binary files also start with "solid", but only they have zero bytes: in the count of triangles at least.
    corners = _binary_corners(path, head) if b"\0" in head else _text_corners(path, tail)
    return triangulated(path, corners, np.arange(len(corners)), np.full(len(corners) // 3, 3))


def _binary_corners(path: Path, head: bytes) -> Floats:
    count = int.from_bytes(head[HEADER_BYTES - 4 : HEADER_BYTES], "little")
    held = (path.stat().st_size - HEADER_BYTES) // stl.Mesh.dtype.itemsize
    if not 0 <= held - count < SPARE_TRIANGLES:
        raise damaged(path, f"it announces {count:,} triangles and holds {max(held, 0):,}")
    check_count(path, count)
    return np.fromfile(path, stl.Mesh.dtype, count, offset=HEADER_BYTES)["vectors"].reshape(-1, 3)


def _text_corners(path: Path, tail: bytes) -> Floats:
    if not re.search(rb"end ?solid", tail, re.IGNORECASE):
        raise damaged(path, "it does not end with endsolid")
    blocks = []
    try:
        with path.open("rb") as file:
            while text := file.read(BLOCK_BYTES) + file.readline():
                # Each point is written about six times, and parsed once.
                lines: dict[bytes, int] = {}
                which = [lines.setdefault(line, len(lines)) for line in VERTEX.findall(text.lower())]
                blocks.append(np.fromstring(b" ".join(lines), sep=" ").reshape(len(lines), 3)[which])
        corners = np.concatenate(blocks).reshape(-1, 9)
    except ValueError as error:
        raise damaged(path, "a facet lacks three corners of three numbers") from error
    return corners.reshape(-1, 3)
