"""The output folder. A run writes beside the earlier results, and replaces them only once it is complete."""

import hashlib
import re
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import filelock
from pydantic import BaseModel, ValidationError

from tmjlab import __version__
from tmjlab.errors import InputError
from tmjlab.files import write_text

RECORD = "study.json"
LANDMARKS = "landmarks.mrk.json"
PLAIN_NAME = re.compile(r"\w([\w .-]{0,60}\w)?")


class StudyRecord(BaseModel):
    """The contents of study.json."""

    format: Literal["tmjlab study"] = "tmjlab study"
    format_version: Literal[1] = 1
    tmjlab_version: str = __version__
    stages: list[str] = []
    settings: dict[str, object] = {}
    files: dict[str, str] = {}  # the SHA-256 of each file as it was written, which shows what the user has edited


def participant_folder(name: str) -> Path:
    """Relative to the study. A name that is not safe as a folder is simplified, and told apart by its hash."""
    if not PLAIN_NAME.fullmatch(name):
        name = re.sub(r"\W+", "_", name)[:40] + "~" + hashlib.sha256(name.encode()).hexdigest()[:8]
    return Path("participants", name)


@dataclass(frozen=True)
class StudyFolder:
    root: Path
    stages: Sequence[str]
    earlier: StudyRecord

    @property
    def draft(self) -> Path:
        """Where this run writes."""
        return self.root / ".draft"

    @property
    def checkpoints(self) -> Path:
        """What an interrupted run leaves for the next one."""
        return self.root / ".checkpoints"

    def edited(self, name: Path) -> bool:
        """Whether the file is there, and is not as tmjlab wrote it."""
        path = self.root / name
        return path.is_file() and _sha256(path) != self.earlier.files.get(name.as_posix())

    def publish(self, record: StudyRecord, inputs: Collection[Path] = ()) -> Path | None:
        """Put the draft in place. If that would lose a result or an edit, move the earlier study, and say where."""
        new = {path.relative_to(self.draft) for path in self.draft.rglob("*") if path.is_file()}
        in_use = {path.resolve() for path in inputs}
        old = {
            name
            for name in new | set(map(Path, self.earlier.files))
            if (path := (self.root / name).resolve()).is_file() and path.is_relative_to(self.root)
        }
        edited = set(filter(self.edited, old))
        # A correction stays where it is while this run reads it, or while its person is out of the cohort.
        staying = {
            name for name in edited if self.root / name in in_use or (name.name == LANDMARKS and name not in new)
        }
        archive = None
        if (edited | (old - new)) - staying:
            archive = next(path for number in count(1) if not (path := self.root / f"earlier-{number}").exists())
            for name in (old - staying) | {Path(RECORD)}:
                _move(self.root / name, archive / name)
        files = {name.as_posix(): _sha256(self.draft / name) for name in sorted(new - staying)}
        for name in new - staying:
            _move(self.draft / name, self.root / name)
        for folder in sorted(self.root.glob("participants/**/"), reverse=True):
            if not any(folder.iterdir()):
                folder.rmdir()
        write_text(self.root / RECORD, record.model_copy(update={"files": files}).model_dump_json(indent=1))
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return archive


@contextmanager
def open_study_folder(root: Path, stages: Sequence[str]) -> Iterator[StudyFolder]:
    """Claim a new or empty folder, or reopen one whose results these stages will all replace."""
    root = root.resolve()
    try:
        root.mkdir(parents=True, exist_ok=True)
        if not (root / RECORD).exists():
            if any(not path.name.startswith(".") for path in root.iterdir()):
                raise InputError(f"{root}: holds files that tmjlab did not write. Choose a new or empty folder.")
            write_text(root / RECORD, StudyRecord().model_dump_json(indent=1))
        earlier = StudyRecord.model_validate_json((root / RECORD).read_bytes())
        if "format" not in earlier.model_fields_set:
            raise InputError(f"{root}: its {RECORD} is another program's. Choose a new or empty folder.")
        lock = filelock.FileLock(root / ".lock", blocking=False).acquire()
    except filelock.Timeout as error:
        raise InputError(f"{root}: another tmjlab is writing here. Wait for it, or choose another folder.") from error
    except OSError as error:
        raise InputError(f"{root}: cannot write here ({error.strerror}). Choose another folder.") from error
    except ValidationError as error:
        raise InputError(f"{root}: its {RECORD} is damaged or from a newer tmjlab. Choose another folder.") from error
    with lock:
        if lost := [stage for stage in earlier.stages if stage not in stages]:
            raise InputError(
                f"{root}: holds results of {', '.join(lost)}, which this run would not renew. Choose another folder."
            )
        folder = StudyFolder(root, stages, earlier)
        shutil.rmtree(folder.draft, ignore_errors=True)
        folder.draft.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder.draft, ignore_errors=True)


def _sha256(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
