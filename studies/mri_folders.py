"""Where the MRI commands may write. Models take hours, and masks get corrected by hand, so neither is replaced."""

from pathlib import Path

from tmjlab.errors import InputError

CHECKPOINTS = "tmjlab-checkpoints"


def require_empty(out: Path) -> None:
    if out.exists() and (not out.is_dir() or any(not path.name.startswith(".") for path in out.iterdir())):
        raise InputError(f"{out}: holds files already, and none is replaced. Choose a new or empty folder.")


def require_empty_or_unfinished(out: Path) -> None:
    if not any((out / CHECKPOINTS).glob("*.safetensors")):
        require_empty(out)
