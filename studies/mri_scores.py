"""The folder that `tmjlab mri evaluate` writes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anatomy.model import Mask
from anatomy.volumes import Volume
from segmentation.cases import case_name, find_cases, read_cases, refuse
from segmentation.datasets import labelled_stack, list_scans, read_labels, without_channel
from segmentation.joint_settings import ScoreSettings
from segmentation.label_names import LabelNames, read_label_names
from segmentation.labelled import traced_slices
from segmentation.metrics import count_image, score_labelled_slices, score_masks
from segmentation.overlays import write_overlay
from segmentation.preparation import is_picture, upright
from segmentation.settings import SegmentationSettings
from segmentation.summaries import GROUPINGS, assigned_joints, detection_table, paired_tests, summarise
from studies.mri_models import require_empty
from tmjlab.errors import InputError
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

DESCRIBING = ("patient", "fold", "site", "side", "joint_class", *GROUPINGS)
DEFAULTS = ScoreSettings()


@dataclass(frozen=True, kw_only=True)
class Scoring:
    table: Path | None = None  # by default cases.csv, beside the true masks' folder
    images: Path | None = None  # for overlays; by default images/, beside the same
    label: int | None = None  # the disc's number, in masks that hold several structures
    labelled_slices: bool = False
    only_predicted: bool = False
    pixel_mm: float | None = None  # of pictures
    settings: ScoreSettings = DEFAULTS


@dataclass(frozen=True, eq=False)
class Evaluation:
    tables: Mapping[str, pd.DataFrame]
    notes: tuple[str, ...]


def masks_in(path: Path) -> dict[str, Path]:
    """The label files of a folder, or the one file, by case."""
    files = [each for each in list_scans(path) if each.is_file()] if path.is_dir() else [path] * path.is_file()
    if not files:
        raise InputError(f"{path}: not found, or holds no masks. Give NIfTI, NRRD, PNG or JPEG files, or their folder.")
    names = [without_channel(case_name(each)) for each in files]
    repeats = [f"{count} masks are called {name}. Keep one." for name, count in Counter(names).items() if count > 1]
    refuse(str(path), repeats)
    return dict(zip(names, files, strict=True))


def label_names_near(path: Path, levels: int = 2) -> LabelNames:
    """From a dataset.json in the masks' folder, or in the one above."""
    folders = (path.resolve() / "_" if path.is_dir() else path.resolve()).parents[:levels]
    return next((read_label_names(each) for each in folders if (each / "dataset.json").exists()), LabelNames({}))


def evaluate_into(out: Path, methods: Sequence[Path], true: Path, scoring: Scoring) -> Evaluation:
    """Score each method's masks against the true ones. A mask that is absent or unusable counts as a miss."""
    require_empty(out)
    truths, true_names = masks_in(true), label_names_near(true)
    folders = dict(zip(_method_names(methods), methods, strict=True))
    predictions = {method: masks_in(path) for method, path in folders.items()}
    if true.is_file():
        predictions = {
            method: dict.fromkeys(truths, folders[method]) if folders[method].is_file() else masks
            for method, masks in predictions.items()
        }
    notes = []
    for method, masks in predictions.items():
        if not masks.keys() & truths.keys():
            raise InputError(
                f"{folders[method]}: no mask has the name of one in {true}, such as {min(truths)}. Rename them."
            )
        if extra := masks.keys() - truths.keys():
            notes.append(f"{method}: {len(extra)} masks have no true one, such as {min(extra)}, and are left out.")
    if scoring.only_predicted:
        truths = {case: path for case, path in truths.items() if any(case in each for each in predictions.values())}
    refuse(str(true), list(_problems(truths, true_names)))
    data = (true if true.is_dir() else true.parent).resolve().parent
    described = _described(list(truths), scoring.table or find_cases(data), methods[0].resolve().parent / "folds.csv")
    images = _images(scoring.images or next(filter(Path.is_dir, (data / "images", data / "imagesTr")), None))
    names = {method: label_names_near(path, levels=1) for method, path in folders.items()}

    rows = []
    with progress_bar("Scoring", len(truths)) as advance:
        for case, path in truths.items():
            truth = _Truth(path, true_names, images.get(case) or images.get(case.rpartition("_")[0]), scoring)
            for method, masks in predictions.items():
                overlay = out / "overlays" / (method if len(methods) > 1 else "") / f"{case}.png"
                rows.append({"case": case, "method": method, **truth.score(masks.get(case), names[method], overlay)})
            advance()
    scores = pd.DataFrame(rows).join(described, on="case")
    scores["generated"] = true_names.generated

    tables = {"scores": scores, "summary": summarise(scores), "detection": detection_table(scores)}
    if len(methods) > 1:
        tables["paired_tests"] = paired_tests(scores)
    if {"side", "mouth"} <= set(scores):
        tables["joints"] = assigned_joints(scores)
    for name, table in tables.items():
        write_table(table, out / f"{name}.csv")
    return Evaluation(tables, (*notes, *_notes(scores, len(methods))))


def _method_names(methods: Sequence[Path]) -> list[str]:
    """The shortest ends of the paths that tell them apart."""
    parts = [path.resolve().parts[1:] for path in methods]
    for count in range(1, max(map(len, parts)) + 1):
        if len(set(names := ["-".join(each[-count:]) for each in parts])) == len(parts):
            return names
    raise InputError("The same masks are given twice. Give each method once.")


def _described(cases: list[str], table: Path | None, folds: Path) -> pd.DataFrame:
    described = pd.DataFrame(index=cases)
    for path in (each for each in (table, folds if folds.exists() else None) if each):
        rows = read_cases(path).rename(index=without_channel)
        rows = rows[~rows.index.duplicated()]
        # A DICOM series' row serves the masks of its stacks, which add to its name.
        keys = [case if case in rows.index else case.rpartition("_")[0] for case in cases]
        if path == table:
            lacking = [case for case, key in zip(cases, keys, strict=True) if key not in rows.index]
            refuse(path.name, [f"{case} has no row. Add one." for case in lacking])
        for column in (each for each in DESCRIBING if each in rows and each not in described):
            text = rows[column].reindex(keys).fillna("").str.split().str.join(" ")
            described[column] = text.groupby(text.str.casefold().to_numpy()).transform("first").to_numpy()
    patients = described["patient"] if "patient" in described else pd.Series("", index=cases)
    return described.assign(patient=patients.where(patients != "", cases))


def _images(folder: Path | None) -> dict[str, Path]:
    if folder and not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give the folder of the scans, each under its mask's name.")
    return {without_channel(case_name(path)): path for path in list_scans(folder)} if folder else {}


def _disc_numbers(names: LabelNames) -> list[int]:
    return [number for number, kind in names.meanings.items() if kind == "disc"]


def _read_truth(path: Path, names: LabelNames) -> tuple[Volume, list[int]]:
    labels = upright(read_labels(path))
    return labels, sorted(names.renumber(labels.voxels)[1])


def _problems(truths: Mapping[str, Path], names: LabelNames) -> Iterator[str]:
    for case, path in truths.items():
        try:
            _read_truth(path, names)
        except InputError as error:
            yield f"{case}: {str(error).rstrip('.')}."


class _Truth:
    def __init__(self, path: Path, names: LabelNames, image: Path | None, scoring: Scoring) -> None:
        self._scoring, (self._labels, marked) = scoring, _read_truth(path, names)
        self._image, self._message = np.zeros_like(self._labels.voxels), ""
        try:
            self._image = upright(labelled_stack(image, path)[0]).voxels if image else self._image
        except InputError as error:
            self._message = f"The overlay has no scan behind it: {str(error).rstrip('.')}."
        self._numbers = [scoring.label] if scoring.label else _disc_numbers(names) or marked
        self._others = {*marked, *names.names} - set(self._numbers)
        self._looked_at = ~np.isin(self._labels.voxels, names.ignored)
        self._mask = np.isin(np.rint(self._labels.voxels), self._numbers)
        self._traced = traced_slices(self._mask.any(axis=(1, 2)), self._labels.spacing_mm[0], SegmentationSettings())

    def _predicted(self, path: Path, names: LabelNames) -> Mask:
        labels = read_labels(path).on_grid_of(self._labels)
        if labels is None:
            raise InputError("it is not on the grid of the true mask. Export it with that as the reference volume")
        marked = sorted(names.renumber(labels.voxels)[1])
        # Unless they are named, a lone label is the disc, and several are numbered as the truth's are.
        numbers = _disc_numbers(names) or (self._numbers if len(marked) > 1 else marked)
        if not names.meanings and len(marked) > 1 and not set(numbers) & set(marked):
            raise InputError(f"it has the labels {marked}, and none is the true mask's. Name them in a dataset.json")
        if not names.meanings and set(numbers) & self._others:
            raise InputError(
                f"its one label, {numbers[0]}, is not the disc's in the true mask. Name it in a dataset.json"
            )
        return np.asarray(np.isin(np.rint(labels.voxels), numbers) & self._looked_at)

    def score(self, path: Path | None, names: LabelNames, overlay: Path) -> dict[str, Any]:
        scoring, predicted = self._scoring, np.zeros_like(self._mask)
        status, message = "ok" if path else "absent", self._message
        try:
            predicted = self._predicted(path, names) if path else predicted
        except InputError as error:
            status, message = "failed", f"{path}: {str(error).rstrip('.')}."
        scaled = not is_picture(self._labels)
        spacing = self._labels.spacing_mm * (1 if scaled else scoring.pixel_mm or 1)
        scores = (score_labelled_slices if scoring.labelled_slices else score_masks)(predicted, self._mask, spacing)
        write_overlay(overlay, self._image, predicted, self._mask, f"Dice {scores.dice:.2f}, IoU {scores.iou:.2f}")
        return {
            **asdict(scores),
            **({} if scaled or scoring.pixel_mm else {"hd95_mm": np.nan, "assd_mm": np.nan}),
            "detected": float(scores.iou > scoring.settings.detection_iou) if self._mask.any() else np.nan,
            "missed": bool(self._mask.any() and not predicted.any()),
            **asdict(count_image(predicted, self._mask, scoring.settings)),
            "true_labels": "+".join(map(str, self._numbers)),
            "true_slices": int(self._mask.any(axis=(1, 2)).sum()),
            "predicted_slices": int(predicted.any(axis=(1, 2)).sum()),
            "beyond_partial_tracing": bool(
                self._mask.any() and predicted[~self._traced].any() and not scoring.labelled_slices
            ),
            "status": status,
            "message": message,
        }


def _notes(scores: pd.DataFrame, methods: int) -> list[str]:
    applies = {
        "are of generated images, which say nothing of patients": scores["generated"],
        "have no mask, and count as misses (--only-predicted leaves them out)": scores["status"] == "absent",
        "have no true disc, and are in no mean": scores["dice"].isna(),
        "are of several labels together (--label picks one)": scores["true_labels"].str.contains("+", regex=False),
        "are of pictures, which have no distances without --pixel-mm": scores["dice"].notna()
        & scores["assd_mm"].isna(),
        "count a disc as wrong on slices that seem untraced (if so, use --labelled-slices)": scores[
            "beyond_partial_tracing"
        ],
        "name no patient, so each is tested as one": (scores["patient"] == scores["case"]) & (methods > 1),
    }
    return [f"{rows.sum()} of {len(scores)} scores {what}." for what, rows in applies.items() if rows.any()]
