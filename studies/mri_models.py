"""The folders that `tmjlab mri train` and `tmjlab mri predict` write."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from pydicom.misc import is_dicom

from anatomy.volumes import Volume, is_volume_file, write_volume
from segmentation.cases import about, case_name, read_cases, row_of
from segmentation.crops import is_picture_file
from segmentation.label_names import write_label_names
from segmentation.labelled import Dataset, patient_folds
from segmentation.overlays import write_overlay
from segmentation.planes import is_picture, upright
from segmentation.prediction import caveats, segment
from segmentation.scan_files import is_series, list_scans, read_scans
from segmentation.settings import SegmentationSettings
from segmentation.storage import MODEL_FILE, Segmenter, save_segmenter
from segmentation.training import Trainer, encode_dataset
from tmjlab.errors import InputError, listing
from tmjlab.files import atomic_path, require_empty
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

CHECKPOINTS = "tmjlab-checkpoints"
MASKS_TABLE = "masks.csv"
MASK_COLUMNS = ["case", "status", "mask", "centre_left_mm", "mol", "disc_voxels", "disc_mm3", "message"]
GENERATED = "Model trained on generated images"


def require_empty_or_unfinished(out: Path) -> None:
    if not any((out / CHECKPOINTS).glob("*.safetensors")):
        require_empty(out)


def train_into(out: Path, dataset: Dataset, settings: SegmentationSettings, folds: int | None = None) -> Segmenter:
    """The model of all the scans and, with `folds`, each scan's mask from a model that never saw its patient.

    An interrupted run resumes from its last epoch.
    """
    require_empty_or_unfinished(out)
    scans = dataset.scans
    fold_of = np.zeros(len(scans), int)
    if folds:
        strata = [(scan.site, scan.mol) for scan in scans]
        fold_of = patient_folds([scan.patient for scan in scans], strata, folds, settings.seed) + 1
    with progress_bar("Preparing slices", len(scans)) as advance:
        data = encode_dataset(dataset, settings, advance)

    def fit(name: str, chosen: Sequence[int] | None) -> tuple[Segmenter, list[float]]:
        with progress_bar(f"Epochs ({name})", settings.epochs) as advance:
            trainer = Trainer(data, chosen)
            segmenter = trainer.run(out / CHECKPOINTS / f"{name}.safetensors", advance)
        return segmenter, trainer.losses.tolist()

    # First, since its checkpoint is the one that tells a run on other data from this one.
    segmenter, losses = fit("all", None)
    for fold in range(1, (folds or 0) + 1):
        held_out = fit(f"fold-{fold}-of-{folds}", np.flatnonzero(fold_of != fold).tolist())[0]
        for scan in (scans[number] for number in np.flatnonzero(fold_of == fold)):
            suffix = ".png" if is_picture(scan.image) else ".nii.gz"
            _write_mask(
                held_out, scan.as_stored, scan.mol, out / "out_of_fold" / f"{scan.case}{suffix}", scan.labels == 1
            )
    if folds:
        rows = {"case": [scan.case for scan in scans], "patient": [scan.patient for scan in scans], "fold": fold_of}
        write_table(pd.DataFrame(rows), out / "folds.csv")
        write_label_names(out / "out_of_fold", dataset.classes, dataset.generated)
    write_table(pd.DataFrame({"epoch": range(1, len(losses) + 1), "loss": losses}), out / "losses.csv")
    save_segmenter(segmenter, out / MODEL_FILE)
    for checkpoint in (out / CHECKPOINTS).iterdir():
        checkpoint.unlink()
    (out / CHECKPOINTS).rmdir()
    return segmenter


def predict_into(
    out: Path, segmenter: Segmenter, images: Sequence[Path], mol: bool | None = None, table: Path | None = None
) -> pd.DataFrame:
    """A mask and an overlay for each scan, and masks.csv. A scan that fails stops no other."""
    require_empty(out)
    paths, cases = [each for path in images for each in _scans_in(path)], read_cases(table) if table else None
    names = Counter(case_name(path).casefold() for path in paths)
    if repeats := [f"{count} images are called {name}. Rename one." for name, count in names.items() if count > 1]:
        raise InputError(listing(repeats))
    rows: list[dict[str, object]] = []
    with progress_bar("Segmenting", len(paths)) as advance:
        for path in paths:
            try:
                stacks = read_scans(path)
            except InputError as error:
                stacks = []
                rows.append({"case": case_name(path), "status": "failed", "message": str(error)})
            for number, stack in enumerate(stacks, start=1):
                case = case_name(path) + (f"_{number}" if len(stacks) > 1 else "")
                rows.append(_predict_one(segmenter, stack, path, case, mol, cases, out))
            advance()
    masks = pd.DataFrame(rows, columns=MASK_COLUMNS)
    masks["trained_on_generated"] = segmenter.card.trained_on_generated
    write_table(masks, out / MASKS_TABLE)
    write_label_names(out, segmenter.card.classes, segmenter.card.trained_on_generated)
    return masks


def _scans_in(path: Path) -> list[Path]:
    """A folder with DICOM files in it is one series, and any other stands for each scan that it holds."""
    if not path.exists():
        raise InputError(f"{path}: not found. Give NIfTI, NRRD, JPEG or PNG files, or folders of them or of DICOM.")
    one_scan = not path.is_dir() or any(each.is_file() and is_dicom(each) for each in path.iterdir())
    return (not one_scan and list_scans(path)) or [path.resolve() if path.name in ("", "..") else path]


def _predict_one(
    segmenter: Segmenter, scan: Volume, path: Path, case: str, mol: bool | None, cases: pd.DataFrame | None, out: Path
) -> dict[str, object]:
    name = path.name if is_volume_file(path) else case + (".png" if is_picture_file(path) else ".nii.gz")
    try:
        row = row_of(cases, case, series=is_series(path))
        mol = bool(row["mol"]) if "mol" in row else mol
        if (out / name).exists():
            raise InputError(f"another scan's mask is called {name}. Rename one of the two")
        disc_voxels = _write_mask(segmenter, scan, mol, out / name)
    except InputError as error:
        return {"case": case, "status": "failed", "message": about(case, error)}
    return {
        "case": case,
        "status": "ok",
        "mask": name,
        "centre_left_mm": scan.centre_mm[0] if scan.oriented else None,  # tells the two joints of a series apart
        "mol": "unknown" if mol is None else int(mol),
        "disc_voxels": disc_voxels,
        "disc_mm3": None if is_picture(scan) else disc_voxels * scan.spacing_mm.prod(),
        "message": " ".join(["No disc was found."] * (not disc_voxels) + caveats(segmenter.card, scan, mol)),
    }


def _write_mask(
    segmenter: Segmenter, scan: Volume, mol: bool | None, path: Path, truth: np.ndarray | None = None
) -> int:
    """Returns the number of the disc's voxels. `truth` is for an upright scan."""
    mask = scan.with_voxels(segment(segmenter, scan, mol))
    if is_picture_file(path):
        picture = Image.fromarray(mask.voxels[0])
        picture.putpalette([0, 0, 0, 255, 255, 255, 160, 160, 160, 80, 80, 80])  # labels 1 to 3 would look black
        with atomic_path(path) as partial:
            picture.save(partial)
    else:
        write_volume(mask, path)
    overlay, caption = (
        path.parent / "overlays" / f"{case_name(path)}.png",
        GENERATED * segmenter.card.trained_on_generated,
    )
    write_overlay(overlay, upright(scan).voxels, upright(mask).voxels, truth, caption)
    return int((mask.voxels == 1).sum())
