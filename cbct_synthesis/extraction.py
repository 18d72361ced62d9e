"""Scans to a folder of slices under study IDs, with the key beside it. Also writes generated scans to try it on."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from anatomy.grid import Volume
from anatomy.mandible import load_mandible
from anatomy.model import Mandible
from anatomy.settings import AnatomySettings
from anatomy.surfaces import write_surface
from anatomy.volumes import read_volume, write_volume
from cbct_synthesis import folders
from cbct_synthesis.folders import About
from cbct_synthesis.phantom import VOXEL_MM, generate_scan
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.slicing import (
    CHECK_THE_PLACE,
    JointSite,
    JointSlices,
    cut_joint,
    site_at,
    site_in_range,
    sites_of_mandible,
)
from cbct_synthesis.sources import Source, dicom_patient
from tmjlab.errors import AnatomyError, InputError, TmjlabError
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

NOTICE = "Slices of scans, under study IDs. They are pseudonymous, not anonymous: share them only as you would scans."
JOINTS_ON_SHEET = 24


@dataclass(frozen=True)
class Extraction:
    patients: int
    test_patients: int
    joints: int
    slices: int
    key: Path
    failures: tuple[str, ...]  # these name files, and so are not stored


@dataclass(frozen=True, eq=False)
class _Cut:
    source: Source
    joints: dict[str, JointSlices]  # under the digest of their pixels
    aliases: list[tuple[str, str]]  # its voxels, then its person: cuts that share one are of the same patient


def write_generated_scans(people: int, folder: Path, seed: int = 0) -> Path:
    """Volumes, mandibles and the table that lists them, which is returned. Every third person has degeneration."""
    folders.require_unused(folder)
    rows = []
    with progress_bar("Generating", people) as advance:
        for number in range(1, people + 1):
            scan = generate_scan(np.random.default_rng([seed, number]), degenerate := number % 3 == 0)
            volume, mandible = f"generated{number:03}.nii", f"generated{number:03}_mandible.ply"
            write_volume(Volume(scan.values.T, scan.origin_mm, VOXEL_MM * np.eye(3)[::-1]), folder / volume)
            write_surface(scan.mandible, folder / mandible)
            rows.append({"volume": volume, "mandible": mandible, "degeneration": "present" if degenerate else "absent"})
            advance()
    About(kind="scans", notice=folders.GENERATED, generated=True).write(folder)
    write_table(pd.DataFrame(rows), folder / "scans.csv")
    return folder / "scans.csv"


def extract_slices(
    sources: Sequence[Source],
    folder: Path,
    settings: SynthesisSettings,
    anatomy: AnatomySettings | None = None,
    key: Path | None = None,
) -> Extraction:
    """IDs and the split follow from the scans' voxels alone: not from names or dates, nor from how slices are cut."""
    folders.require_unused(folder)
    key = folders.key_path(folder, key)
    # A table may give each joint of a scan a row.
    read, load = lru_cache(1)(read_volume), lru_cache(1)(partial(load_mandible, settings=anatomy or AnatomySettings()))
    cuts, failures = [], []
    with progress_bar("Cutting slices", len(sources)) as advance:
        for source in sorted(sources, key=lambda each: each.volume):
            cut, messages = _cut(source, read, load, settings)
            cuts += [cut] if cut.joints else []
            failures += messages
            advance()
    if not cuts:
        raise InputError(failures[0] + (f" ({len(failures) - 1} more failed.)" if failures[1:] else ""))

    patients = _by_patient(cuts)
    joints = {patient: _distinct_joints(own) for patient, own in patients.items()}
    held_out = min(round(settings.test_share * len(patients)), len(patients) - 1)
    tested = set(np.random.default_rng(settings.seed).permutation(list(patients))[:held_out])
    listed = [
        {"patient": name, "volume": str(cut.source.volume.resolve())} for name in patients for cut in patients[name]
    ]
    folders.write_key(pd.DataFrame(listed).drop_duplicates(), key)

    folder.mkdir(parents=True, exist_ok=True)
    tables, sheet = [], []
    for patient, own in joints.items():
        for number, (joint, classes) in enumerate(own, 1):
            name = f"{patient}_{number}_{joint.side}"
            files = [f"{name}_{view}_{index:03}.png" for index, view in enumerate(joint.views)]
            for file, image in zip(files, joint.pixels, strict=True):
                (folder / file).write_bytes(folders.png(image))
            columns = {"file": files, "patient": patient, "split": "test" if patient in tested else "train"}
            planes = {"side": joint.side, "view": joint.views, "offset_mm": joint.offsets_mm.round(2)}
            tables.append(pd.DataFrame({**columns, **planes, **classes}))
            sheet.append((name, joint.pixels[:: -(-len(files) // folders.SHEET_COLUMNS)]))

    table = pd.concat(tables)
    write_table(table, folder / folders.SLICES_TABLE)
    folders.write_sheet(folder / folders.SHEET, sheet[:JOINTS_ON_SHEET], NOTICE)
    generated = any(_is_generated(cut.source.volume) for cut in cuts)
    About(kind="slices", notice=NOTICE, generated=generated, details={"field_mm": settings.field_mm}).write(folder)
    return Extraction(len(patients), len(tested), len(tables), len(table), key, tuple(failures))


def _cut(
    source: Source, read: Callable[[Path], Volume], load: Callable[..., Mandible], settings: SynthesisSettings
) -> tuple[_Cut, list[str]]:
    """The joints that could be cut, and why any could not."""
    try:
        if not (source.points_mm or source.ranges or source.mandible):
            raise InputError(
                "Nothing says where the condyles are. Give --at X,Y,Z for each, --range or --mandible, "
                "or put NAME_mandible.stl beside the scan. In a table, fill in x_mm, y_mm and z_mm, range or mandible."
            )
        volume = read(source.volume)
        sites = _sites(source, volume, load)
    except (TmjlabError, OSError) as error:
        return _Cut(source, {}, []), [_naming(source, error)]
    joints, failures = {}, []
    for site in sites:
        try:
            joint = cut_joint(volume, site, settings)
            joints[hashlib.sha256(joint.pixels.tobytes()).hexdigest()] = joint
        except TmjlabError as error:
            failures.append(_naming(source, error))
    person = ("table", source.patient) if source.patient else ("header", dicom_patient(source.volume))
    content = ("voxels", hashlib.sha256(volume.voxels[::2, ::2, ::2].tobytes()).hexdigest())
    return _Cut(source, joints, [content, person] if person[1] else [content]), failures


def _naming(source: Source, error: Exception) -> str:
    return f"{source.volume}: {str(error).removeprefix(f'{source.volume.name}: ').removeprefix(f'{source.volume}: ')}"


def _sites(source: Source, volume: Volume, load: Callable[..., Mandible]) -> list[JointSite]:
    sites = [site_at(volume, point) for point in source.points_mm]
    sites += [site_in_range(volume, each) for each in source.ranges]
    if not sites:
        both = sites_of_mandible(load(source.mandible, label=source.label))
        return [site for site in both if source.side in ("", site.side)]
    for site in sites:
        if source.side and site.side not in (source.side, "unknown"):
            raise AnatomyError(f"The {source.side} condyle is placed on the patient's {site.side}. {CHECK_THE_PLACE}")
    return [replace(site, side=source.side or site.side) for site in sites]


def _by_patient(cuts: Sequence[_Cut]) -> dict[str, list[_Cut]]:
    aliases = DisjointSet(alias for cut in cuts for alias in cut.aliases)
    for cut in cuts:
        aliases.merge(cut.aliases[0], cut.aliases[-1])
    groups: dict[object, list[_Cut]] = {}
    for cut in sorted(cuts, key=lambda each: each.aliases[0]):
        groups.setdefault(aliases[cut.aliases[0]], []).append(cut)
    return {f"P{number:04}": own for number, own in enumerate(groups.values(), 1)}


def _distinct_joints(cuts: Sequence[_Cut]) -> list[tuple[JointSlices, Mapping[str, str]]]:
    """One patient's joints and their classes, in an order that does not follow the input's."""
    joints: dict[str, tuple[JointSlices, Mapping[str, str]]] = {}
    for cut in cuts:
        for digest, joint in cut.joints.items():
            if joints.setdefault(digest, (joint, cut.source.classes))[1] != cut.source.classes:
                raise InputError(
                    f"{cut.source.volume}: two rows give one joint different classes. Say which joint each row means, "
                    "in a column named side, or keep one row."
                )
    return [joints[digest] for digest in sorted(joints, key=lambda digest: (joints[digest][0].side, digest))]


def _is_generated(volume: Path) -> bool:
    with suppress(InputError):  # somebody else's about.json
        about = folders.read_about(volume.parent)
        return bool(about and about.generated)
    return False
