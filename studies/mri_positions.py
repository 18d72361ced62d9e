"""The folders that `tmjlab mri position` and `tmjlab mri disc` write."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anatomy.model import Mandible, Side
from anatomy.volumes import Volume, read_volume
from segmentation.cases import find_cases, read_cases, refuse, row_of
from segmentation.datasets import without_channel
from segmentation.joint_settings import DISC, MriJointSettings, PositionSettings
from segmentation.label_names import LabelNames
from segmentation.masks import as_sagittal, label_points_mm, side_in_scanner, single_joints
from segmentation.position import JointPoints, read_position
from segmentation.position_classes import DiscPosition, classify_joint
from segmentation.settings import CLASSES
from studies.mri_models import require_empty
from studies.mri_scores import label_names_near, masks_in
from tmjlab.errors import InputError
from tmjlab.tables import read_table, write_table

POINT_COLUMNS = [f"{point}_{axis}" for point in ("centre", "crest") for axis in "xyz"]


def read_joints(path: Path) -> list[Volume]:
    """Each joint of a label file, sagittal, with 1 for the disc, 2 for the condyle and 3 for the temporal bone."""
    labels, names = as_sagittal(read_volume(path)), label_names_near(path)
    if not names.meanings and len(marked := names.renumber(labels.voxels)[1]) > 1:
        if max(marked) > len(CLASSES):
            raise InputError(f"it has the labels {sorted(marked)}. Number them 1 to 3, or name them in a dataset.json.")
        names = LabelNames(dict(enumerate(CLASSES, start=1)))
    numbers = np.zeros(256, np.uint8)
    numbers[1 : len(names.classes) + 1] = [CLASSES.index(kind) + 1 for kind in names.classes]
    return single_joints(labels.with_voxels(numbers[names.renumber(labels.voxels)[0]]))


def positions_into(
    out: Path,
    masks: Sequence[Path],
    table: Path | None,
    given: Mapping[Path, dict[str, Any]],
    settings: PositionSettings,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Write positions.csv and joints.csv. `given` says what is known of each of `masks`, and overrides the table."""
    require_empty(out)
    table = table or (find_cases(masks[0].resolve().parent) if masks[0].is_dir() else None)
    cases = read_cases(table).rename(index=without_channel) if table else None
    points = _table_points(table, cases) if table and cases is not None else {}
    rows: list[dict[str, Any]] = []
    for source in masks:
        for case, path in masks_in(source).items():
            try:
                row = row_of(cases, case, case.rpartition("_")[0])  # a DICOM series' row serves its stacks
            except KeyError:
                raise InputError(f"{table}: {case} has no row. Add one.") from None
            rows += _read(case, path, {"points": points.get(case)} | row | given.get(source, {}), settings)
    positions = pd.DataFrame(rows)
    joints = _classified(positions)
    write_table(positions, out / "positions.csv")
    write_table(joints, out / "joints.csv")
    return positions, joints


def _table_points(path: Path, cases: pd.DataFrame) -> dict[str, JointPoints]:
    if not set(POINT_COLUMNS) & set(cases):
        return {}
    table = read_table(path, ["case", *POINT_COLUMNS])
    rows = dict(zip(cases.index, np.column_stack([table.numbers(each) for each in POINT_COLUMNS]), strict=True))
    partial = [case for case, row in rows.items() if 0 < np.isnan(row).sum() < len(row)]
    refuse(path.name, [f"{case} has some of its points' coordinates. Give all six, or none." for case in partial])
    return {case: JointPoints(row[:3], row[3:]) for case, row in rows.items() if np.isfinite(row).all()}


def _read(case: str, path: Path, known: dict[str, Any], settings: PositionSettings) -> Iterator[dict[str, Any]]:
    row = {"case": case, "patient": known.get("patient", case), "side": known.get("side", "")}
    row |= {"mouth": known.get("mouth", "closed"), "mouth_assumed": "mouth" not in known, "mol": known.get("mol")}

    def failed(error: InputError) -> dict[str, Any]:
        return {"disc_position": "", "status": "failed", "message": f"{path.name}: {str(error).rstrip('.')}."}

    try:
        joints = read_joints(path)
    except InputError as error:
        joints = []
        yield row | failed(error)
    for labels in joints:
        if len(disc := label_points_mm(labels, DISC)) and (len(joints) > 1 or not known.get("side")):
            row["side"] = side_in_scanner(disc.mean(axis=0)) or ""
        try:
            position = read_position(labels, row["mouth"], known["points"], settings)
            yield row | asdict(position) | {"status": "ok", "message": ""}
        except InputError as error:
            yield row | failed(error)


def _classified(positions: pd.DataFrame) -> pd.DataFrame:
    rows = []
    for (_, side), scans in positions.groupby([positions["patient"].str.casefold(), "side"], sort=False):
        closed, opened = (
            _agreed(scans["disc_position"][scans["mouth"] == mouth].tolist()) for mouth in ("closed", "open")
        )
        mols = set(scans["mol"].dropna())
        mol = bool(mols.pop()) if len(mols) == 1 else None
        joint_class = classify_joint(closed, opened, mol) if closed else ""
        rows.append((scans["patient"].iloc[0], side, closed or "", opened or "", mol, joint_class))
    return pd.DataFrame(rows, columns=["patient", "side", "closed", "open", "mol", "joint_class"])


def _agreed(readings: list[str]) -> DiscPosition | None:
    """Scans of one joint in one position that disagree leave it indeterminate."""
    read = {DiscPosition(each) for each in readings if each}
    return DiscPosition.INDETERMINATE if len(read) > 1 else next(iter(read), None)


def discs_into(
    out: Path, path: Path, mandible: Mandible, transform: Path | None, side: Side | None, settings: MriJointSettings
) -> pd.DataFrame:
    """Write the disc of each joint in a closed-mouth label file, for a cohort's disc_left and disc_right."""
    from segmentation.placing import place_disc
    from segmentation.transforms import read_transform
    from studies.stages.mri import write_disc

    require_empty(out)
    given = read_transform(transform) if transform else None
    try:
        discs = [place_disc(labels, mandible, given, side, settings) for labels in read_joints(path)]
    except InputError as error:
        raise InputError(f"{path.name}: {str(error).rstrip('.')}.") from error
    table = pd.DataFrame(
        {"side": disc.registration.side, **write_disc(disc, mandible, out), "flags": " ".join(disc.flags)}
        for disc in discs
    )
    write_table(table, out / "discs.csv")
    return table
