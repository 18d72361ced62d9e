import numpy as np
import pandas as pd
import pytest
import torch
from safetensors.torch import save_file
from torchmetrics.image.kid import poly_mmd

from cbct_synthesis.features import inception_backbone, load_encoder
from cbct_synthesis.scores import score
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import InputError


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape))


def test_fid_of_a_scaled_and_shifted_set_is_the_closed_form():
    real = normal(0, 100, 4)
    real -= real.mean(dim=0)
    assert score(real, 3 * real + 2, np.arange(100)).fid == pytest.approx(
        4 * 2**2 + (3 - 1) ** 2 * real.var(dim=0).sum()
    )


def test_a_lost_mode_lowers_recall_and_a_false_one_precision():
    both = normal(0, 200, 2) + 50 * (torch.arange(200)[:, None] % 2)
    one = normal(1, 200, 2)
    lost, false = score(both, one, np.arange(200)), score(one, both, np.arange(200))
    assert (lost.precision, lost.recall) == pytest.approx((1, 0.5), abs=0.1)
    assert (false.precision, false.recall) == pytest.approx((0.5, 1), abs=0.1)
    assert lost.kid == pytest.approx(float(poly_mmd(both, one)))


def test_kids_standard_error_is_its_spread_over_new_patients():
    patients, kids, errors = np.arange(120) // 6, [], []
    for seed in range(0, 600, 3):
        real = 0.8 * normal(seed, 20, 16)[patients] + 0.6 * normal(seed + 1, 120, 16)
        synthetic = normal(seed + 2, 120, 16) + 0.5
        found = score(real, synthetic, patients)
        kids.append(found.kid)
        errors.append(found.kid_se)
    assert np.mean(errors) == pytest.approx(np.std(kids), rel=0.2)


def test_cutting_each_patient_more_densely_changes_no_score(monkeypatch):
    """Were a patient's slices paired, a perfect model would get a precision of 0 and a KID well above 0."""
    monkeypatch.setattr("cbct_synthesis.scores.ROWS_AT_ONCE", 32)
    people, synthetic, patients = normal(0, 20, 8), normal(1, 100, 8), np.arange(100) // 5
    sparse, dense = score(people, synthetic, np.arange(20), 1), score(people[patients], synthetic, patients, 1)
    assert (dense.kid, dense.kid_se, dense.precision) == pytest.approx((sparse.kid, sparse.kid_se, sparse.precision))
    assert abs(dense.kid) < 0.2 < float(poly_mmd(people[patients], synthetic))
    assert dense.precision > 0.5


def test_radimagenet_weights_are_loaded_and_named(tmp_path):
    """The weights are random, in the layout of the published file."""
    weights = inception_backbone().state_dict()
    assert {"backbone.0.conv.weight", "backbone.17.branch_pool.conv.weight"} <= set(weights)
    save_file(weights, path := tmp_path / "InceptionV3.safetensors")
    encoder = load_encoder(SynthesisSettings(encoder=str(path), device="cpu"), 64)
    assert encoder.name.startswith("RadImageNet")
    assert encoder.features(np.zeros((1, 64, 64), np.uint8)).shape == (1, 2048)
    torch.save(weights, path)  # a pickle is not opened
    with pytest.raises(InputError, match="not the weights"):
        load_encoder(SynthesisSettings(encoder=str(path)), 64)


def test_samples_of_the_wrong_view_score_worse(cbct, slices, tiny, tmp_path):
    rows = pd.read_csv(slices / "slices.csv").query("split == 'train'")
    rows["file"] = [str(slices / file) for file in rows["file"]]
    for name, views in (("right", {}), ("wrong", {"sagittal": "coronal", "coronal": "sagittal"})):
        (tmp_path / name).mkdir()
        rows[["file", "view"]][len(views) :].replace(views).to_csv(tmp_path / name / "samples.csv", index=False)
    options = ("--encoder", tiny.encoder, "-o", tmp_path / "out")
    status, said = cbct("evaluate", tmp_path / "right", slices, tmp_path / "wrong", *options)
    assert (status, "tiny-dino at 112 px" in said) == (0, True)
    table = pd.read_csv(tmp_path / "out" / "scores.csv").set_index(["samples", "view"])
    assert set(table["encoder"]) == {"tiny-dino at 112 px"}
    assert set(table["test_patients"]) == {4}
    assert set(table["n_samples"].xs("coronal", level="view")) == {28}  # two were left out of one folder
    assert (table.loc["wrong", ["fid", "kid"]] > table.loc["right", ["fid", "kid"]]).all(axis=None)
    assert table.loc["right", "view_agreement"].min() > 0.8 > 0.2 > table.loc["wrong", "view_agreement"].max()
    assert table["fid"]["right", "sagittal"] == pytest.approx(table["fid"]["(training slices)", "sagittal"])

    (external := tmp_path / "external").mkdir()
    rows.assign(split="test").to_csv(external / "slices.csv", index=False)
    assert cbct("evaluate", external, tmp_path / "right", *options[:3], tmp_path / "again")[0] == 0
    assert set(pd.read_csv(tmp_path / "again" / "scores.csv")["samples"]) == {"right"}
