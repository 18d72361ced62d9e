"""C3D files through ezc3d, in a process of its own: a damaged file can crash it, hang it or fill the memory."""

import io
import os
import resource
import struct
import subprocess
import sys
from pathlib import Path

import numpy as np

BLOCK = 512
PROCESSORS = {84: ("<", 15), 85: ("<", 13), 86: (">", 12)}  # Intel, DEC, MIPS: byte order, scale's sign byte
# What the reader may use, and how much more for each MB of the file. Both are several times what it needs.
CPU_S, CPU_S_PER_MB = 3, 1
MEMORY_MB, MEMORY_MB_PER_MB = 500, 60


def read_c3d(path: Path, group: str) -> dict[str, np.ndarray]:
    """`time_s`, `names`, `units` and `columns` of the group ANALOG or POINT. A ValueError says why there are none."""
    _check_length(path)
    one_thread = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS"), "1")  # each would reserve memory
    command = [sys.executable, "-P", __file__, str(path), group]
    done = subprocess.run(command, capture_output=True, env=os.environ | one_thread)
    if done.returncode:
        causes = done.stderr.decode(errors="replace").splitlines() if done.returncode == 1 else []
        raise ValueError(causes[-1] if causes else "it is damaged")
    return dict(np.load(io.BytesIO(done.stdout)))


def _check_length(path: Path) -> None:
    """ezc3d takes a file that is cut short for a shorter trial."""
    with path.open("rb") as file:
        start = file.read(256 * BLOCK)
    processor = start[(start[0] - 1) * BLOCK + 3 :] if start[1:2] == b"\x50" else b""
    if len(start) < BLOCK or not processor or processor[0] not in PROCESSORS:
        raise ValueError("it has no C3D header")
    order, sign_byte = PROCESSORS[processor[0]]
    points, analogs, first, last, data_block = struct.unpack_from(f"{order}2x4H6xH", start)
    word_bytes = 4 if start[sign_byte] & 0x80 else 2  # a negative scale marks floats
    if path.stat().st_size < (data_block - 1) * BLOCK + (last - first + 1) * (4 * points + analogs) * word_bytes:
        raise ValueError("it is cut short")


def _limit_resources(file_mb: int) -> None:
    for kind, most in (
        (resource.RLIMIT_CPU, CPU_S + CPU_S_PER_MB * file_mb),
        (resource.RLIMIT_DATA, (MEMORY_MB + MEMORY_MB_PER_MB * file_mb) << 20),
        (resource.RLIMIT_CORE, 0),
    ):
        allowed, _ = resource.getrlimit(kind)
        resource.setrlimit(kind, (most if allowed == resource.RLIM_INFINITY else min(most, allowed),) * 2)


def _print_arrays(path: str, group: str) -> None:
    import ezc3d

    _limit_resources(Path(path).stat().st_size >> 20)
    recording, part = ezc3d.c3d(path), "analogs" if group == "ANALOG" else "points"
    header, data = recording["header"][part], recording["data"][part]
    names, units = (list(recording["parameters"][group][name]["value"]) for name in ("LABELS", "UNITS"))
    if not (names and data.size and header["frame_rate"] > 0):
        raise SystemExit(f"it holds no {part}")
    if group == "POINT":
        data = data[:3].swapaxes(0, 1)
        names, units = [f"{name} {axis}" for name in names for axis in "xyz"], units[:1] * 3 * len(names)
    columns = data.reshape(-1, data.shape[-1])[: len(names)]
    time_s = (header["first_frame"] + np.arange(columns.shape[1])) / header["frame_rate"]
    np.savez(sys.stdout.buffer, time_s=time_s, names=names[: len(columns)], units=units, columns=columns)


if __name__ == "__main__":
    _print_arrays(*sys.argv[1:])
