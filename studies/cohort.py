"""Who is in a study, and where their files are."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

import pandas as pd

from anatomy.model import SIDES
from studies.inference.settings import StatisticsSettings
from studies.people import ANSWERS, any_generated, describe_people, set_aside_excluded
from tmjlab.errors import InputError, listing
from tmjlab.tables import MISSING_NUMBERS, Table, read_table

MAX_PARTICIPANTS = 100_000
SCAN_SUFFIX = re.compile(r"\.(stl|obj|ply|vtk|vtp|(seg\.)?nrrd|nhdr|nii(\.gz)?|mha|mhd)$", re.IGNORECASE)
TABLE_SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".xlsx", ".xlsm", ".xls", ".ods")
SURFACES: Mapping[str, Literal["bone", "articular"]] = {"bone": "bone", "articular": "articular"}
FILE_COLUMNS = (
    *("mandible", "landmarks", "attachments"),
    *("emg", "mvc", "bite_force", "motion"),
    *("disc_left", "disc_right", "fossa_left", "fossa_right"),
    *("mri", "mri_transform", "mri_model"),
)


@dataclass(frozen=True)
class Participant:
    name: str
    files: Mapping[str, Path] = field(hash=False)  # under the names of FILE_COLUMNS; only `mandible` is always there
    label: str | None = None  # the mandible's name or number in a label map that holds several
    surfaces: Literal["bone", "articular"] = "bone"
    skipped_stages: Mapping[str, str] = field(default_factory=dict, hash=False)  # each with its reason
    mol: bool | None = None  # whether mouth opening is limited, which helps to segment an MRI


@dataclass(frozen=True, eq=False)
class Cohort:
    participants: Sequence[Participant]
    people: pd.DataFrame  # `participant`, and the columns that are carried into every table
    excluded: pd.DataFrame = field(default_factory=pd.DataFrame)  # `participant` and `reason`; they are in neither
    table: Path | None = None  # that it was read from

    @property
    def generated(self) -> bool:
        return any_generated(self.people)

    def skipping(self, stages: Sequence[str], reason: str, *, after: int = 0) -> "Cohort":
        """Skip these stages for everybody `after` the first so many."""
        skipped = dict.fromkeys(stages, reason)
        rest = [replace(each, skipped_stages={**each.skipped_stages, **skipped}) for each in self.participants[after:]]
        return replace(self, participants=[*self.participants[:after], *rest])

    def with_defaults(self, label: str | None, files: Mapping[str, Path | None]) -> "Cohort":
        """Give a label and files, under the names of FILE_COLUMNS, to everybody who has none of their own."""
        given = {column: path.absolute() for column, path in files.items() if path}
        for column, path in given.items():
            if not path.exists():
                raise InputError(f"{path}: no such file. Check the path of the {column}.")
            if column in ("landmarks", "attachments") and len(self.participants) > 1:
                raise InputError(f"{path.name}: {column} belong to one jaw. For several, add the column to a table.")
        people = [replace(each, files={**given, **each.files}, label=each.label or label) for each in self.participants]
        if "landmarks" in given:  # named outright, so it outranks a file that merely lies beside the mandible
            people = [replace(people[0], files={**people[0].files, "landmarks": given["landmarks"]})]
        return replace(self, participants=people)


def read_cohort(
    source: Path | str | Sequence[Path], settings: StatisticsSettings | None = None, *, grouped: bool = True
) -> Cohort:
    """A table, or mandibles and folders of them. A missing mandible fails its participant later, and nobody else."""
    paths = [Path(source)] if isinstance(source, Path | str) else list(source)
    settings = settings or StatisticsSettings()
    if len(paths) == 1 and not paths[0].exists():
        raise InputError(f"{paths[0]}: no such file or folder. Give mandibles, their folder, or a CSV or Excel table.")
    if len(paths) == 1 and paths[0].suffix.casefold() in TABLE_SUFFIXES:
        table = read_table(paths[0], ["participant", "mandible"])
        if not grouped:  # carried along, and not compared
            table = replace(table, cells=table.cells.rename(columns={"group": "group_cohort"}))
        return _cohort_from_table(table, settings)
    if settings.covariates:
        raise InputError(f"{paths[0]}: covariates need a cohort table that holds them. Give the table instead.")
    return _cohort_from_files(paths)


def _cohort_from_files(paths: Sequence[Path]) -> Cohort:
    """Each file's stem is its participant. `NAME.mrk.json` beside a mandible holds its corrected landmarks."""
    scans = [scan for path in paths for scan in (_scans_in(path) if path.is_dir() else [path])]
    participants = []
    for scan in scans:
        name = SCAN_SUFFIX.sub("", scan.name)
        files = {"mandible": scan.absolute()}
        if (landmarks := scan.with_name(f"{name}.mrk.json")).is_file():
            files["landmarks"] = landmarks.absolute()
        participants.append(Participant(name, files))
    if problems := _repeats([each.name for each in participants], list(map(str, scans)), "Rename or move one file."):
        raise InputError(listing(problems))
    return Cohort(participants, pd.DataFrame({"participant": [each.name for each in participants]}))


def _scans_in(folder: Path) -> list[Path]:
    scans = sorted(path for path in folder.iterdir() if SCAN_SUFFIX.search(path.name) and path.name[0] != ".")
    if not scans:
        raise InputError(
            f"{folder}: holds no mandibles (STL, OBJ, PLY, VTK, VTP, NRRD, NIfTI or MHA). Subfolders are not searched: "
            "give the folder that holds the files, or a table with the columns participant and mandible."
        )
    return scans


def _cohort_from_table(whole: Table, settings: StatisticsSettings) -> Cohort:
    file = whole.path.name
    places = [f"{file}, row {row}" for row in whole.cells.index]
    problems = _repeats(whole.cells["participant"].tolist(), places, "Keep one row a person.")
    table, excluded = set_aside_excluded(whole)
    people, cells = describe_people(table, settings, problems), table.cells
    participants = []
    for number, row in zip(cells.index, cells.to_dict("records"), strict=True):
        surfaces, mol = row.get("surfaces", "").casefold() or "bone", row.get("mol", "").casefold()
        if surfaces not in SURFACES:
            problems.append(f"{file}, row {number}: surfaces is {row['surfaces']!r}. Write bone or articular.")
        if row.get("mri") and mol not in {*ANSWERS, *MISSING_NUMBERS}:
            problems.append(f"{file}, row {number}: mol is {row['mol']!r}. Write yes or no, or leave it empty.")
        files = {
            column: table.path.absolute().parent / row[column].replace("\\", "/")
            for column in FILE_COLUMNS
            if row.get(column)
        }
        label, kind = row.get("label") or None, SURFACES.get(surfaces, "bone")
        participants.append(Participant(row["participant"], files, label, kind, mol=ANSWERS.get(mol)))
    if problems:
        raise InputError(listing(problems + missing_inputs(participants)))
    carried = [name for name in cells if name not in (*FILE_COLUMNS, "label", "surfaces", *people)]
    return Cohort(participants, people.join(cells[carried]).reset_index(drop=True), excluded, table.path.absolute())


def missing_inputs(people: Sequence[Participant]) -> list[str]:
    """What will fail a stage for one person, and need not stop the others."""
    problems = []
    for person in people:
        files = person.files
        lacking = [f"the {column} file {path} is missing" for column, path in files.items() if not path.exists()]
        if "mandible" not in files:
            lacking.append("no mandible is given")
        for side in SIDES:
            if f"fossa_{side}" in files and not files.keys() & {f"disc_{side}", "mri"}:
                lacking.append(f"fossa_{side} needs disc_{side}")
        problems += [f"{person.name}: {each}." for each in lacking]
    return problems


def _repeats(names: Sequence[str], places: Sequence[str], remedy: str) -> list[str]:
    """Names that differ only in case, or in how an accent is encoded, would share a folder on some systems."""
    if len(names) > MAX_PARTICIPANTS:
        raise InputError(f"{len(names)} participants are more than the limit of {MAX_PARTICIPANTS}. Split the cohort.")
    seen: dict[str, str] = {}
    problems = []
    for name, place in zip(names, places, strict=True):
        if name and (key := unicodedata.normalize("NFC", name).casefold()) in seen:
            problems.append(f"The participant {name!r} appears twice: {seen[key]} and {place}. {remedy}")
        elif name:
            seen[key] = place
    return problems
