"""Each joint's closed-mouth and open-mouth slice, and their masks, for the displacement classifier."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from anatomy.grid import Volume
from segmentation.cases import about, case_name, find_cases, name_among, read_cases, row_of, without_channel
from segmentation.displacement import JointPair
from segmentation.joint_settings import DISC
from segmentation.planes import plane_of, upright
from segmentation.preparation import fingerprint, standardised
from segmentation.scan_files import (
    find_layout,
    labelled_stack,
    list_scans,
    masks_in,
    read_joint_labels,
    read_scans,
)
from segmentation.settings import SegmentationSettings
from tmjlab.errors import InputError, listing

NEEDED = ("patient", "side", "mouth")


def read_joint_pairs(
    folder: Path, settings: SegmentationSettings, masks: Path | None = None, table: Path | None = None
) -> list[JointPair]:
    """`masks` is a folder of predictions, or the data set's own labels. Every problem is listed in one InputError."""
    image_folder, table = find_layout(folder)[0], table or find_cases(folder)
    cases = read_cases(table) if table else None
    if cases is None or not set(NEEDED) <= set(cases):
        raise InputError(f"{folder}: joints are paired by a table. Add cases.csv with case, {', '.join(NEEDED)}.")
    images, drawn = {case_name(path): path for path in list_scans(image_folder)}, masks_in(masks) if masks else {}

    problems, scans = [], defaultdict(list)
    for case in cases.index:
        row, name = row_of(cases, case), without_channel(case)
        try:
            if missing := [column for column in NEEDED if column not in row]:
                raise InputError(f"its row has no {missing[0]}. Fill that in")
            if not (image := images.get(name_among(images, name) or "")):
                raise InputError("no image has this name. Add the image, or remove the row")
            if masks and name not in drawn:
                raise InputError(f"has no mask in {masks}. Add one")
            if masks:
                scan, mask = labelled_stack(image, read_scans(image), name, read_joint_labels(drawn[name]))
            else:
                scan, mask = _stack(image, name), None
            slices = _slices(scan, mask, str(row.get("slice", "")), settings)
            scans[str(row["patient"]).casefold(), row["side"]].append((row, slices, fingerprint(scan)))
        except InputError as error:
            problems.append(about(case, error))

    joints = []
    for (patient, side), pair in scans.items():
        rows, both, prints = zip(*sorted(pair, key=lambda each: each[0]["mouth"]), strict=True)
        if [row["mouth"] for row in rows] != ["closed", "open"]:
            problems.append(f"{patient}, {side}: needs one scan with the mouth closed and one with it open.")
            continue
        displaced = rows[0].get("displaced", rows[1].get("displaced"))
        channels = torch.stack(both, dim=1).flatten(0, 1)
        joints.append(JointPair(f"{rows[0]['patient']} {side}", patient, channels, displaced, prints[0]))
    if problems or not joints:
        raise InputError(f"{folder}: {listing(problems or ['The table has no rows. Add one for each scan.'])}")
    return joints


def _stack(image: Path, name: str) -> Volume:
    stacks = {f"{case_name(image)}_{number}": stack for number, stack in enumerate(read_scans(image), start=1)}
    if len(stacks) == 1 and name == without_channel(case_name(image)):
        return next(iter(stacks.values()))
    if name not in stacks:
        raise InputError(f"is none of the stacks of {image.name}. Name it as one of {', '.join(stacks)}")
    return stacks[name]


def _slices(scan: Volume, mask: Volume | None, chosen: str, settings: SegmentationSettings) -> torch.Tensor:
    """The chosen slice or the middle one, and its mask. No mask has a say, or it would leak into the images alone."""
    if plane_of(scan) != "sagittal":
        raise InputError(f"its slices are {plane_of(scan)}. Give the sagittal series")
    turned = upright(scan)
    count = len(turned.voxels)
    chosen = chosen.removesuffix(".0")  # as pandas writes a column that has empty cells
    if chosen and not (chosen.isdecimal() and 1 <= int(chosen) <= count):
        raise InputError(f"its slice is {chosen!r}. Write a number from 1 to {count}, as its overlay counts them")
    number = int(chosen) - 1 if chosen else count // 2
    channels = [standardised(turned, settings)[number]]
    if mask:
        channels.append(upright(mask).voxels[number] == DISC)
    size_px = settings.displacement.size_px
    stacked = torch.from_numpy(np.stack(channels)).float()[None]
    return functional.interpolate(stacked, (size_px, size_px), mode="bilinear", antialias=True)[0]
