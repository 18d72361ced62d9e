"""Small networks on bright bars (discs) and dark squares (condyles), from the command line and from Python."""

import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pydicom
import pytest
import torch
from PIL import Image

from anatomy.grid import SAGITTAL
from anatomy.volumes import read_volume, write_volume
from segmentation.crops import read_painted
from segmentation.datasets import read_dataset
from segmentation.encoder import Encoder
from segmentation.joint_pairs import read_joint_pairs
from segmentation.prediction import caveats, segment
from segmentation.settings import SegmentationSettings
from segmentation.storage import load_segmenter
from segmentation.training import Trainer, encode_dataset
from studies.cli import main
from studies.mri_models import train_into
from tests.segmentation.bars import STEPS_MM, joint, tiny_encoder, write_joints
from tmjlab.errors import InputError

QUICK = {"width": 4, "batch_size": 4, "epochs": 3, "least_steps_per_epoch": 3, "anchor_epochs": 1}


def dice(found, true):
    return 2 * (found & true).sum() / (found.sum() + true.sum())


def tmjlab(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["mri", *map(str, arguments)])
    return stop.value.code


def toml(path, settings):
    path.write_text("\n".join(f"segmentation.{key} = {json.dumps(value)}" for key, value in settings.items()))
    return path


@pytest.fixture(scope="module")
def encoder(tmp_path_factory):
    return tiny_encoder(tmp_path_factory.mktemp("encoder"), 0)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_joints(tmp_path_factory.mktemp("data"))


@pytest.fixture(scope="module")
def model(data, encoder, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    settings = QUICK | {"width": 8, "batch_size": 8, "least_steps_per_epoch": 60, "learning_rate": 0.02}
    options = "--encoder", encoder, "--settings", toml(folder / "settings.toml", settings)
    assert tmjlab("train", data, "-o", folder / "out", *options) == 0
    return folder / "out"


def test_masks_are_right_in_any_axis_order_and_pixel_size_and_keep_the_geometry(model, data, tmp_path):
    truths = {}
    for name, zoom, directions in [("a.nii.gz", 1, SAGITTAL), ("b.nrrd", 1, -np.eye(3)[::-1]), ("c.nii", 2, np.eye(3))]:
        image, truths[name] = (each.turned_to(directions) for each in joint(99, zoom=zoom))
        write_volume(image, tmp_path / "in" / name)
    (tmp_path / "in" / "broken.nii.gz").write_text("not a scan")
    assert tmjlab("predict", model, tmp_path / "in", data / "images" / "s0.nii.gz", "-o", tmp_path / "out") == 1
    for name, true in truths.items():
        found = read_volume(tmp_path / "out" / name)
        np.testing.assert_allclose([*found.steps_mm, found.origin_mm], [*true.steps_mm, true.origin_mm], atol=1e-4)
        assert min(dice(found.voxels == label, true.voxels == label) for label in (1, 2)) > 0.9
    table = pd.read_csv(tmp_path / "out" / "masks.csv", index_col="case")
    assert table["status"].to_dict() == {"a": "ok", "b": "ok", "broken": "failed", "c": "ok", "s0": "ok"}
    assert table["disc_mm3"]["c"] == pytest.approx(4 * 6 * 11, rel=0.1)
    assert all(words in table["message"]["a"] for words in ("generated", "MOL is unknown"))
    assert table["message"].str.contains("trained on this scan").tolist() == [False] * 4 + [True]
    assert {path.stem for path in (tmp_path / "out" / "overlays").iterdir()} == {"a", "b", "c", "s0"}


def test_a_picture_gets_a_mask_that_reads_back(model, tmp_path):
    image, labels = joint(98)
    Image.fromarray(image.voxels[2].clip(0, 255).astype(np.uint8)).save(tmp_path / "crop.jpg", quality=95)
    assert tmjlab("predict", model, tmp_path / "crop.jpg", "--mol", 1, "-o", tmp_path / "out") == 0
    assert dice(read_painted(tmp_path / "out" / "crop.png").voxels[0] == 1, labels.voxels[2] == 1) > 0.8


def test_nothing_is_replaced_and_no_other_encoder_or_plane_is_taken(model, data, encoder, tmp_path):
    before = (model / "model.safetensors").read_bytes()
    assert tmjlab("train", data, "-o", model) == tmjlab("predict", model, data / "images", "-o", data / "labels") == 2
    assert (model / "model.safetensors").read_bytes() == before
    with pytest.raises(InputError, match="other weights"):
        load_segmenter(model, encoder=tiny_encoder(tmp_path / "other", 1))
    with pytest.raises(InputError, match="not a finished model"):
        load_segmenter(data / "cases.csv")
    moved, (image, _) = load_segmenter(model, encoder=tiny_encoder(tmp_path / "moved", 0)), joint(0)
    assert moved.card.encoder.name == encoder
    with pytest.raises(InputError, match="coronal"):
        segment(moved, replace(image, steps_mm=np.roll(STEPS_MM, 1, axis=1)))
    assert "counts as unknown" in caveats(moved.card.model_copy(update={"mol_values": (False,)}), image, True)[1]


def test_an_interrupted_run_resumes_exactly_and_only_on_its_own_data(data, encoder, tmp_path):
    dataset, path = read_dataset(data), tmp_path / "checkpoint.safetensors"
    encoded = encode_dataset(replace(dataset, scans=dataset.scans[:3]), SegmentationSettings(encoder=encoder, **QUICK))
    unbroken = Trainer(encoded)
    unbroken.run()
    assert unbroken.network.point_head.correction.weight.any()

    def interrupt():
        raise KeyboardInterrupt

    broken = Trainer(encoded)
    with pytest.raises(KeyboardInterrupt):
        broken.run(path, interrupt)
    assert not broken.network.point_head.correction.weight.any()  # still warming up
    resumed = Trainer(encoded)
    resumed.run(path)
    torch.testing.assert_close(resumed.network.state_dict(), unbroken.network.state_dict(), rtol=0, atol=0)
    assert resumed.losses.tolist() == unbroken.losses.tolist()
    with pytest.raises(InputError, match="other data"):
        Trainer(encoded, [0, 1]).run(path)


def test_folds_never_learn_from_their_own_patients_and_share_the_features(data, encoder, tmp_path, monkeypatch):
    encoded, scored, features, dataset = [], [], Encoder.features, read_dataset(data)

    def counted(self, *arguments, **options):
        encoded.append(1)
        return features(self, *arguments, **options)

    def watched(segmenter, scan, mol):
        scored.append((len(segmenter.card.training_scans), " ".join(caveats(segmenter.card, scan, mol))))
        return np.zeros(scan.voxels.shape, np.uint8)

    monkeypatch.setattr(Encoder, "features", counted)
    monkeypatch.setattr("studies.mri_models.segment", watched)
    train_into(tmp_path, dataset, SegmentationSettings(encoder=encoder, **QUICK | {"epochs": 1}), folds=2)
    assert len(encoded) == len(scored) == 24
    assert all(learnt == 12 and "trained on this scan" not in message for learnt, message in scored)
    assert (pd.read_csv(tmp_path / "folds.csv").groupby("patient")["fold"].nunique() == 1).all()
    mask, image = (read_volume(folder / "s5.nii.gz") for folder in (tmp_path / "out_of_fold", data / "images"))
    np.testing.assert_allclose(mask.steps_mm, image.steps_mm)
    assert tmjlab("evaluate", tmp_path / "out_of_fold", data / "labels", "-o", tmp_path / "scores") == 0
    assert set(pd.read_csv(tmp_path / "scores" / "scores.csv")["fold"]) == {1, 2}


def test_the_displacement_classifier_with_masks_and_without(data, tmp_path):
    recipe = {"steps": 12, "batch_size": 8, "size_px": 32, "folds": 2, "pretrained": False}
    settings = toml(tmp_path / "settings.toml", {f"displacement.{key}": value for key, value in recipe.items()})
    pairs = read_joint_pairs(data, SegmentationSettings(displacement=recipe), data / "labels")
    assert [each.displaced for each in pairs] == [True, False] * 6
    assert all(each.slices[n][each.slices[n + 2] > 0.9].min() > 1 for each in pairs for n in (0, 1))

    masks = "--masks", data / "labels"
    assert tmjlab("displacement", "train", data, "-o", tmp_path / "model", "--settings", settings, *masks) == 0
    auroc = pd.read_csv(tmp_path / "model" / "auroc.csv", index_col="inputs")["auroc"]
    assert auroc.index.tolist() == ["images", "images_and_masks"]
    assert auroc.min() > 0.8
    assert tmjlab("displacement", "predict", tmp_path / "model", data, "-o", tmp_path / "out") == 2
    assert tmjlab("displacement", "predict", tmp_path / "model", data, "-o", tmp_path / "out", *masks) == 0
    scores = pd.read_csv(tmp_path / "out" / "displacement.csv")
    assert scores["seen_in_training"].all()
    assert scores["score"][::2].min() > scores["score"][1::2].max()


def test_training_and_prediction_need_no_native_engine_and_scores_no_torch():
    engines = "{'dolfinx', 'opensim', 'pyvista', 'vtkmodules'}"
    code = "import sys, studies.settings, studies.mri_scores, studies.mri_positions; assert 'torch' not in sys.modules;"
    code += f"import studies.mri_models; sys.exit(len({engines} & set(sys.modules)))"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


def write_dicom(folder, volume, series):
    folder.mkdir(parents=True, exist_ok=True)
    for number, pixels in enumerate(volume.voxels):
        tags = pydicom.Dataset()
        tags.SOPClassUID, tags.Modality = pydicom.uid.MRImageStorage, "MR"
        tags.SeriesInstanceUID, tags.SeriesNumber, tags.InstanceNumber = f"1.2.{series}", series, number + 1
        tags.ImageOrientationPatient, tags.PixelSpacing = [0, 1, 0, 0, 0, -1], [0.5, 0.5]
        tags.ImagePositionPatient = volume.to_lps(np.array([number, 0, 0])).tolist()
        tags.set_pixel_data(pixels.astype(np.int16), "MONOCHROME2", 16)
        tags.compress(pydicom.uid.RLELossless)
        tags.save_as(folder / f"IM{series}{number}", enforce_file_format=True)


def test_each_stack_of_a_dicom_folder_finds_its_labels_and_gets_its_mask(model, tmp_path):
    truths = {}
    for series, (name, x_mm) in enumerate([("p_1", 50), ("p_2", 50), ("p_right", -70)], start=1):
        image, truths[name] = (replace(each, origin_mm=np.array([x_mm, 0, 0])) for each in joint(series, series == 2))
        write_dicom(tmp_path / "images" / "p", image, series)
        write_volume(truths[name], tmp_path / "labels" / f"{name}.nrrd")
    scans = read_dataset(tmp_path, classes=["disc", "condyle"]).scans
    assert [(scan.case, scan.patient) for scan in scans] == [(name, "p") for name in truths]
    assert all(scan.image.voxels[scan.labels == 1].mean() > 190 for scan in scans)
    assert tmjlab("predict", model, tmp_path / "images", "-o", tmp_path / "out") == 0
    assert pd.read_csv(tmp_path / "out" / "masks.csv")["centre_left_mm"].tolist() == [60, 60, -60]
    assert dice(read_volume(tmp_path / "out" / "p_2.nii.gz").voxels == 1, truths["p_2"].voxels == 1) > 0.9
    write_volume(truths["p_right"], tmp_path / "labels" / "p_condyle.nrrd")
    with pytest.raises(InputError, match="drawn on the same stack"):
        read_dataset(tmp_path)
    (tmp_path / "labels" / "p_1.nrrd").rename(tmp_path / "labels" / "p_left.nrrd")
    with pytest.raises(InputError, match="fit the stacks 1 and 2"):
        read_dataset(tmp_path)


def test_masks_are_scored_in_their_own_numbering_and_not_the_truths(model, tmp_path):
    image, labels = joint(50)
    write_volume(image, tmp_path / "scan.nrrd")
    swapped = np.array([0, 2, 1], np.uint8)[labels.voxels]
    write_volume(image.with_voxels(swapped), tmp_path / "labels" / "scan.nrrd")
    (tmp_path / "dataset.json").write_text('{"labels": {"condyle": 1, "disc": 2}}')
    assert tmjlab("predict", model, tmp_path / "scan.nrrd", "-o", tmp_path / "masks") == 0
    assert tmjlab("evaluate", tmp_path / "masks", tmp_path / "labels", "-o", tmp_path / "out") == 0
    assert pd.read_csv(tmp_path / "out" / "scores.csv")["dice"][0] > 0.7
