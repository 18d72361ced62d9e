"""Scans to a folder of slices under study IDs, with the key beside it. Also writes generated scans to try it on."""

import hashlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import DisjointSet

from anatomy.grid import Volume
from anatomy.mandible import load_mandible
from anatomy.settings import AnatomySettings
from anatomy.surfaces import write_surface
from anatomy.volumes import read_volume, write_volume
from cbct_synthesis import folders
from cbct_synthesis.folders import About
from cbct_synthesis.phantom import VOXEL_MM, generate_scan
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.slicing import JointSite, cut_joint, site_at, site_in_range, sites_of_mandible
from cbct_synthesis.sources import Source, dicom_patient
from tmjlab.errors import InputError, TmjlabError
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
    joints: list[tuple[str, pd.DataFrame]]  # the digest under which its pixels wait, and their rows
    aliases: list[tuple[str, str]]  # cuts that share one are of the same patient


def write_generated_scans(people: int, folder: Path, seed: int = 0) -> Path:
    """Volumes, mandibles and the table that lists them, which is returned. Every third person has degeneration."""
    folders.require_unused(folder)
    rows = []
    with progress_bar("Generating", people) as advance:
        for number in range(1, people + 1):
            scan = generate_scan(np.random.default_rng([seed, number]), degenerate := number % 3 == 0)
            volume, mandible = f"generated{number:03}.nii.gz", f"generated{number:03}_mandible.ply"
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
    """IDs, the split and the order of writing follow from the pixels alone, and so say nothing of names or dates."""
    folders.require_unused(folder)
    key = folders.key_path(folder, key)
    cuts, failures = [], []
    with TemporaryDirectory() as waiting:
        with progress_bar("Cutting slices", len(sources)) as advance:
            for source in sources:
                cut, messages = _cut(source, Path(waiting), settings, anatomy or AnatomySettings())
                cuts += [cut] if cut.joints else []
                failures += messages
                advance()
        if not cuts:
            raise InputError(failures[0] + (f" ({len(failures) - 1} more failed.)" if failures[1:] else ""))

        patients = _by_patient(cuts)
        held_out = min(round(settings.test_share * len(patients)), len(patients) - 1)
        tested = set(np.random.default_rng(settings.seed).permutation(list(patients))[:held_out])
        listed = [
            {"patient": name, "volume": str(cut.source.volume.resolve())} for name in patients for cut in patients[name]
        ]
        folders.write_key(pd.DataFrame(listed).drop_duplicates(), key)

        folder.mkdir(parents=True, exist_ok=True)
        tables = []
        sheet: list[tuple[str, folders.Pixels]] = []
        for patient, own in patients.items():
            joints = dict(joint for cut in own for joint in cut.joints)
            for number, digest in enumerate(sorted(joints), 1):
                rows, pixels = joints[digest], np.load(Path(waiting, f"{digest}.npy"))
                name = f"{patient}_{number}_{rows['side'].iloc[0]}"
                files = [f"{name}_{view}_{index:03}.png" for index, view in enumerate(rows["view"])]
                for file, image in zip(files, pixels, strict=True):
                    (folder / file).write_bytes(folders.png(image))
                own_columns = {"file": files, "patient": patient, "split": "test" if patient in tested else "train"}
                tables.append(pd.DataFrame(own_columns).join(rows))
                if len(sheet) < JOINTS_ON_SHEET:
                    sheet.append((name, pixels[:: -(-len(pixels) // folders.SHEET_COLUMNS)]))

    table = pd.concat(tables)
    write_table(table, folder / folders.SLICES_TABLE)
    folders.write_sheet(folder / folders.SHEET, sheet, NOTICE)
    generated = any(_is_generated(cut.source.volume) for cut in cuts)
    About(kind="slices", notice=NOTICE, generated=generated, details={"field_mm": settings.field_mm}).write(folder)
    return Extraction(len(patients), len(tested), len(tables), len(table), key, tuple(failures))


def _cut(
    source: Source, waiting: Path, settings: SynthesisSettings, anatomy: AnatomySettings
) -> tuple[_Cut, list[str]]:
    """The joints that could be cut, and why any could not."""
    try:
        if not (source.points_mm or source.ranges or source.mandible):
            raise InputError(
                "Nothing says where the condyles are. Give --at X,Y,Z for each, --range or --mandible, "
                "or put NAME_mandible.stl beside the scan."
            )
        volume = read_volume(source.volume)
        sites = _sites(source, volume, anatomy)
    except (TmjlabError, OSError) as error:
        return _Cut(source, [], []), [_naming(source, error)]
    joints, failures = [], []
    for site in sites:
        try:
            joint = cut_joint(volume, site, settings)
        except TmjlabError as error:
            failures.append(_naming(source, error))
            continue
        digest = hashlib.sha256(joint.pixels.tobytes()).hexdigest()
        np.save(waiting / digest, joint.pixels)
        columns = {"side": joint.side, "view": joint.views, "offset_mm": joint.offsets_mm.round(2), **source.classes}
        joints.append((digest, pd.DataFrame(columns)))
    person = ("table", source.patient) if source.patient else ("header", dicom_patient(source.volume))
    content = ("voxels", hashlib.sha256(volume.voxels[::2, ::2, ::2].tobytes()).hexdigest())
    return _Cut(source, joints, [content, person] if person[1] else [content]), failures


def _naming(source: Source, error: Exception) -> str:
    return f"{source.volume}: {str(error).removeprefix(f'{source.volume.name}: ').removeprefix(f'{source.volume}: ')}"


def _sites(source: Source, volume: Volume, anatomy: AnatomySettings) -> list[JointSite]:
    sites = [site_at(volume, point) for point in source.points_mm] + [
        site_in_range(volume, each) for each in source.ranges
    ]
    if sites or not source.mandible:
        return [replace(site, side=source.side or site.side) for site in sites]
    mandible = load_mandible(source.mandible, label=source.label, settings=anatomy)
    return [site for site in sites_of_mandible(mandible) if source.side in ("", site.side)]


def _by_patient(cuts: Sequence[_Cut]) -> dict[str, list[_Cut]]:
    aliases = DisjointSet(alias for cut in cuts for alias in cut.aliases)
    for cut in cuts:
        aliases.merge(cut.aliases[0], cut.aliases[-1])
    groups: dict[object, list[_Cut]] = {}
    for cut in sorted(cuts, key=lambda each: min(digest for digest, _ in each.joints)):
        groups.setdefault(aliases[cut.aliases[0]], []).append(cut)
    return {f"P{number:04}": own for number, own in enumerate(groups.values(), 1)}


def _is_generated(volume: Path) -> bool:
    with suppress(InputError):  # somebody else's about.json
        about = folders.read_about(volume.parent)
        return bool(about and about.generated)
    return False
