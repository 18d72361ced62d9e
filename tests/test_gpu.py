"""Each network on a GPU against the CPU, which the other tests check against known answers."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image

from anatomy.grid import SAGITTAL, Volume
from mandible_ml import storage
from mandible_ml.saliency import explain, score, views_of
from mandible_ml.settings import ClassifierSettings
from mandible_ml.training import train
from segmentation.labelled import Dataset, LabelledScan
from segmentation.settings import SegmentationSettings

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")


def same_weights(first, second):
    return all(map(torch.equal, first.state_dict().values(), second.state_dict().values()))


def arch(radius_mm):
    points_mm = 1.25 * (np.argwhere(np.ones((48, 96, 24))) - [0, 48, 0])
    return points_mm[abs(np.hypot(*points_mm.T[:2]) - radius_mm) < 5].astype(np.float32)


@pytest.mark.parametrize("preset", ["default", "paper"])
def test_a_classifier_from_the_gpu_is_seeded_and_scores_and_explains_as_on_the_cpu(preset, tmp_path):
    settings = ClassifierSettings(preset=preset, steps=30, batch_size=4, device="cuda")
    bones = [arch(radius_mm) for radius_mm in (36, 44, 40)]
    on_gpu, again = (train(bones[:2], np.array([True, False]), settings, np.random.default_rng(0)) for _ in range(2))
    storage.save_classifier(storage.Classifier(on_gpu, storage.ModelCard(settings=settings)), tmp_path / "model")
    on_cpu, views = storage.load_classifier(tmp_path / "model", "cpu").network, views_of(bones[2], settings)
    assert (on_gpu.device.type, on_cpu.device.type) == ("cuda", "cpu")
    assert score(on_gpu, views) == pytest.approx(score(on_cpu, views), abs=1e-3)
    theirs, ours = (explain(each, None, bones[2], views).grad_cam.values for each in (on_gpu, on_cpu))
    np.testing.assert_allclose(theirs, ours, atol=0.01 * ours.max())
    assert same_weights(on_gpu, again)


def test_folds_on_workers_that_share_the_gpu_score_as_on_one(tmp_path):
    from mandible_ml.cross_validation import plan_folds, pool_folds
    from studies.folds import run_folds

    settings = ClassifierSettings(steps=20, batch_size=4, views=2, device="cuda")
    folds = plan_folds(list(map(arch, range(36, 42))), np.arange(6) < 3, np.arange(6) % 3, settings)
    shared, alone = (
        pool_folds(run_folds(folds, checkpoints=tmp_path / str(count), workers=count, title="Folds"), 6)
        for count in (3, 1)
    )
    assert np.ptp(shared.scores) > 0
    np.testing.assert_array_equal(shared.scores, alone.scores)
    assert list(shared.explanations) == list(range(6))


@pytest.fixture(scope="module")
def dinov2(tmp_path_factory):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("encoder")
    Dinov2Model(Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(folder)
    return str(folder)


def bright_bar(seed):
    rng, labels = np.random.default_rng(seed), np.zeros((6, 64, 64), np.uint8)
    top, left = rng.integers(5, 30, 2)
    labels[1:5, top : top + 12, left : left + 24] = 1
    image = Volume(100.0 * labels + rng.normal(0, 12, labels.shape), np.zeros(3), SAGITTAL * [[4], [0.5], [0.5]])
    return LabelledScan(str(seed), image, labels, np.ones((6, 1), bool), str(seed), bool(seed % 2))


@pytest.mark.parametrize("backbone", ["unet", "dynunet", "swinunetr", "unetr", "two-hospital"])
def test_a_segmenter_from_the_gpu_resumes_exactly_and_segments_as_on_the_cpu(backbone, dinov2, tmp_path):
    from segmentation.prediction import segment
    from segmentation.storage import load_segmenter, save_segmenter
    from segmentation.training import Trainer, encode_dataset

    def interrupt():
        raise KeyboardInterrupt

    settings = SegmentationSettings(backbone=backbone, encoder=dinov2, epochs=3, learning_rate=3e-3, device="cuda")
    data, unseen = encode_dataset(Dataset(tuple(map(bright_bar, range(8)))), settings), bright_bar(9)
    unbroken = Trainer(data).run()
    save_segmenter(unbroken, tmp_path / "model")
    on_gpu, on_cpu = (segment(each, unseen.image) for each in (unbroken, load_segmenter(tmp_path / "model", "cpu")))
    assert (on_gpu != on_cpu).sum() < 0.02 * unseen.labels.sum()
    assert (on_gpu != unseen.labels).sum() < 0.2 * unseen.labels.sum()
    with pytest.raises(KeyboardInterrupt):
        Trainer(data).run(tmp_path / "checkpoint", interrupt)
    assert same_weights(Trainer(data).run(tmp_path / "checkpoint").network, unbroken.network)


def test_the_displacement_classifier_learns_on_the_gpu_and_scores_as_on_the_cpu():
    from segmentation.displacement import JointPair, score_joints, train_classifier

    torch.manual_seed(0)
    joints = [JointPair(str(n), str(n), torch.randn(2, 32, 32) + n % 2, bool(n % 2), str(n)) for n in range(24)]
    settings = SegmentationSettings(device="cuda", displacement={"steps": 60, "pretrained": False})
    fitted, again = (train_classifier(joints[:16], settings, with_masks=False) for _ in range(2))
    assert same_weights(fitted.network, again.network)
    scores = score_joints(fitted, joints[16:])
    assert scores[1::2].min() > scores[::2].max()
    on_cpu = replace(fitted, network=fitted.network.cpu())
    np.testing.assert_allclose(scores, score_joints(on_cpu, joints[16:]), atol=1e-3)


@pytest.mark.parametrize("model", ["diffusion", "cvae", "cdcgan"])
def test_a_generator_from_the_gpu_is_seeded_and_draws_as_on_the_cpu(model, tmp_path):
    from diffusers import AutoencoderKL

    from cbct_synthesis.release import draw_samples
    from cbct_synthesis.runs import train_model
    from cbct_synthesis.settings import SynthesisSettings
    from cbct_synthesis.storage import load_model

    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    AutoencoderKL(block_out_channels=[8] * 4, norm_num_groups=2, **blocks).save_pretrained(tmp_path / "vae")
    (slices := tmp_path / "slices").mkdir()
    rows = pd.DataFrame({"file": [f"{n}.png" for n in range(12)], "patient": range(12)})
    for file, pixels in zip(rows["file"], np.random.default_rng(0).integers(0, 255, (12, 64, 64), "u1"), strict=True):
        Image.fromarray(pixels).save(slices / file)
    rows.assign(view="sagittal", split="train").to_csv(slices / "slices.csv", index=False)
    settings = SynthesisSettings(model=model, preset="small", vae=str(tmp_path / "vae"), steps=20, device="cuda")
    for name in ("first", "second"):
        train_model(slices, tmp_path / name, settings)

    def drawn(name, device):
        exact = SynthesisSettings(device=device, mixed_precision=False, sampling_steps=4)
        return draw_samples(load_model(tmp_path / name, exact), 4).pixels.astype(float)

    on_gpu = drawn("first", "cuda")
    assert np.abs(on_gpu - drawn("first", "cpu")).mean() < 0.05 * on_gpu.std()
    np.testing.assert_array_equal(on_gpu, drawn("second", "cuda"))


def test_the_copy_check_finds_copies_at_the_distances_of_the_cpu():
    from cbct_synthesis.copies import nearest
    from cbct_synthesis.settings import SynthesisSettings

    pixels, patients = np.random.default_rng(0).integers(0, 255, (40, 64, 64), "u1"), np.arange(40)
    asked = np.roll(pixels[:10, :, ::-1], 2, axis=1)
    on_gpu, on_cpu = SynthesisSettings(device="cuda"), SynthesisSettings(device="cpu", mixed_precision=False)
    assert nearest(asked, pixels, on_gpu).max() < 0.02
    strangers = [nearest(asked, pixels, each, (patients[:10], patients)) for each in (on_gpu, on_cpu)]
    assert strangers[0].min() > 0.5
    np.testing.assert_allclose(*strangers, atol=0.01)


def test_the_features_of_the_scores_are_those_of_the_cpu(dinov2):
    from cbct_synthesis.features import load_encoder
    from cbct_synthesis.settings import SynthesisSettings

    pixels = np.random.default_rng(0).integers(0, 255, (4, 64, 64), "u1")
    encoders = (load_encoder(SynthesisSettings(encoder=dinov2, device=each), 64) for each in ("cuda", "cpu"))
    torch.testing.assert_close(*(each.features(pixels) for each in encoders), atol=1e-4, rtol=1e-4)
