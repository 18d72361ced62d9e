import json
import shutil
import sys

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch.nn.functional import softplus

from cbct_synthesis.folders import read_slices
from cbct_synthesis.network import Network
from cbct_synthesis.release import draw_samples
from cbct_synthesis.runs import train_model
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.storage import load_model, new_network
from cbct_synthesis.training import Trainer, augment
from tmjlab.errors import InputError

ON_CPU = SynthesisSettings(device="cpu", mixed_precision=False)


@pytest.fixture(scope="module")
def model(slices, tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("Quixote") / "model"
    train_model(slices, folder, tiny, classes="DJD")
    return folder


def test_presets_follow_the_device_and_yield_to_named_settings():
    paper = SynthesisSettings(batch_size=4).with_preset(on_gpu=True)
    assert (paper.image_px, paper.channels, paper.sampler, paper.guidance) == (256, (128, 256, 512, 512), "ddim", 5)
    assert paper.batch_size == 4
    assert SynthesisSettings().with_preset(on_gpu=False).image_px == 64
    assert SynthesisSettings(preset="small").with_preset(on_gpu=True).image_px == 64


def test_augmentation_with_nothing_but_flips_is_a_flip():
    images = torch.rand(2, 1, 8, 8)
    settings = SynthesisSettings(flip_chance=1, rotation_deg=0, shift_share=0, jitter=0)
    torch.testing.assert_close(augment(images, settings), images.flip(3))


def test_the_rate_warms_up_and_then_follows_a_cosine(tiny):
    network = new_network(1, tiny.model_copy(update={"model": "cvae", "steps": 0, "epochs": 50, "warmup_share": 0.2}))
    trainer = Trainer(network, np.zeros((16, 32, 32), np.uint8), torch.zeros(16))
    assert trainer.steps == 100
    assert [trainer.learning_rate(step) / tiny.learning_rate for step in (9, 20, 60, 100)] == pytest.approx(
        [0.5, 1, 0.5, 0]
    )


@pytest.mark.parametrize(("prediction", "sampler"), [("v_prediction", "dpm"), ("epsilon", "ddim")])
def test_an_exact_denoiser_has_no_loss_and_gives_its_gaussian(tiny, monkeypatch, prediction, sampler):
    """Codes of class c are N(c + 1, spread²), for which the best prediction is known in closed form."""
    update = {
        "prediction": prediction,
        "sampler": sampler,
        "sampling_steps": 50,
        "guidance": 1,
        "unconditional_chance": 0,
    }
    network, spread = new_network(2, tiny.model_copy(update=update)), 0

    def exact(noisy, times, tokens):
        power = network.scheduler.alphas_cumprod[times].view(-1, 1, 1, 1)
        signal, rest, mean = power.sqrt(), (1 - power).sqrt(), (tokens @ torch.tensor([1.0, 2])).view(-1, 1, 1, 1)
        noise = rest * (noisy - signal * mean) / (power * spread**2 + rest**2)
        sample = noise if prediction == "epsilon" else signal * noise - rest * (noisy - rest * noise) / signal
        return type("Output", (), {"sample": sample})

    monkeypatch.setattr(network.unet, "forward", exact)
    labels = torch.arange(200) % 2
    assert network.loss((labels + 1.0).view(-1, 1, 1, 1).expand(-1, 4, 4, 4), labels) < 1e-6
    spread = 0.5
    codes = network.draw_codes(labels, torch.Generator().manual_seed(0))
    for label in (0, 1):  # the schedule leaves 7% of the signal at its last step, so the mean falls a little short
        assert codes[labels == label].mean() == pytest.approx(label + 1, rel=0.05)
        assert codes[labels == label].std() == pytest.approx(spread, rel=0.1)


def test_each_of_the_gans_players_gets_its_own_gradient(tiny):
    gan, real, labels = (
        new_network(2, tiny.model_copy(update={"model": "cdcgan"})),
        torch.rand(4, 1, 32, 32),
        torch.arange(4) % 2,
    )
    torch.manual_seed(0)
    gan.loss(real, labels).backward()
    torch.manual_seed(0)
    logits = gan.read(gan.draw_codes(labels, None), labels)
    judging = softplus(logits).mean() + softplus(-gan.read(real, labels)).mean()
    for player, loss in ((gan.up, softplus(-logits).mean()), (gan.down, judging)):
        weights = list(player.parameters())
        torch.testing.assert_close(
            [each.grad for each in weights], torch.autograd.grad(loss, weights, retain_graph=True)
        )


def test_a_trained_model_follows_the_view(slices, tiny, tmp_path):
    train_model(slices, tmp_path / "m", tiny.model_copy(update={"model": "cvae", "steps": 120, "learning_rate": 0.01}))
    for view, sign in (("sagittal", 1), ("coronal", -1)):
        pixels = draw_samples(load_model(tmp_path / "m", ON_CPU), 8, view).pixels.astype(float)
        upright = pixels[:, :8, 14:18].mean(axis=(1, 2)) - pixels[:, 14:18, :8].mean(axis=(1, 2))
        assert (sign * upright > 0).all()
        assert sign * upright.mean() > 110 / 2  # half of the bar's contrast


@pytest.mark.parametrize("kind", ["diffusion", "cdcgan"])
def test_a_resumed_run_ends_as_an_unbroken_one(slices, tiny, tmp_path, monkeypatch, kind):
    settings, step = tiny.model_copy(update={"model": kind}), Trainer.step
    train_model(slices, tmp_path / "whole", settings, view="coronal")
    with monkeypatch.context() as patch:
        patch.setattr(Trainer, "step", lambda self, number: step(self, number) if number < 3 else sys.exit())
        with pytest.raises(SystemExit):
            train_model(slices, tmp_path / "broken", settings, view="coronal")
    with pytest.raises(InputError, match="other data or settings"):
        train_model(slices, tmp_path / "broken", settings, view="sagittal")
    assert train_model(slices, tmp_path / "broken", settings, view="coronal").resumed_from == 2
    whole, broken = (load_model(tmp_path / name, ON_CPU).network.state_dict() for name in ("whole", "broken"))
    torch.testing.assert_close(whole, broken, rtol=0, atol=0)


def test_diffusers_own_pipeline_loads_the_model_and_draws_the_same(model):
    from diffusers import DiffusionPipeline

    network = load_model(model, ON_CPU.model_copy(update={"sampler": "ddim", "guidance": 5.0})).network
    labels = torch.tensor([0, 3])
    tokens = network.one_hot(labels)[:, None]
    theirs = DiffusionPipeline.from_pretrained(model, text_encoder=None, tokenizer=None)(
        prompt_embeds=tokens,
        negative_prompt_embeds=0 * tokens,
        guidance_scale=5.0,
        num_inference_steps=4,
        generator=torch.Generator().manual_seed(1),
        output_type="np",
    )
    ours = network.draw(labels, torch.Generator().manual_seed(1))
    unclipped = ((theirs.images > 0) & (theirs.images < 1)).all(axis=-1)  # diffusers clips each colour apart
    assert np.abs(255 * theirs.images.mean(axis=-1) - ours)[unclipped].max() < 0.6


def test_the_models_folder_holds_no_image_and_no_path(model):
    files = [file for file in model.rglob("*") if file.is_file()]
    assert {file.name for file in files if file.suffix != ".json"} == {"diffusion_pytorch_model.safetensors"}
    assert not any(b"Quixote" in file.read_bytes() for file in files)
    assert len(list(model.with_name("model.private").glob("unchecked_*.jpg"))) == 1


def test_a_memorised_slice_is_withheld_and_the_rest_are_marked(cbct, model, slices, tmp_path, monkeypatch):
    real = read_slices(slices, 32).where(view="sagittal")
    drawn = np.concatenate([real.where(split="train").pixels[:3, :, ::-1], real.where(split="test").pixels[::3]])
    monkeypatch.setattr(Network, "draw", lambda *_: drawn)
    status, said = cbct("sample", model, "-n", 7, "--view", "sagittal", "--class", "Yes", "-o", tmp_path)
    assert (status, "near-copies: 3" in said) == (0, True)
    table = pd.read_csv(tmp_path / "samples.csv")
    assert table.drop(columns="file").to_dict("list") == {"view": ["sagittal"] * 4, "djd": ["yes"] * 4}
    assert sorted(file.name for file in tmp_path.glob("*.png")) == [
        f"synthetic_0000{n}_sagittal.png" for n in range(1, 5)
    ]
    for file, expected in zip(table["file"], drawn[3:], strict=True):
        with Image.open(tmp_path / file) as image:
            assert image.info["Description"].startswith("Synthetic")
            assert (np.asarray(image) == expected).all()
    with Image.open(tmp_path / "sheet.jpg") as sheet:
        assert sheet.info["comment"].startswith(b"Synthetic")
        assert sheet.width == 4 * 128
    assert json.loads((tmp_path / "about.json").read_text())["details"]["withheld"] == 3


def test_nothing_is_released_that_cannot_be_checked(cbct, model, write_slices, tiny, tmp_path):
    shutil.copytree(model, tmp_path / "alone")
    train_model(write_slices(tmp_path / "nine", 9), tmp_path / "few", tiny.model_copy(update={"model": "cvae"}))
    for name, cause in (("alone", "cannot be checked"), ("few", "Too few patients"), ("nine", "not a finished model")):
        status, said = cbct("sample", tmp_path / name, "-n", 2, "-o", tmp_path / "out")
        assert (status, cause in said, (tmp_path / "out").exists()) == (2, True, False)
    assert cbct("sample", tmp_path / "few", "-n", 2, "--unchecked", "-o", tmp_path / "out")[0] == 0
    assert all(b"NOT CHECKED" in file.read_bytes() for file in (tmp_path / "out").glob("*.*g"))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda details: details.update(settings=None),
        lambda details: details["settings"].pop("prediction"),
        lambda details: details["conditions"].pop(),
        lambda details: details["conditions"][0].update(view="../axial"),
    ],
)
def test_a_model_with_a_damaged_description_is_refused(model, tmp_path, spoil):
    about = json.loads((model / "about.json").read_text())
    spoil(about["details"])
    (shutil.copytree(model, tmp_path / "model") / "about.json").write_text(json.dumps(about))
    with pytest.raises(InputError, match="damaged"):
        load_model(tmp_path / "model", ON_CPU)


def test_no_pickle_in_a_models_folder_is_opened(model, tmp_path, monkeypatch):
    unet = shutil.copytree(model, tmp_path / "model") / "unet"
    torch.save(weights := load_model(model, ON_CPU).network.learnt.state_dict(), unet / "shard.bin")
    index = {"metadata": {}, "weight_map": dict.fromkeys(weights, "shard.bin")}
    (unet / "diffusion_pytorch_model.safetensors.index.json").write_text(json.dumps(index))
    monkeypatch.setattr(torch, "load", lambda *_, **__: pytest.fail("unpickled"))
    torch.testing.assert_close(load_model(tmp_path / "model", ON_CPU).network.learnt.state_dict(), weights)


def test_bad_classes_and_splits_are_refused(cbct, slices, tmp_path):
    for column, cause in (("patient", "would portray"), ("grade", "no class column")):
        status, said = cbct("train", slices, "--classes", column, "-o", tmp_path / "model")
        assert (status, cause in said) == (2, True)
    leaky = shutil.copytree(slices, tmp_path / "leaky")
    for old, new, cause in (
        ("P0,sagittal,test", "p0,sagittal,train", "both training and test"),
        ("\n0_sagittal_0.png", "\n9_sagittal_0.png", "listed twice"),
    ):
        (leaky / "slices.csv").write_text((slices / "slices.csv").read_text().replace(old, new, 1))
        assert cause in cbct("train", leaky, "-o", tmp_path / "model")[1]


def test_samples_are_compared_only_with_patients_that_the_model_never_saw(cbct, model, slices, tmp_path):
    assert cbct("sample", model, "-n", 12, "--unchecked", "-o", tmp_path / "samples")[0] == 0
    rows, other = pd.read_csv(slices / "slices.csv"), shutil.copytree(slices, tmp_path / "slices")
    resplit = rows.assign(split=rows["split"].mask(rows["patient"] == "P9", "test"))
    for name, table, status in (
        ("sorted", rows[::-1], 0),
        ("external", rows.assign(split="test"), 0),
        ("new", resplit, 2),
    ):
        table.to_csv(other / "slices.csv", index=False)
        assert cbct("rating-page", other, tmp_path / "samples", "-o", tmp_path / name)[0] == status
    assert "may have seen" in cbct("evaluate", other, tmp_path / "samples", "-o", tmp_path / "scores")[1]


def test_a_moved_models_training_slices_are_not_replaced(model, slices, tiny, tmp_path):
    shutil.copytree(model.with_name("model.private"), tmp_path / "model.private")
    with pytest.raises(InputError, match="earlier model"):
        train_model(slices, tmp_path / "model", tiny)


@pytest.mark.parametrize("steps", [2, 600, 1000])
def test_ddim_steps_that_miss_the_noisiest_times_are_refused(tiny, steps):
    network = new_network(1, tiny.model_copy(update={"sampler": "ddim", "sampling_steps": steps}))
    with pytest.raises(InputError, match="cannot span"):
        network.draw(torch.zeros(1, dtype=torch.long), torch.Generator())
