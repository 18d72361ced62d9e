"""The content of a person's input files, by which their results are kept."""

import re
from pathlib import Path

from studies.packing import fingerprint
from tmjlab.files import sha256

FOLDER_COLUMNS = ("mri", "mri_model")
HEADER_BYTES = 2**16
DATA_FILE = re.compile(rb"^(?:ElementDataFile *=|data ?file *:) *(.+?)\s*$", re.IGNORECASE | re.MULTILINE)


def input_digest(column: str, path: Path) -> str:
    """A file's SHA-256, or one over all the files that its reader opens. Empty if it cannot be read."""
    try:
        if column in FOLDER_COLUMNS and path.is_dir():
            others = [each for each in path.rglob("[!.]*") if each.is_file()]
            return fingerprint([(each.relative_to(path).as_posix(), sha256(each)) for each in sorted(others)])
        if not path.is_file():
            return ""
        others = [each for each in _companions(column, path) if each.is_file()]
        return fingerprint([sha256(each) for each in [path, *sorted(others)]]) if others else sha256(path)
    except OSError:
        return ""


def _companions(column: str, path: Path) -> list[Path]:
    suffix = path.suffix.casefold()
    if suffix in (".mhd", ".mha", ".nhdr", ".nrrd"):
        with path.open("rb") as file:
            named = DATA_FILE.search(file.read(HEADER_BYTES))
        if not named or named[1].upper() == b"LOCAL":
            return []
        voxels = path.parent / named[1].decode(errors="surrogateescape")
        return [voxels] if voxels.is_file() else list(path.parent.iterdir())  # a list or a pattern of slices
    if column == "motion" and suffix == ".txt":  # ArtiSynth keeps position and turn in two files
        from musculoskeletal.motion import sister_probes

        return sister_probes(path)
    return []
