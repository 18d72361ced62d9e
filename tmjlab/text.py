"""Users' text files, and the names that they type."""

import re
from pathlib import Path

import charset_normalizer

from tmjlab.errors import InputError

MAX_TABLE_BYTES = 500 * 2**20


def column_key(heading: str) -> str:
    """'X (mm)', 'x_mm' and ' x mm ' are one column."""
    return re.sub(r"[\W_]+", "_", heading.casefold()).strip("_")


def read_text(path: Path) -> str:
    """A user's text file, saved as UTF-8, UTF-16 or Windows Western."""
    try:
        if path.stat().st_size > MAX_TABLE_BYTES:
            raise InputError(f"{path.name}: larger than the limit of {MAX_TABLE_BYTES >> 20} MB. Split the file.")
        readings = charset_normalizer.from_path(path, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1)
    except OSError as error:
        raise InputError(f"{path}: cannot be read ({error.strerror}). Check the path.") from error
    if not readings:
        raise InputError(f"{path.name}: not a text file. Save it as UTF-8.")
    return str(max(readings, key=lambda reading: "utf_8" in reading.could_be_from_charset))
