"""Writing that leaves a whole file or none, and loses nothing of the user's."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tmjlab.errors import InputError


def require_empty(folder: Path, *, of_hidden_too: bool = False) -> None:
    """It may be missing and, by default, hold hidden files such as a file manager leaves."""
    if folder.exists() and (not folder.is_dir() or any(folder.glob("*" if of_hidden_too else "[!.]*"))):
        raise InputError(f"{folder}: holds files already, and none is replaced. Choose a new or empty folder.")


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Yield a path to write, with the target's suffix, which replaces the target only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_name(f".partial-{os.getpid()}-{target.name}")
    try:
        yield partial
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


def write_text(target: Path, text: str) -> None:
    with atomic_path(target) as partial:
        partial.write_text(text, encoding="utf-8")


def sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
