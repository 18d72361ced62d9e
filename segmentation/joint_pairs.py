"""Each joint's closed-mouth and open-mouth slice, and their masks, for the displacement classifier."""

from collections import defaultdict
from pathlib import Path

import numpy as np
import torch
from torch.nn import functional

from anatomy.grid import Volume
from segmentation.cases import case_name, find_cases, read_cases, refuse, row_of
from segmentation.datasets import find_layout, labelled_stack, list_scans, read_scans, without_channel
from segmentation.displacement import JointPair
from segmentation.label_names import LabelNames, read_label_names
from segmentation.preparation import fingerprint, plane_of, standardised, upright
from segmentation.settings import CLASSES, SegmentationSettings
from tmjlab.errors import InputError

NEEDED = ("patient", "side", "mouth")
PREDICTED = LabelNames(dict(enumerate(CLASSES, start=1)))


def read_joint_pairs(
    folder: Path, settings: SegmentationSettings, masks: Path | None = None, table: Path | None = None
) -> list[JointPair]:
    """`masks` is a folder of predictions, or the data set's own labels. Every problem is listed in one InputError."""
    (image_folder, label_folder), table = find_layout(folder), table or find_cases(folder)
    cases = read_cases(table) if table else None
    if cases is None or not set(NEEDED) <= set(cases):
        raise InputError(f"{folder}: joints are paired by a table. Add cases.csv with case, {', '.join(NEEDED)}.")
    images = {without_channel(case_name(path)): path for path in list_scans(image_folder)}
    drawn = {without_channel(case_name(path)): path for path in list_scans(masks)} if masks else {}
    names = read_label_names(folder) if masks and masks.resolve() == label_folder.resolve() else PREDICTED

    problems, scans = [], defaultdict(list)
    for case in cases.index:
        row, name = row_of(cases, case), without_channel(case)
        try:
            if missing := [column for column in NEEDED if column not in row]:
                raise InputError(f"its row has no {missing[0]}. Fill that in")
            if not (image := images.get(name) or images.get(name.rpartition("_")[0])):
                raise InputError("no image has this name. Add the image, or remove the row")
            if masks and name not in drawn:
                raise InputError(f"has no mask in {masks}. Add one")
            scan, mask = labelled_stack(image, drawn[name]) if masks else (_stack(image, name), None)
            slices = _slices(scan, mask, names, str(row.get("slice", "")), settings)
            scans[str(row["patient"]).casefold(), row["side"]].append((row, slices, fingerprint(scan)))
        except InputError as error:
            problems.append(f"{case}: {str(error).rstrip('.')}.")

    joints = []
    for (patient, side), pair in scans.items():
        rows, both, prints = zip(*sorted(pair, key=lambda each: each[0]["mouth"]), strict=True)
        if [row["mouth"] for row in rows] != ["closed", "open"]:
            problems.append(f"{patient}, {side}: needs one scan with the mouth closed and one with it open.")
            continue
        displaced = rows[0].get("displaced", rows[1].get("displaced"))
        channels = torch.stack(both, dim=1).flatten(0, 1)
        joints.append(JointPair(f"{rows[0]['patient']} {side}", patient, channels, displaced, prints[0]))
    refuse(str(folder), problems if joints or problems else ["The table has no rows. Add one for each scan."])
    return joints


def _stack(image: Path, name: str) -> Volume:
    stacks = {f"{case_name(image)}_{number}": stack for number, stack in enumerate(read_scans(image), start=1)}
    if len(stacks) == 1 and name == without_channel(case_name(image)):
        return next(iter(stacks.values()))
    if name not in stacks:
        raise InputError(f"is none of the stacks of {image.name}. Name it as one of {', '.join(stacks)}")
    return stacks[name]


def _slices(
    scan: Volume, mask: Volume | None, names: LabelNames, chosen: str, settings: SegmentationSettings
) -> torch.Tensor:
    """The chosen slice or the middle one, and its mask. No mask has a say, or it would leak into the images alone."""
    if plane_of(scan) != "sagittal":
        raise InputError(f"its slices are {plane_of(scan)}. Give the sagittal series")
    turned = upright(scan)
    count = len(turned.voxels)
    if chosen and not (chosen.isdecimal() and 1 <= int(chosen) <= count):
        raise InputError(f"its slice is {chosen!r}. Write a number from 1 to {count}, as its overlay counts them")
    number = int(chosen) - 1 if chosen else count // 2
    channels = [standardised(turned, settings)[number]]
    if mask:
        channels.append(names.renumber(upright(mask).voxels[number])[0] == 1)
    size_px = settings.displacement.size_px
    stacked = torch.from_numpy(np.stack(channels)).float()[None]
    return functional.interpolate(stacked, (size_px, size_px), mode="bilinear", antialias=True)[0]
