"""A folder of scans and labels, read and checked as a whole before any training starts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from anatomy.volumes import Volume, is_volume_file, read_stacks, read_volume
from segmentation.cases import case_name, find_cases, read_cases, refuse, row_of
from segmentation.crops import is_picture_file, read_painted, read_picture
from segmentation.label_names import LabelNames, read_label_names
from segmentation.labelled import IGNORED, Dataset, LabelledScan, traced_slices
from segmentation.preparation import fingerprint, is_picture, plane_of, rescaled_size, standardised, upright
from segmentation.settings import SegmentationSettings
from tmjlab.errors import InputError

LAYOUTS = (("images", "labels"), ("imagesTr", "labelsTr"))
NAMES_SHOWN = 5


def list_scans(folder: Path) -> list[Path]:
    """Its volumes, pictures and DICOM files, and its folders, which are taken for DICOM series."""
    visible = (path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))
    return sorted(
        path
        for path in visible
        if path.is_dir() or is_volume_file(path) or is_picture_file(path) or path.suffix.casefold() == ".dcm"
    )


def read_scans(path: Path) -> list[Volume]:
    """The one picture or volume of a file, or each stack of a DICOM series."""
    return [read_picture(path)] if is_picture_file(path) else read_stacks(path)


def read_labels(path: Path) -> Volume:
    return read_painted(path) if is_picture_file(path) else read_volume(path)


def without_channel(name: str) -> str:
    """nnU-Net calls the image of the case `a` `a_0000`."""
    return name.removesuffix("_0000")


def find_layout(folder: Path) -> tuple[Path, Path]:
    for images, labels in LAYOUTS:
        if (folder / images).is_dir():
            return folder / images, folder / labels
    raise InputError(
        f"{folder}: holds neither images/ nor imagesTr/. Give the folder that holds images/ and labels/, "
        "with the same name for a scan in both."
    )


def read_dataset(
    folder: Path, settings: SegmentationSettings | None = None, table: Path | None = None, classes: Sequence[str] = ()
) -> Dataset:
    """Every problem that is found is listed in one InputError."""
    settings, (image_folder, label_folder) = settings or SegmentationSettings(), find_layout(folder)
    if not label_folder.is_dir():
        raise InputError(f"{folder}: has no {label_folder.name}/. Put a label map for each scan there, under its name.")
    names, table = read_label_names(folder, classes), table or find_cases(folder)
    pairs, problems = _pair(list_scans(image_folder), list_scans(label_folder))
    try:
        cases = read_cases(table) if table else None
    except InputError as error:
        cases, problems = None, [*problems, str(error)]

    scans, numbers = [], set()
    for image, label in pairs:
        try:
            scan, marked = _read_pair(image, label, names, cases, settings)
            scans.append(scan)
            numbers |= marked
        except InputError as error:
            problems.append(f"{case_name(label)}: {str(error).rstrip('.')}.")
    problems += _unlike_the_rest(scans)
    if not problems:
        absent = [
            kind for n, kind in enumerate(names.classes, 1) if not any((each.labels == n).any() for each in scans)
        ]
        problems += [f"No label map marks the {kind}. Add such scans, or leave out the class." for kind in absent]
    refuse(str(folder), problems)

    dataset = Dataset(_with_twins_joined([scan for scan in scans if scan.traced.any()]), names.classes, names.generated)
    return replace(dataset, notes=_notes(dataset, scans, numbers, names, settings))


def _pair(images: list[Path], labels: list[Path]) -> tuple[list[tuple[Path, Path]], list[str]]:
    """By name. A DICOM series with several stacks has labels that add to its name, such as NAME_left or NAME_2."""
    problems = [
        f"{name}: {count} files in {paths[0].parent.name}/ have this name. Keep one."
        for paths in (images, labels)
        for name, count in Counter(map(case_name, paths)).items()
        if count > 1
    ]
    named = {without_channel(case_name(path)): path for path in images} | {case_name(path): path for path in images}
    series = {name: path for name, path in named.items() if not (is_volume_file(path) or is_picture_file(path))}
    pairs = []
    for label in labels:
        if image := named.get(case_name(label)) or series.get(case_name(label).rpartition("_")[0]):
            pairs.append((image, label))
        else:
            problems.append(f"{label.name}: no image has this name. Add the image, or correct the name.")
    paired = {case_name(image) for image, _ in pairs}
    for image in (path for path in images if case_name(path) not in paired):
        if re.sub(r"_000\d$", "_0000", case_name(image)) in paired:
            problems.append(f"{image.name}: a further channel, and only one is learnt from. Move it away.")
        else:
            problems.append(f"{image.name}: has no labels of the same name. Add them, or move the image away.")
    return pairs, problems if images else ["There are no images. Add NIfTI, NRRD, JPEG or PNG files, or DICOM folders."]


def labelled_stack(image: Path, label: Path) -> tuple[Volume, Volume]:
    """The image's stack that the labels were drawn on, and the labels in its order of axes."""
    stacks, labels = read_scans(image), read_labels(label)
    fitting = {str(n): (stack, laid) for n, stack in enumerate(stacks, 1) if (laid := labels.on_grid_of(stack))}
    if not fitting:
        sizes = ["×".join(map(str, each.voxels.shape[::-1])) for each in (labels, stacks[0])]
        raise InputError(
            f"its labels ({sizes[0]} voxels) are not on the grid of its image ({sizes[1]}): their size, spacing, "
            "origin or direction differs. Export them with the image as the reference volume"
        )
    number = case_name(label).removeprefix(f"{case_name(image)}_") if len(fitting) > 1 else next(iter(fitting))
    if number not in fitting:
        raise InputError(
            f"its labels fit the stacks {' and '.join(fitting)} of {image.name}, in the order of their taking. "
            f"Say which by the name, such as {case_name(image)}_{next(iter(fitting))}"
        )
    return fitting[number]


def _read_pair(
    image: Path, label: Path, names: LabelNames, cases: pd.DataFrame | None, settings: SegmentationSettings
) -> tuple[LabelledScan, set[int]]:
    stack, drawn = labelled_stack(image, label)
    scan, (labels, marked) = upright(stack), names.renumber(upright(drawn).voxels)
    standardised(scan, settings)
    rescaled_size(scan, None)
    try:
        row = row_of(cases, case_name(label), case_name(image))
    except KeyError:
        raise InputError("it has no row in the table. Add one") from None
    if cases is not None and "patient" in cases and "patient" not in row:
        raise InputError("its row in the table names no patient. Fill that in")

    shown = np.stack([(labels == n + 1).any((1, 2)) for n in range(len(names.classes))], axis=1)
    if is_picture(scan) or (labels == IGNORED).any():  # a picture was looked at, and an ignore label says what was not
        traced = np.ones_like(shown) & (labels != IGNORED).any((1, 2))[:, None]
    else:
        traced = np.stack([traced_slices(each, scan.spacing_mm[0], settings) for each in shown.T], axis=1)
    patient = " ".join(str(row.get("patient", without_channel(case_name(image)))).casefold().split())
    mol, site = bool(row["mol"]) if "mol" in row else None, str(row.get("site", ""))
    return LabelledScan(case_name(label), scan, labels, traced, patient, mol, site, stack.steps_mm), marked


def _unlike_the_rest(scans: Sequence[LabelledScan]) -> list[str]:
    if not scans:
        return []
    kinds = ["a picture" if is_picture(scan.image) else f"a {plane_of(scan.image)} scan" for scan in scans]
    problems = []
    usual, pixel_mm = Counter(kinds).most_common(1)[0][0], np.median([each.image.spacing_mm[1:] for each in scans])
    for scan, kind in zip(scans, kinds, strict=True):
        try:
            if kind != usual:
                raise InputError(f"it is {kind}, where the usual case is {usual}. Train on one kind")
            rescaled_size(scan.image, float(pixel_mm))
        except InputError as error:
            problems.append(f"{scan.case}: {error}.")
    return problems


def _with_twins_joined(scans: Sequence[LabelledScan]) -> tuple[LabelledScan, ...]:
    """A scan that is there twice makes its two patients one, or a fold would be tested on what it learnt from."""
    patients = [scan.patient for scan in scans]
    first: dict[str, int] = {}
    for number, scan in enumerate(scans):
        twin = first.setdefault(fingerprint(scan.image), number)
        if patients[twin] != patients[number]:
            patients = [patients[twin] if each == patients[number] else each for each in patients]
    return tuple(replace(scan, patient=patient) for scan, patient in zip(scans, patients, strict=True))


def _notes(
    dataset: Dataset, read: Sequence[LabelledScan], numbers: set[int], names: LabelNames, settings: SegmentationSettings
) -> tuple[str, ...]:
    scans, notes = dataset.scans, []
    patients = {scan.case: scan.patient for scan in read}
    if not names.meanings and len(numbers) > 1:
        notes.append(
            f"The labels {', '.join(map(str, sorted(numbers)))} are learnt together, as one structure. "
            "If they are not all the disc, name them: --classes disc,condyle,temporal_bone."
        )
    if names.meanings and (unused := sorted(numbers - set(names.meanings))):
        notes.append(f"Learnt as background: {', '.join(names.names[number] for number in unused)}.")
    groups = {
        "have no label, and are left out": [scan for scan in read if not scan.traced.any()],
        "are taken as partly labelled, so their unmarked slices are not learnt from (see labelled_slices)": [
            scan for scan in scans if not scan.traced[:, 0].all()
        ],
        "have an unknown MOL": [scan for scan in scans if settings.heeds_mol and scan.mol is None],
        "share a patient with a copy of the same scan": [scan for scan in scans if scan.patient != patients[scan.case]],
    }
    for what, group in groups.items():
        if group:
            listed = ", ".join(scan.case for scan in group[:NAMES_SHOWN]) + ", …" * (len(group) > NAMES_SHOWN)
            notes.append(f"{len(group)} of {len(read)} scans {what}: {listed}")
    if dataset.generated:
        notes.append("The images are generated, so the model is not a clinical one.")
    return tuple(notes)
