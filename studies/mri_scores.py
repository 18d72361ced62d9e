"""The folder that `tmjlab mri evaluate` writes."""

from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from anatomy.model import Mask
from anatomy.volumes import Volume
from segmentation.cases import about, case_name, find_cases, name_among, read_cases
from segmentation.joint_settings import ScoreSettings
from segmentation.label_names import LabelNames, label_names_near
from segmentation.labelled import traced_slices
from segmentation.metrics import count_image, score_labelled_slices, score_masks
from segmentation.overlays import write_overlay
from segmentation.planes import is_picture, upright
from segmentation.scan_files import (
    LAYOUTS,
    labelled_stack,
    list_scans,
    masks_in,
    read_labels,
    read_scans,
    with_segment_names,
)
from segmentation.settings import SegmentationSettings
from segmentation.summaries import GROUPINGS, assigned_joints, detection_table, paired_tests, summarise, summarise_sites
from tmjlab.errors import InputError, listing
from tmjlab.files import require_empty
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

DESCRIBING = ("patient", "fold", "site", "side", "joint_class", *GROUPINGS)
DEFAULTS, TRACING = ScoreSettings(), SegmentationSettings()


@dataclass(frozen=True, kw_only=True)
class Scoring:
    table: Path | None = None  # by default cases.csv, beside the true masks' folder
    images: Path | None = None  # for overlays; by default images/, beside the same
    label: int | None = None  # the disc's number, in masks that hold several structures
    all_labels: bool = False  # they are the parts of one structure
    labelled_slices: bool = False
    only_predicted: bool = False
    pixel_mm: float | None = None  # of pictures
    settings: ScoreSettings = DEFAULTS
    tracing: SegmentationSettings = TRACING  # which slices count as traced, as in training


@dataclass(frozen=True, eq=False)
class Evaluation:
    tables: Mapping[str, pd.DataFrame]
    notes: tuple[str, ...]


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
    true_names = true_names if scoring.label else with_segment_names(true_names, truths.values())
    names = {
        method: with_segment_names(label_names_near(folders[method], levels=1), masks.values())
        for method, masks in predictions.items()
    }
    marked = _true_labels(true, truths, true_names)
    unsaid = len(marked) > 1 and not (true_names.meanings or scoring.label or scoring.all_labels)
    if unsaid and any(_several_labels(masks.values(), names[method]) for method, masks in predictions.items()):
        raise InputError(
            f"{true}: has the labels {', '.join(map(str, sorted(marked)))}, and nothing says which is the disc. "
            "Give its number as --label, or --label all if they are the parts of one structure."
        )
    data = (true if true.is_dir() else true.parent).resolve().parent
    described = _described(list(truths), scoring.table or find_cases(data), methods[0].resolve().parent / "folds.csv")
    images = _images(scoring.images or next(filter(Path.is_dir, (data / each for each, _ in LAYOUTS)), None))
    stacks_of = lru_cache(maxsize=1)(read_scans)  # a series' masks follow each other

    rows = []
    with progress_bar("Scoring", len(truths)) as advance:
        for case, path in truths.items():
            truth = _Truth(path, true_names, scoring)
            if image := images.get(name_among(images, case) or ""):
                try:
                    truth.image = labelled_stack(image, stacks_of(image), case, truth.labels)[0]
                except InputError as error:
                    truth.message = about("The overlay has no scan behind it", error)
            for method, masks in predictions.items():
                overlay = out / "overlays" / (method if len(methods) > 1 else "") / f"{case}.png"
                rows.append({"case": case, "method": method, **truth.score(masks.get(case), names[method], overlay)})
            advance()
    scores = pd.DataFrame(rows).join(described, on="case")
    scores["generated"] = true_names.generated

    tables = {"scores": scores, "summary": summarise(scores), "detection": detection_table(scores)}
    if len(methods) > 1:
        tables["paired_tests"] = paired_tests(scores)
    if "site" in scores:
        tables["sites"] = summarise_sites(scores)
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
        rows = read_cases(path)
        keys = [name_among(rows.index, case) or "" for case in cases]
        lacking = [f"{case} has no row. Add one." for case, key in zip(cases, keys, strict=True) if not key]
        if lacking and path == table:
            raise InputError(f"{path.name}: {listing(lacking)}")
        for column in (each for each in DESCRIBING if each in rows and each not in described):
            text = rows[column].reindex(keys).fillna("").str.split().str.join(" ")
            described[column] = text.groupby(text.str.casefold().to_numpy()).transform("first").to_numpy()
    patients = described["patient"] if "patient" in described else pd.Series("", index=cases)
    return described.assign(patient=patients.where(patients != "", cases))


def _images(folder: Path | None) -> dict[str, Path]:
    if folder and not folder.is_dir():
        raise InputError(f"{folder}: not a folder. Give the folder of the scans, each under its mask's name.")
    return {case_name(path): path for path in list_scans(folder)} if folder else {}


def _disc_numbers(names: LabelNames) -> list[int]:
    return [number for number, kind in names.meanings.items() if kind == "disc"]


def _true_labels(true: Path, truths: Mapping[str, Path], names: LabelNames) -> set[int]:
    """Those of the mask that has most. Every mask is read, so that all their problems are listed before any work."""
    marked, problems = [], []
    for case, path in truths.items():
        try:
            marked.append(names.marked(read_labels(path, names).voxels))
        except InputError as error:
            problems.append(about(case, error))
    if problems:
        raise InputError(f"{true}: {listing(problems)}")
    return max(marked, key=len)


def _several_labels(masks: Iterable[Path], names: LabelNames) -> bool:
    for path in masks:
        with suppress(InputError):  # it will be scored as a miss
            if len(names.marked(read_labels(path, names).voxels)) > 1:
                return True
    return False


def _chosen(labels: Volume, numbers: Sequence[int]) -> Mask:
    return np.isin(np.rint(labels.voxels) if labels.voxels.dtype.kind == "f" else labels.voxels, numbers)


class _Truth:
    def __init__(self, path: Path, names: LabelNames, scoring: Scoring) -> None:
        self._scoring, self.labels = scoring, upright(read_labels(path, names))
        self.image, self.message = self.labels.with_voxels(np.zeros_like(self.labels.voxels)), ""
        marked = sorted(names.marked(self.labels.voxels))
        self._numbers = marked if scoring.all_labels else [scoring.label] if scoring.label else _disc_numbers(names)
        self._numbers = self._numbers or marked
        self._others = {*marked, *names.names} - set(self._numbers)
        self._mask, self._looked_at = _chosen(self.labels, self._numbers), ~_chosen(self.labels, names.ignored)
        shown = self._mask.any(axis=(1, 2))
        self._traced = np.ones_like(shown)
        if shown.any() and self._looked_at.all():  # an ignore label says for itself what was not traced
            self._traced = traced_slices(shown, self.labels.spacing_mm[0], scoring.tracing)
        # One unbroken run may be all of a narrow disc, and leaving out what lies beside it would flatter the mask.
        unbroken = np.flatnonzero(shown)
        may_be_whole = len(unbroken) > 1 and np.ptp(unbroken) + 1 == len(unbroken)
        self._counted = self._traced | (may_be_whole and not scoring.labelled_slices)
        # Slices that stand apart make no surface in space.
        self._by_slice = scoring.labelled_slices or not (self._counted[1:] & self._counted[:-1]).any()

    def _predicted(self, path: Path, names: LabelNames) -> Mask:
        labels = read_labels(path, names).on_grid_of(self.labels)
        if labels is None:
            raise InputError("it is not on the grid of the true mask. Export it with that as the reference volume")
        marked = sorted(names.marked(labels.voxels))
        if self._scoring.all_labels:
            return _chosen(labels, marked)
        # Unless they are named, a lone label is the disc, and several are numbered as the truth's are.
        numbers = _disc_numbers(names) or (self._numbers if len(marked) > 1 else marked)
        if not names.meanings and len(marked) > 1 and not set(numbers) & set(marked):
            raise InputError(f"it has the labels {marked}, and none is the true mask's. Name them in a dataset.json")
        if not names.meanings and set(numbers) & self._others:
            raise InputError(
                f"its one label, {numbers[0]}, is not the disc's in the true mask. Name it in a dataset.json"
            )
        return _chosen(labels, numbers)

    def score(self, path: Path | None, names: LabelNames, overlay: Path) -> dict[str, Any]:
        scoring, drawn = self._scoring, np.zeros_like(self._mask)
        status, message = "ok" if path else "absent", self.message
        try:
            drawn = self._predicted(path, names) & self._looked_at if path else drawn
        except InputError as error:
            status, message = "failed", about(path, error)
        predicted, scaled = drawn & self._counted[:, None, None], not is_picture(self.labels)
        spacing = self.labels.spacing_mm * (1 if scaled else scoring.pixel_mm or 1)
        scores = (score_labelled_slices if self._by_slice else score_masks)(predicted, self._mask, spacing)
        caption = f"Dice {scores.dice:.2f}, IoU {scores.iou:.2f}"
        write_overlay(overlay, upright(self.image).voxels, predicted, self._mask, caption)
        return {
            **asdict(scores),
            **({} if scaled or scoring.pixel_mm else {"hd95_mm": np.nan, "assd_mm": np.nan}),
            "detected": float(scores.iou > scoring.settings.detection_iou) if self._mask.any() else np.nan,
            "missed": bool(self._mask.any() and not predicted.any()),
            **asdict(count_image(predicted, self._mask, scoring.settings)),
            "true_labels": "+".join(map(str, self._numbers)),
            "true_slices": int(self._mask.any(axis=(1, 2)).sum()),
            "predicted_slices": int(drawn.any(axis=(1, 2)).sum()),
            "partly_traced": not self._traced.all(),
            "slices_left_out": int((~self._counted).sum()),
            "beyond_partial_tracing": bool(drawn[~self._traced].any()),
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
        "leave out slices that seem untraced (--all-slices counts them)": scores["slices_left_out"] > 0,
        "count errors beside a narrow true disc (if only its middle was traced, give --labelled-slices)": (
            scores["beyond_partial_tracing"] & (scores["slices_left_out"] == 0)
        ),
        "name no patient, so each is tested as one": (scores["patient"] == scores["case"]) & (methods > 1),
    }
    return [f"{rows.sum()} of {len(scores)} scores {what}." for what, rows in applies.items() if rows.any()]
