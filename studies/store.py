"""Results, each kept under a hash of all that went into it.

An entry appears whole or not at all. Its files wait in the entry until the study is published, and are then moved to
their places, so that nothing is on disk twice. An entry holds for as long as each file is unchanged in either place.
"""

import os
import re
import shutil
import time
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ValidationError
from pydantic_core import from_json, to_json

from studies.packing import fingerprint, pack, unpack
from studies.versions import code_version, require_code
from tmjlab.files import sha256

STORE = ".store"
ENTRY, RESULT, ROWS, FILES = "entry.json", "result.npz", "rows.json", "files"
OURS = re.compile(r"(partial-|fits-)?[0-9a-f]{32}")

type Rows = dict[str, list[dict[str, Any]]]  # by table


def _inside(name: str) -> str:
    if name.startswith("/") or ".." in name.split("/") or "\0" in name:
        raise ValueError("leaves its folder")
    return name


type InsideName = Annotated[str, AfterValidator(_inside)]


class Stamp(BaseModel):
    sha256: str
    size: int
    modified_ns: int

    @classmethod
    def of(cls, path: Path) -> "Stamp":
        return cls(sha256=sha256(path), size=path.stat().st_size, modified_ns=path.stat().st_mtime_ns)

    def fits(self, path: Path) -> bool:
        """Only a file that has been touched or copied is read again."""
        try:
            now = path.stat()
            return now.st_size == self.size and (now.st_mtime_ns == self.modified_ns or sha256(path) == self.sha256)
        except OSError:
            return False


class Entry(BaseModel):
    """The contents of entry.json."""

    format_version: Literal[1] = 1
    run: str  # the one that computed it
    lasting: bool  # otherwise it holds for that run alone, as after a crash
    failure: str
    seconds: float
    result: Stamp
    rows: Stamp
    files: dict[InsideName, Stamp]  # under their names in the study


@dataclass(frozen=True, slots=True)
class Output:
    """A file for the study, where it lies now."""

    location: str  # a Path takes several times the memory, and a large study has tens of thousands
    sha256: str

    @property
    def path(self) -> Path:
        return Path(self.location)


@dataclass(frozen=True, eq=False, slots=True)
class Kept:
    """An entry that holds."""

    folder: Path
    fresh: bool  # computed in this run
    failure: str
    seconds: float
    digest: str  # of the result
    files: Mapping[str, Output]

    def result(self) -> Any:
        return unpack(self.folder / RESULT)

    def rows(self) -> Rows:
        return from_json((self.folder / ROWS).read_bytes())


@dataclass
class Draft:
    """An entry in the making."""

    files: Path  # stands for the study's folder
    result: object = None
    rows: Rows = field(default_factory=dict)
    failure: str = ""
    lasting: bool = True


def key_of(*parts: object) -> str:
    return fingerprint(parts)[:32]


@dataclass(frozen=True)
class Store:
    study: Path
    run: str = field(default_factory=lambda: uuid.uuid4().hex)

    @property
    def root(self) -> Path:
        return self.study / STORE

    def find(self, key: str) -> Kept | None:
        folder = self.root / key
        try:
            os.scandir(self.root).close()  # NFS would go on denying an entry that another machine has since made
            entry = Entry.model_validate_json((folder / ENTRY).read_bytes())
        except (OSError, ValidationError):
            return None
        fresh = entry.run == self.run
        if not ((entry.lasting or fresh) and entry.result.fits(folder / RESULT) and entry.rows.fits(folder / ROWS)):
            return None
        files = {}
        for name, stamp in entry.files.items():
            if not (path := next(filter(stamp.fits, (folder / FILES / name, self.study / name)), None)):
                return None
            files[name] = Output(str(path), stamp.sha256)
        return Kept(folder, fresh, entry.failure, entry.seconds, entry.result.sha256, files)

    @contextmanager
    def adding(self, key: str) -> Iterator[Draft]:
        """Yield a draft to fill, which becomes the entry if the block succeeds."""
        partial, start = self.root / f"partial-{uuid.uuid4().hex}", time.perf_counter()
        draft = Draft(partial / FILES)
        draft.files.mkdir(parents=True)
        try:
            yield draft
            pack(draft.result, partial / RESULT)
            (partial / ROWS).write_bytes(to_json(draft.rows, fallback=lambda number: number.item()))
            files = sorted(path for path in draft.files.rglob("*") if path.is_file())
            entry = Entry(
                run=self.run,
                lasting=draft.lasting,
                failure=draft.failure,
                seconds=time.perf_counter() - start,
                result=Stamp.of(partial / RESULT),
                rows=Stamp.of(partial / ROWS),
                files={path.relative_to(draft.files).as_posix(): Stamp.of(path) for path in files},
            )
            (partial / ENTRY).write_text(entry.model_dump_json(), encoding="utf-8")
            if not self.find(key):  # a worker that was thought lost may have finished the same job
                shutil.rmtree(self.root / key, ignore_errors=True)
                partial.rename(self.root / key)
        finally:
            shutil.rmtree(partial, ignore_errors=True)

    def keep(self, modules: Collection[str], inputs: object, compute: Callable[[Path], object]) -> Kept:
        """What `compute` returns and writes. It runs only if the inputs or the modules' code have changed."""
        key = key_of(code := code_version(*modules), inputs)
        if not (kept := self.find(key)):
            with self.adding(key) as draft:
                draft.result = compute(draft.files)
                require_code(code, *modules)
            kept = self.find(key)
        assert kept
        return kept

    def retain(self, folders: Collection[Path]) -> None:
        """Once the study is published, drop what it does not use, and the folders that its files have left."""
        for folder in self.root.glob("*"):
            if folder not in folders and OURS.fullmatch(folder.name):
                shutil.rmtree(folder, ignore_errors=True)
        for folder in folders:
            remove_empty_folders(folder / FILES)


def remove_empty_folders(top: Path) -> None:
    for folder, _, files in top.walk(top_down=False):
        if not files:
            with suppress(OSError):
                folder.rmdir()
