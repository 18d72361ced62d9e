"""A folder of scans and labels, read and checked as a whole before any training starts."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np

from anatomy.grid import Volume
from segmentation.cases import about, case_name, find_cases, name_among, read_cases, row_of, without_channel
from segmentation.label_names import LabelNames, read_label_names
from segmentation.labelled import IGNORED, Dataset, LabelledScan, traced_slices
from segmentation.planes import is_picture, plane_of, upright
from segmentation.preparation import fingerprint, rescaled_size, standardised
from segmentation.scan_files import (
    find_layout,
    is_series,
    labelled_stack,
    list_scans,
    read_labels,
    read_scans,
    with_segment_names,
)
from segmentation.settings import SegmentationSettings
from tmjlab.errors import InputError, listing

NAMES_SHOWN = 5


def read_dataset(
    folder: Path, settings: SegmentationSettings | None = None, table: Path | None = None, classes: Sequence[str] = ()
) -> Dataset:
    """Every problem that is found is listed in one InputError."""
    settings, (image_folder, label_folder) = settings or SegmentationSettings(), find_layout(folder)
    if not label_folder.is_dir():
        raise InputError(f"{folder}: has no {label_folder.name}/. Put a label map for each scan there, under its name.")
    labels, table = list_scans(label_folder), table or find_cases(folder)
    names = with_segment_names(read_label_names(folder, classes), labels)
    pairs, problems = _pair(list_scans(image_folder), labels)
    try:
        cases = read_cases(table) if table else None
    except InputError as error:
        cases, problems = None, [*problems, str(error)]

    stacks_of = lru_cache(maxsize=1)(read_scans)  # a series' label files follow each other
    scans: list[LabelledScan] = []
    numbers: set[int] = set()
    first_labels: dict[tuple[Path, str], Path] = {}
    for image, label in pairs:
        try:
            stack, drawn = labelled_stack(image, stacks_of(image), case_name(label), read_labels(label, names))
            if is_series(image) and (first := first_labels.setdefault((image, fingerprint(stack)), label)) != label:
                raise InputError(f"{first.name} is drawn on the same stack. Put all its structures in one label map")
            numbers |= names.marked(drawn.voxels)
            row = row_of(cases, case_name(label), series=is_series(image))
            if cases is not None and "patient" in cases and "patient" not in row:
                raise InputError("its row in the table names no patient. Fill that in")
            row.setdefault("patient", without_channel(case_name(image)))
            scans.append(_labelled_scan(case_name(label), stack, drawn, names, row, settings))
        except InputError as error:
            problems.append(about(case_name(label), error))
    problems += _unlike_the_rest(scans)
    if not problems:
        absent = [
            kind for n, kind in enumerate(names.classes, 1) if not any((each.labels == n).any() for each in scans)
        ]
        problems += [f"No label map marks the {kind}. Add such scans, or leave out the class." for kind in absent]
    if problems:
        raise InputError(f"{folder}: {listing(problems)}")

    dataset = Dataset(_with_twins_joined([scan for scan in scans if scan.traced.any()]), names.classes, names.generated)
    return replace(dataset, notes=_notes(dataset, scans, numbers, names, settings))


def _pair(images: list[Path], labels: list[Path]) -> tuple[list[tuple[Path, Path]], list[str]]:
    problems = [
        f"{name}: {count} files in {paths[0].parent.name}/ have this name. Keep one."
        for paths in (images, labels)
        for name, count in Counter(map(case_name, paths)).items()
        if count > 1
    ]
    named = {case_name(path): path for path in images}
    series = {name for name, path in named.items() if is_series(path)}
    pairs = []
    for label in labels:
        if name := name_among(named, case_name(label), series=False) or name_among(series, case_name(label)):
            pairs.append((named[name], label))
        else:
            problems.append(f"{label.name}: no image has this name. Add the image, or correct the name.")
    paired = {case_name(image) for image, _ in pairs}
    for image in (path for path in images if case_name(path) not in paired):
        if re.sub(r"_000\d$", "_0000", case_name(image)) in paired:
            problems.append(f"{image.name}: a further channel, and only one is learnt from. Move it away.")
        else:
            problems.append(f"{image.name}: has no labels of the same name. Add them, or move the image away.")
    return pairs, problems if images else ["There are no images. Add NIfTI, NRRD, JPEG or PNG files, or DICOM folders."]


def _labelled_scan(
    case: str,
    stack: Volume,
    drawn: Volume,
    names: LabelNames,
    row: dict[str, str | bool],
    settings: SegmentationSettings,
) -> LabelledScan:
    scan, labels = upright(stack), names.renumber(upright(drawn).voxels)
    standardised(scan, settings)
    rescaled_size(scan, None)
    shown = np.stack([(labels == n + 1).any((1, 2)) for n in range(len(names.classes))], axis=1)
    if is_picture(scan) or (labels == IGNORED).any():  # a picture was looked at, and an ignore label says what was not
        traced = np.ones_like(shown) & (labels != IGNORED).any((1, 2))[:, None]
    else:
        traced = np.stack([traced_slices(each, scan.spacing_mm[0], settings) for each in shown.T], axis=1)
    patient = " ".join(str(row["patient"]).casefold().split())
    mol, site = bool(row["mol"]) if "mol" in row else None, str(row.get("site", ""))
    return LabelledScan(case, scan, labels, traced, patient, mol, site, stack.steps_mm)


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
            problems.append(about(scan.case, error))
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
