"""The folders that `tmjlab mri position` and `tmjlab mri disc` write."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict
from itertools import permutations
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anatomy.model import Mandible, Side
from anatomy.volumes import Volume
from segmentation.cases import about, find_cases, name_among, read_cases, row_of
from segmentation.joint_settings import DISC, MriJointSettings, PositionSettings
from segmentation.label_names import label_names_near
from segmentation.masks import label_points_mm, side_in_scanner, single_joints
from segmentation.planes import as_sagittal
from segmentation.position import JointPoints, read_position
from segmentation.position_classes import DiscPosition, classify_joint
from segmentation.scan_files import masks_in, read_joint_labels
from tmjlab.errors import InputError, listing
from tmjlab.files import require_empty
from tmjlab.tables import read_table, write_table

POINT_COLUMNS = [f"{point}_{axis}" for point in ("centre", "crest") for axis in "xyz"]
GENERATED = "The labels are generated, or from a model of generated images, and say nothing of patients."


def read_joints(path: Path) -> list[Volume]:
    return single_joints(as_sagittal(read_joint_labels(path)))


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
    cases = read_cases(table) if table else None
    points = _table_points(table, cases) if table and cases is not None else {}
    rows: list[dict[str, Any]] = []
    for source in masks:
        for case, path in masks_in(source).items():
            try:
                row = row_of(cases, case)
            except InputError as error:
                raise InputError(about(f"{table}, {case}", error)) from None
            own_points = points.get(name_among(points, case, series=False) or "")
            rows += _read(case, path, {"points": own_points} | row | given.get(source, {}), settings)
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
    if partial := [case for case, row in rows.items() if 0 < np.isnan(row).sum() < len(row)]:
        problems = [f"{case} has some of its points' coordinates. Give all six, or none." for case in partial]
        raise InputError(f"{path.name}: {listing(problems)}")
    return {case: JointPoints(row[:3], row[3:]) for case, row in rows.items() if np.isfinite(row).all()}


def _read(case: str, path: Path, known: dict[str, Any], settings: PositionSettings) -> Iterator[dict[str, Any]]:
    row = {"case": case, "patient": known.get("patient", case), "side": known.get("side", "")}
    row |= {"mouth": known.get("mouth", "closed"), "mouth_assumed": "mouth" not in known, "mol": known.get("mol")}
    row["generated"] = label_names_near(path).generated

    def failed(error: InputError) -> dict[str, Any]:
        return {"disc_position": "", "status": "failed", "message": about(path.name, error)}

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
        joints = read_joints(path)
        pairs = permutations(joints) if len(joints) > 1 else [(joints[0], None)]
        discs = [place_disc(labels, mandible, given, side, settings, opposite) for labels, opposite in pairs]
    except InputError as error:
        raise InputError(about(path.name, error)) from error
    flags = [GENERATED] * label_names_near(path).generated
    table = pd.DataFrame(
        {"side": disc.registration.side, **write_disc(disc, mandible, out), "flags": " ".join([*flags, *disc.flags])}
        for disc in discs
    )
    write_table(table, out / "discs.csv")
    return table
