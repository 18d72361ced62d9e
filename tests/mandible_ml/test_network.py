import json
from dataclasses import replace

import numpy as np
import pytest
import safetensors.torch
import torch
from hypothesis import given
from hypothesis import strategies as st

from anatomy.generated import JawShape, generate_jaw
from anatomy.meshes import enclosed_volume
from mandible_ml.network import MandibleNet
from mandible_ml.saliency import score, views_of
from mandible_ml.settings import PLAIN_NETWORK, ClassifierSettings
from mandible_ml.sparse import link, output_cells, sparse_convolution, to_volumes
from mandible_ml.storage import Classifier, ModelCard, load_classifier, save_classifier
from mandible_ml.training import train
from mandible_ml.voxels import batch, bone_points, random_view
from mandible_ml.zones import zones_of
from tmjlab.errors import InputError

COARSE = ClassifierSettings(voxel_mm=5, steps=10, batch_size=4, views=2, device="cpu")


@pytest.fixture(scope="module")
def surfaces():
    return [generate_jaw(JawShape(size=size)).surface for size in (0.8, 1.3)]


@pytest.fixture(scope="module")
def bones(surfaces):
    return [bone_points(surface, COARSE) for surface in surfaces]


@pytest.fixture(scope="module")
def network(bones):
    return train(bones, np.array([True, False]), COARSE, np.random.default_rng(0))


@given(st.integers(0, 1000), st.sampled_from([1, 2]), st.booleans())
def test_sparse_convolution_and_its_gradients_equal_torchs(seed, stride, grow):
    torch.manual_seed(seed)
    cells = np.argwhere(np.random.default_rng(seed).random((3, 9, 6, 7)) < 0.4).astype(np.int32, order="C")
    values, weight = torch.randn(len(cells), 3, requires_grad=True), torch.randn(4, 3, 3, 3, 3, requires_grad=True)
    dense = torch.nn.functional.conv3d(to_volumes(cells, values), weight, stride=stride, padding=1).movedim(1, -1)
    outputs = output_cells(cells, stride, grow=grow)
    expected = np.argwhere(dense.detach().any(dim=-1).numpy()) if grow else cells // [1, stride, stride, stride]
    assert sorted(map(tuple, outputs)) == sorted(set(map(tuple, expected)))
    sparse, dense = sparse_convolution(values, weight, link(cells, outputs, stride), len(outputs)), dense[*outputs.T]
    torch.testing.assert_close(sparse, dense, atol=1e-4, rtol=1e-4)
    ours, theirs = (torch.autograd.grad(each.square().sum(), (values, weight)) for each in (sparse, dense))
    torch.testing.assert_close(ours, theirs, atol=1e-2, rtol=1e-4)


def test_the_cpu_path_equals_the_whole_volume_path_that_a_gpu_takes(network, bones):
    voxels = batch([view for bone_mm in bones for view in views_of(bone_mm, COARSE)])
    sparse, dense = (network.feature_maps(voxels, dense=each)[1] for each in (False, True))
    torch.testing.assert_close(sparse, dense, atol=1e-3, rtol=1e-3)


def test_zones_hold_their_landmarks_in_every_view():
    jaw = generate_jaw(JawShape())
    at, bone_mm = jaw.landmarks.at, bone_points(jaw.surface, COARSE)
    points_mm = np.array([at("condylion", "left"), at("coronoid", "right"), at("gonion", "left"), at("pogonion")])
    for view in views_of(bone_mm, ClassifierSettings()):
        cells = np.column_stack([np.zeros(4), view.locate(points_mm)]).astype(np.int32)
        assert zones_of(cells, 1, view.to_box()[None]).tolist() == [0, 1, 2, 4]


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_voxels_keep_the_bones_volume_even_past_the_papers_grid(surfaces, preset):
    settings = ClassifierSettings(preset=preset, binary_voxels=False)
    assert np.ptp(surfaces[1].points_mm, axis=0).max() > 150
    for surface in surfaces:
        view = random_view(bone_points(surface, settings), settings, np.random.default_rng(1), training=False)
        assert view.bone_share.sum() * 2.5**3 == pytest.approx(enclosed_volume(surface), rel=0.02)
        assert abs(np.linalg.det(view.matrix)) == pytest.approx(2.5**-3)


def test_the_papers_preset_trains_and_yields_to_a_named_setting(bones):
    settings = ClassifierSettings(preset="paper", voxel_mm=5, steps=10, batch_size=4, device="cpu")
    assert (settings.learning_rate, settings.normalisation, settings.steps) == (1e-3, False, 10)
    fitted = train(bones, np.array([True, False]), settings, np.random.default_rng(0))
    assert score(fitted, views_of(bones[0], settings)) != score(fitted, views_of(bones[1], settings))


def test_training_is_seeded_and_a_saved_model_scores_the_same(network, bones, tmp_path):
    again = train(bones, np.array([True, False]), COARSE, np.random.default_rng(0))
    classifier = Classifier(again, ModelCard(settings=COARSE, trained_on_generated_jaws=True))
    save_classifier(classifier, tmp_path / "model.safetensors")
    loaded = load_classifier(tmp_path / "model.safetensors", "cpu")
    assert loaded.card == classifier.card
    assert score(loaded.network, views_of(bones[0], COARSE)) == score(network, views_of(bones[0], COARSE))


def test_a_pickle_or_a_newer_model_is_refused(network, tmp_path):
    torch.save(network.state_dict(), tmp_path / "pickled.pt")
    card = ModelCard(settings=COARSE)
    newer = replace(Classifier(network, card), card=card.model_copy(update={"format_version": 3}))
    save_classifier(newer, tmp_path / "newer.safetensors")
    for name in ("pickled.pt", "newer.safetensors"):
        with pytest.raises(InputError, match="not a classifier"):
            load_classifier(tmp_path / name)


def test_a_model_of_format_1_scores_as_it_did(tmp_path):
    settings = {"channels": [8, 16, 32], "views": 2}
    weights, rng = MandibleNet(ClassifierSettings(**settings, **PLAIN_NETWORK)).state_dict(), np.random.default_rng(0)
    for name in sorted(weights):
        if name.endswith("weight"):
            weights[name].copy_(torch.from_numpy(rng.normal(0, 0.3, weights[name].shape)))
        elif name.endswith("bias"):
            weights[name].zero_()
    card = json.dumps({"format_version": 1, "settings": settings})
    safetensors.torch.save_file(weights, tmp_path / "old.safetensors", {"tmjlab_classifier": card})
    old = load_classifier(tmp_path / "old.safetensors", "cpu")
    bone_mm = rng.uniform(0, [20, 10, 5], (500, 3)).astype(np.float32)
    assert score(old.network, views_of(bone_mm, old.card.settings)) == pytest.approx(0.5582286)  # by 0.1.0
