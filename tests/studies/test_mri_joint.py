"""The commands that score masks, read positions and take an MRI to the joint model."""

import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.surfaces import read_surface
from anatomy.volumes import read_volume, write_volume
from segmentation.generated import generate_patient
from segmentation.joint_settings import MriJointSettings
from segmentation.masks import label_points_mm
from segmentation.transforms import read_transform, write_transform
from studies.cli import main
from studies.stages.mri import measure_discs

NAME = "generated-0-001"
QUICK = """
[segmentation]
width = 8
epochs = 3
least_steps_per_epoch = 80
batch_size = 6
learning_rate = 0.01
augment = false
[protocol]
bite_forces_n = [11]
constant_loads_n = []
[contact]
mesh_size_mm = 1.0
"""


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


def test_a_disc_lands_in_the_mandibles_coordinates(data, tmp_path):
    assert tmjlab("mri", "disc", labels_of(data), data / "mandibles" / f"{NAME}.ply", "-o", tmp_path) == 0
    true, found = map(read_transform, (data / "transforms" / f"{NAME}.tfm", tmp_path / "transform_left.tfm"))
    disc = label_points_mm(read_volume(labels_of(data)), 1)
    np.testing.assert_allclose(found.apply(disc), true.apply(disc), atol=0.3)
    written = read_surface(tmp_path / "disc_left.stl").points_mm
    np.testing.assert_allclose(written.mean(axis=0), true.apply(disc).mean(axis=0), atol=1.0)


@pytest.fixture(scope="module")
def model(data, tmp_path_factory):
    """So small a training can only learn the scans that it is then used on. That tests the chain, not the network."""
    folder = tmp_path_factory.mktemp("model")
    (folder / "quick.toml").write_text(QUICK)
    own = shutil.ignore_patterns("*-002*", "cases.csv")
    shutil.copytree(data, folder / "data", ignore=own)
    settings = "--settings", folder / "quick.toml"
    assert tmjlab("mri", "train", folder / "data", "--plain", *settings, "-o", folder / "model") == 0
    return folder / "model"


def test_an_mri_reaches_contact(data, model, tmp_path):
    cohort = pd.read_csv(data / "cohort.csv").head(1)
    cohort.assign(mandible=data / cohort["mandible"][0], mri=data / cohort["mri"][0]).to_csv(tmp_path / "c.csv")
    options = "--stages", "contact", "--workers", 1, "--settings", model.parent / "quick.toml"
    assert tmjlab("run", tmp_path / "c.csv", "--mri-model", model, *options, "-o", tmp_path / "out") == 0
    contact, mri = (pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("contact", "mri"))
    assert contact["joint_geometry"].tolist() == ["measured_disc"] * 2
    assert contact["contact_area_mm2"].between(10, 150).all()
    assert mri[["joint_class", "disc_position_open", "registration"]].eq(["normal", "normal", "condyle"]).all(axis=None)
    assert mri["model_trained_on_generated"].all()
    assert "not a clinical model" in (tmp_path / "out" / "checks.csv").read_text()


def test_a_joint_that_cannot_be_used_is_refused_and_not_made_generic(data, model, tmp_path):
    mandible, true = load_mandible(data / "mandibles" / f"{NAME}.ply"), data / "transforms" / f"{NAME}.tfm"
    write_transform(read_transform(true).inv(), tmp_path / "inverse.tfm")

    def measured(mri, transform):
        return measure_discs(mandible, mri, model, None, transform, MriJointSettings(), tmp_path)

    one = measured(data / "images" / f"{NAME}-right-closed.nii.gz", true)
    assert (list(one.discs), one.refused, one.rows[0]["registration"]) == (["right"], {}, "transform")
    inverted = measured(data / "scans" / NAME, tmp_path / "inverse.tfm")
    assert not inverted.discs
    assert all("inverse fits" in inverted.refused[side] for side in ("left", "right"))
    assert "mouth is not closed" in measured(data / "images" / f"{NAME}-left-open.nii.gz", None).refused["left"]


def test_a_displaced_disc_is_read_and_kept_from_contact(model, tmp_path, monkeypatch):
    patient = generate_patient(np.random.default_rng(0), kind="reducing")
    write_volume(patient.scans[0].labels, tmp_path / "scan.nrrd")
    monkeypatch.setattr("segmentation.prediction.segment", lambda segmenter, scan, mol: scan.voxels)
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


def test_a_shift_of_the_head_is_no_open_mouth_and_a_localiser_is_left_out(model, tmp_path, monkeypatch):
    patient = generate_patient(np.random.default_rng(0), kind="reducing")
    closed = patient.scans[0].labels
    shifted = replace(closed, origin_mm=closed.origin_mm + np.array([0, -2.4, -1.8]))
    midline = replace(closed, voxels=0 * closed.voxels, origin_mm=closed.origin_mm - closed.centre_mm * [1, 0, 0])
    for number, scan in enumerate((closed, shifted, midline)):
        write_volume(scan, tmp_path / "Müller" / f"{number}.nrrd")
    monkeypatch.setattr("segmentation.prediction.segment", lambda segmenter, scan, mol: scan.voxels)
    mandible = mandible_from_surface(patient.mandible)
    result = measure_discs(mandible, tmp_path / "Müller", model, False, None, MriJointSettings(), tmp_path)
    assert [row["joint_class"] for row in result.rows] == ["displaced_reduction_unknown"]
    assert all(any(words in flag for flag in result.flags) for words in ("shift of the head", "left out", "displaced"))
    assert "Müller" not in repr(result)


def test_a_bone_is_not_scored_as_the_disc_and_a_partial_tracing_is_marked(data, tmp_path):
    labels = read_volume(labels_of(data)).sagittal()
    write_volume(labels.with_voxels(labels.voxels * (labels.voxels == 2)), tmp_path / "condyle.nrrd")
    assert tmjlab("mri", "evaluate", tmp_path / "condyle.nrrd", labels_of(data), "-o", tmp_path / "bone") == 2
    assert pd.read_csv(tmp_path / "bone" / "scores.csv")["missed"].all()

    disc = (labels.voxels == 1).astype(np.uint8)
    files = tmp_path / "whole.nrrd", tmp_path / "part.nrrd"
    write_volume(labels.with_voxels(disc), files[0])
    disc[::2] = 0
    write_volume(labels.with_voxels(disc), files[1])
    for out, options in (("plain", ()), ("slices", ("--labelled-slices",))):
        assert tmjlab("mri", "evaluate", *files, *options, "-o", tmp_path / out) == 0
        row = pd.read_csv(tmp_path / out / "scores.csv").iloc[0]
        assert (row["beyond_partial_tracing"], row["dice"] == 1) == (not options, bool(options))
