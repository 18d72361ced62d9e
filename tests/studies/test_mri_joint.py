"""The commands that score masks, read positions and take an MRI to the joint model."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from anatomy.grid import SAGITTAL, Volume
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.volumes import read_volume, write_volume
from segmentation.datasets import read_dataset
from segmentation.generated import generate_patient
from segmentation.joint_settings import MriJointSettings
from segmentation.masks import label_points_mm
from segmentation.settings import PLAIN, SegmentationSettings
from segmentation.storage import save_segmenter
from segmentation.training import train
from segmentation.transforms import read_transform, write_transform
from studies.cli import main
from studies.stages.mri import measure_discs

NAME = "generated-0-001"


def tmjlab(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main([str(each) for each in arguments])
    return stopped.value.code


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    assert tmjlab("mri", "generate", "-n", 2, "--normal", "-o", folder) == 0
    return folder


def labels_of(data, scan="left-closed"):
    return data / "labels" / f"{NAME}-{scan}.nii.gz"


def test_methods_are_scored_and_compared(data, tmp_path):
    good, poor, out = tmp_path / "good", tmp_path / "poor", tmp_path / "out"
    for number, path in enumerate(sorted((data / "labels").iterdir())):
        labels = read_volume(path)
        write_volume(labels.turned_to(np.eye(3)), good / path.name.replace(".nii.gz", "_0000.nrrd"))
        shifted = labels.with_voxels(np.roll(labels.voxels == 1, 2, axis=1) * np.uint8(255 * (number != 1)))
        if number:
            write_volume(replace(shifted, origin_mm=shifted.origin_mm + 5 * (number == 2)), poor / path.name)
    assert tmjlab("mri", "evaluate", good, data / "labels", "--against", poor, "-o", out) == 1

    scores = pd.read_csv(out / "scores.csv").set_index("method")
    assert scores.loc["good", ["dice", "cldice", "iou", "hd95_mm", "assd_mm"]].eq([1, 1, 1, 0, 0]).all(axis=None)
    assert scores.loc["poor", "status"].tolist()[:4] == ["absent", "ok", "failed", "ok"]
    assert scores.loc["poor", "missed"].tolist() == [True] * 3 + [False] * 5
    assert scores.loc["poor", "hd95_mm"].iloc[:3].min() > 60 > 2 > scores.loc["poor", "hd95_mm"].iloc[3:].max()
    assert pd.read_csv(out / "paired_tests.csv")["patients"].eq(2).all()
    joints = pd.read_csv(out / "joints.csv").set_index(["method", "joint_class", "site"])
    assert joints.loc[("good", "normal", "all"), ["joints", "assigned"]].tolist() == [4, 4]
    sites = pd.read_csv(out / "sites.csv").set_index(["method", "measure", "site"])
    assert sites.loc[("poor", "dice", "B"), "mean"] == pytest.approx(scores.loc["poor", "dice"].iloc[4:].mean())
    assert len(list((out / "overlays" / "poor").iterdir())) == 8
    assert tmjlab("mri", "evaluate", good, data / "labels", "-o", out) == 2


def test_a_trainees_painted_tracing(tmp_path):
    for name, end in (("true", 80), ("trainee", 72)):
        picture = np.random.default_rng(0).integers(60, 120, (128, 128, 1), np.uint8).repeat(3, axis=2)
        picture[48:64, 32:end] = 255, 0, 0
        Image.fromarray(picture).save(tmp_path / f"{name}.jpg", quality=90)
    files = tmp_path / "trainee.jpg", tmp_path / "true.jpg"
    assert tmjlab("mri", "evaluate", *files, "-o", tmp_path / "bare") == 0
    assert tmjlab("mri", "evaluate", *files, "--pixel-mm", 0.25, "-o", tmp_path / "scaled") == 0
    bare, scaled = (pd.read_csv(tmp_path / each / "scores.csv").iloc[0] for each in ("bare", "scaled"))
    assert (bare["iou"], bare["true_positive"]) == pytest.approx((40 / 48, 1), abs=0.01)
    assert np.isnan(bare["hd95_mm"])
    assert scaled["hd95_mm"] == pytest.approx(2)


def test_positions_of_a_folder_a_pair_and_points(data, tmp_path, capsys):
    assert tmjlab("mri", "position", data / "labels", "-o", tmp_path / "all") == 0
    assert pd.read_csv(tmp_path / "all" / "joints.csv")["joint_class"].tolist() == ["normal"] * 4
    pair = labels_of(data), "--open", labels_of(data, "left-open")
    assert tmjlab("mri", "position", *pair, "-o", tmp_path / "pair") == 0
    joint = pd.read_csv(tmp_path / "pair" / "joints.csv").iloc[0]
    assert joint[["side", "closed", "open"]].tolist() == ["left", "normal", "normal"]

    labels, disc = read_volume(labels_of(data)), tmp_path / "disc.nrrd"
    write_volume(labels.with_voxels(labels.voxels == 1), disc)
    assert tmjlab("mri", "position", disc, "-o", tmp_path / "none") == 2
    assert "give its centre and the eminence's crest" in capsys.readouterr().err
    centre = label_points_mm(labels, 1).mean(axis=0) + np.array([0, 2, -5])
    points = [f"{each:.1f}" for each in (*centre, *(centre + np.array([0, -15, -2])))]
    options = f"--centre={','.join(points[:3])}", f"--crest={','.join(points[3:])}"
    (tmp_path / "t.csv").write_text(f"case,centre_x,centre_y,centre_z,crest_x,crest_y,crest_z\ndisc,{','.join(points)}")
    for out, given in (("options", options), ("table", ("--table", tmp_path / "t.csv"))):
        assert tmjlab("mri", "position", disc, *given, "-o", tmp_path / out) == 0
        row = pd.read_csv(tmp_path / out / "positions.csv").iloc[0]
        assert row[["read_from", "disc_position"]].tolist() == ["points", "normal"]


@pytest.fixture(scope="module")
def untrained(data, tmp_path_factory):
    settings = SegmentationSettings(**PLAIN, width=2, epochs=1, least_steps_per_epoch=1)
    dataset, path = read_dataset(data), tmp_path_factory.mktemp("model") / "model.safetensors"
    save_segmenter(train(replace(dataset, scans=dataset.scans[:1]), settings), path)
    return path


@pytest.fixture
def model(untrained, monkeypatch):
    """It is given labels for scans, and returns them."""
    monkeypatch.setattr("segmentation.prediction.segment", lambda segmenter, scan, mol: scan.voxels)
    return untrained


def test_a_joint_that_cannot_be_used_is_refused_and_not_made_generic(data, model, tmp_path):
    mandible, true = load_mandible(data / "mandibles" / f"{NAME}.ply"), data / "transforms" / f"{NAME}.tfm"
    write_transform(read_transform(true).inv(), tmp_path / "inverse.tfm")

    def measured(mri, transform):
        return measure_discs(mandible, mri, model, None, transform, MriJointSettings(), tmp_path)

    one = measured(labels_of(data, "right-closed"), true)
    assert (list(one.discs), one.refused, one.rows[0]["registration"]) == (["right"], {}, "transform")
    for side, shift_mm in (("left", 0), ("right", -5)):
        labels = read_volume(labels_of(data, f"{side}-closed"))
        write_volume(
            replace(labels, origin_mm=labels.origin_mm + np.array([shift_mm, 0, 0])), tmp_path / "wide" / f"{side}.nrrd"
        )
    assert ["further apart" in cause for cause in measured(tmp_path / "wide", None).refused.values()] == [True] * 2
    inverted = measured(tmp_path / "wide", tmp_path / "inverse.tfm")
    assert not inverted.discs
    assert all("inverse fits" in inverted.refused[side] for side in ("left", "right"))
    assert "mouth is not closed" in measured(labels_of(data, "left-open"), None).refused["left"]


def test_a_displaced_disc_is_read_and_kept_from_contact(model, tmp_path):
    patient = generate_patient(np.random.default_rng(0), kind="reducing")
    write_volume(patient.scans[0].labels, tmp_path / "scan.nrrd")
    mandible = mandible_from_surface(patient.mandible)
    refused, generic, solved = (
        measure_discs(
            mandible, tmp_path / "scan.nrrd", model, None, None, MriJointSettings(displaced_disc=each), tmp_path
        )
        for each in ("refuse", "generic", "solve")
    )
    assert refused.rows[0]["joint_class"] == "displaced_reduction_unknown"
    assert [(list(each.discs), list(each.refused)) for each in (refused, generic, solved)] == [
        ([], ["left"]),
        ([], []),
        (["left"], []),
    ]
    assert any("generic disc stands in" in flag for flag in generic.flags)


def test_a_shift_of_the_head_is_no_open_mouth_and_a_localiser_is_left_out(model, tmp_path):
    patient = generate_patient(np.random.default_rng(0), kind="reducing")
    closed = patient.scans[0].labels
    shifted = replace(closed, origin_mm=closed.origin_mm + np.array([0, -2.4, -1.8]))
    midline = replace(closed, voxels=0 * closed.voxels, origin_mm=closed.origin_mm - closed.centre_mm * [1, 0, 0])
    thick = replace(closed, voxels=0 * closed.voxels[::3], steps_mm=closed.steps_mm * [[3], [1], [1]])
    for number, scan in enumerate((closed, shifted, midline, thick)):
        write_volume(scan, tmp_path / "Müller" / f"{number}.nrrd")
    mandible = mandible_from_surface(patient.mandible)
    result = measure_discs(mandible, tmp_path / "Müller", model, False, None, MriJointSettings(), tmp_path)
    assert [row["joint_class"] for row in result.rows] == ["displaced_reduction_unknown"]
    assert all(any(words in flag for flag in result.flags) for words in ("shift of the head", "left out", "displaced"))
    assert "Müller" not in repr(result)


def test_a_bone_is_not_scored_as_the_disc(data, tmp_path):
    labels = read_volume(labels_of(data)).sagittal()
    write_volume(labels.with_voxels(labels.voxels * (labels.voxels == 2)), tmp_path / "condyle.nrrd")
    assert tmjlab("mri", "evaluate", tmp_path / "condyle.nrrd", labels_of(data), "-o", tmp_path / "bone") == 2
    assert pd.read_csv(tmp_path / "bone" / "scores.csv")["missed"].all()

    write_volume(labels, unnamed := tmp_path / "unnamed.nrrd")
    assert tmjlab("mri", "evaluate", unnamed, unnamed, "-o", tmp_path / "unsaid") == 2
    for label, scored in (("1", "1"), ("all", "1+2+3")):
        assert tmjlab("mri", "evaluate", unnamed, unnamed, "--label", label, "-o", tmp_path / label) == 0
        row = pd.read_csv(tmp_path / label / "scores.csv", dtype={"true_labels": str}).iloc[0]
        assert (row["true_labels"], row["dice"]) == (scored, 1)


@pytest.mark.parametrize(("traced", "by_slice"), [([4], True), ([2, 4, 6], True), ([3, 4, 5], False)])
def test_untraced_slices_are_left_out_of_a_score_unless_the_disc_may_be_whole(tmp_path, traced, by_slice):
    """Seven slices of a bar are predicted, a fifth too short."""
    predicted, true = np.zeros((2, 9, 20, 30), bool)
    predicted[1:8, 5:15, 5:21], true[traced, 5:15, 5:25] = True, True
    files = tmp_path / "predicted.nrrd", tmp_path / "true.nrrd"
    for voxels, path in zip((predicted, true), files, strict=True):
        write_volume(Volume(voxels, np.zeros(3), SAGITTAL * [[3], [0.5], [0.5]]), path)

    def scored(*options):
        assert tmjlab("mri", "evaluate", *files, *options, "-o", tmp_path / f"out{options}") == 0
        return pd.read_csv(tmp_path / f"out{options}" / "scores.csv").iloc[0]

    default, alone, whole = scored(), scored("--labelled-slices"), scored("--all-slices")
    assert alone["dice"] == pytest.approx(2 * 16 / (16 + 20))
    assert whole["dice"] == pytest.approx(2 * 16 * len(traced) / (7 * 16 + 20 * len(traced)))
    assert default["partly_traced"]
    assert default[["dice", "assd_mm"]].equals((alone if by_slice else whole)[["dice", "assd_mm"]])
