"""The output folder. A run writes beside the earlier results, and replaces them only once it is complete."""

import hashlib
import re
import shutil
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal

import filelock
from pydantic import BaseModel, ValidationError

from studies.store import InsideName, Output, remove_empty_folders
from tmjlab import __version__
from tmjlab.errors import InputError
from tmjlab.files import require_empty, sha256, write_text
from tmjlab.progress import console

RECORD = "study.json"
LANDMARKS = "landmarks.mrk.json"
MESHES = (".vtu", ".vtp", ".stl")
PLAIN_NAME = re.compile(r"\w([\w .-]{0,60}\w)?")


class InputFile(BaseModel):
    path: str
    sha256: str  # empty if it could not be read

    @classmethod
    def of(cls, path: Path) -> "InputFile":
        return cls(path=str(path.absolute()), sha256=sha256(path))


class StudyRecord(BaseModel):
    """The contents of study.json. Format 1 has only the fields down to `files`."""

    format: Literal["tmjlab study"] = "tmjlab study"
    format_version: Literal[1, 2] = 2
    tmjlab_version: str = __version__
    stages: list[str] = []
    settings: dict[str, object] = {}
    files: dict[
        InsideName, str
    ] = {}  # the SHA-256 of each file as it was written, which shows what the user has edited
    outgoing: dict[InsideName, str] = {}  # the same for the files that these replace, until all are in place
    versions: dict[str, str] = {}  # of Python and the libraries
    code: dict[str, str] = {}  # a hash of each step's source
    seeds: dict[str, int] = {}
    sources: list[InputFile] = []  # what belongs to no one person, such as the cohort's table
    inputs: dict[str, dict[str, InputFile]] = {}  # by participant and column
    results: dict[str, dict[str, InsideName]] = {}  # keys in the store, by participant and step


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
    draft: Path  # where this run writes
    checkpoints: Path  # what an interrupted run leaves for the next one

    def edited(self, name: Path | str) -> bool:
        """Whether the file is there, and is not as tmjlab wrote it."""
        path = self.root / name
        return path.is_file() and not self._wrote(Path(name).as_posix(), sha256(path))

    def _wrote(self, name: str, digest: str) -> bool:
        return digest in (self.earlier.files.get(name), self.earlier.outgoing.get(name))

    def publish(
        self, record: StudyRecord, inputs: Collection[Path] = (), kept: Mapping[str, Output] | None = None
    ) -> Path | None:
        """Put the draft and the `kept` files in place.

        If that would lose a result or an edit, first move the earlier study aside, and return where to.
        """
        drafted = (path for path in self.draft.rglob("*") if path.is_file())
        new = {path.relative_to(self.draft).as_posix(): Output(str(path), sha256(path)) for path in drafted}
        new |= kept or {}
        in_place = {name for name, output in new.items() if output.path == self.root / name}
        old = {
            name: sha256(path)
            for name in {*new, *self.earlier.files, *self.earlier.outgoing}
            if name not in in_place or name.endswith(LANDMARKS)
            if (path := (self.root / name).resolve()).is_file() and path.is_relative_to(self.root)
        }
        edited = {name for name, digest in old.items() if not self._wrote(name, digest)}
        in_use = {path.resolve() for path in inputs}
        # A correction stays where it is, unless this run read the same from a copy elsewhere.
        read = {files["landmarks"].sha256 for files in record.inputs.values() if "landmarks" in files}
        unread = {name for name in edited if name.endswith(LANDMARKS) and old[name] not in read}
        staying = unread | {name for name in edited if self.root / name in in_use}
        for name in sorted(unread & new.keys()):
            console.print(f"{name} was corrected during the run, and the results do not have it yet. Run again.")
        archive = None
        if (edited | (old.keys() - new.keys())) - staying:
            archive = self._archive(moved=old.keys() - staying - in_place, copied=in_place)
        files = {name: new[name].sha256 for name in sorted(new.keys() - staying)}
        # Whenever the run is killed, each of our files matches the record, and so is not mistaken for an edit.
        outgoing = {name: old[name] for name in old.keys() - edited}
        self._write(record.model_copy(update={"files": files, "outgoing": outgoing}))
        for name in files.keys() - in_place:
            _move(new[name].path, self.root / name)
        remove_empty_folders(self.root / "participants")
        self._write(record.model_copy(update={"files": files}))
        shutil.rmtree(self.checkpoints, ignore_errors=True)
        return archive

    def _archive(self, moved: Collection[str], copied: Collection[str]) -> Path:
        archive = next(path for number in count(1) if not (path := self.root / f"earlier-{number}").exists())
        for name in (RECORD, *copied):
            _share(self.root / name, archive / name)
        for name in moved:
            _move(self.root / name, archive / name)
        return archive

    def _write(self, record: StudyRecord) -> None:
        write_text(self.root / RECORD, record.model_dump_json(indent=1))


def read_record(root: Path | str) -> StudyRecord:
    try:
        record = StudyRecord.model_validate_json(Path(root, RECORD).read_bytes())
    except (FileNotFoundError, NotADirectoryError) as error:
        raise InputError(f"{root}: not a study, since it has no {RECORD}. Give the folder that -o named.") from error
    except ValidationError as error:
        raise InputError(f"{root}: its {RECORD} is damaged or from a newer tmjlab. Choose another folder.") from error
    if "format" not in record.model_fields_set:
        raise InputError(f"{root}: its {RECORD} is another program's. Choose another folder.")
    return record


@contextmanager
def open_study_folder(root: Path, stages: Sequence[str]) -> Iterator[StudyFolder]:
    """Claim a new or empty folder, or reopen one whose results these stages will all replace."""
    root = root.resolve()
    try:
        root.mkdir(parents=True, exist_ok=True)
        if not (root / RECORD).exists():
            require_empty(root)
            write_text(root / RECORD, StudyRecord().model_dump_json(indent=1))
        read_record(root)  # not even the lock goes into a folder that is not ours
        lock = filelock.FileLock(root / ".lock", blocking=False).acquire()
    except filelock.Timeout as error:
        raise InputError(f"{root}: another tmjlab is writing here. Wait for it, or choose another folder.") from error
    except OSError as error:
        raise InputError(f"{root}: cannot write here ({error.strerror}). Choose another folder.") from error
    with lock:
        earlier = read_record(root)
        if lost := [stage for stage in earlier.stages if stage not in stages]:
            raise InputError(
                f"{root}: holds results of {', '.join(lost)}, which this run would not renew. Choose another folder."
            )
        folder = StudyFolder(root, stages, earlier, root / ".draft", root / ".checkpoints")
        shutil.rmtree(folder.draft, ignore_errors=True)
        folder.draft.mkdir()
        try:
            yield folder
        finally:
            shutil.rmtree(folder.draft, ignore_errors=True)


def _share(source: Path, target: Path) -> None:
    """Meshes are most of a study, and nobody edits one in place. So they are linked, where the disk allows it."""
    target.parent.mkdir(parents=True, exist_ok=True)
    if source.suffix in MESHES:
        with suppress(OSError):
            target.hardlink_to(source)
            return
    shutil.copy2(source, target)


def _move(source: Path, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    source.replace(target)
