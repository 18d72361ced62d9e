"""The refusals that the mesh readers share."""

from pathlib import Path

from tmjlab.errors import InputError

MAX_TRIANGLES = 10_000_000


def damaged(path: Path, cause: str) -> InputError:
    return InputError(f"{path.name}: truncated or damaged ({cause}). Export or copy it again.")


def check_count(path: Path, triangles: int) -> None:
    if triangles > MAX_TRIANGLES:
        raise InputError(f"{path.name}: {triangles:,} triangles is past the limit of {MAX_TRIANGLES:,}. Decimate it.")
