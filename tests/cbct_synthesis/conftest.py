import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from scipy.ndimage import gaussian_filter

from studies.cli import main


@pytest.fixture
def cbct(capsys):
    """Run `tmjlab cbct`, and return its exit status and all that it said."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["cbct", *map(str, arguments)])
        return stop.value.code, "".join(capsys.readouterr())

    return run


@pytest.fixture(scope="session")
def write_slices():
    """Slices with a bar, upright if sagittal and level if coronal, over a texture that is each patient's own."""

    def write(folder, patients, held_out=0):
        rng, rows = np.random.default_rng(1), []
        folder.mkdir(parents=True)
        bar = np.broadcast_to(np.abs(np.arange(64) - 32) < 8, (64, 64))
        for patient in range(patients):
            for view, shape in (("sagittal", bar), ("coronal", bar.T)):
                own = rng.standard_normal((64, 64))
                for number in range(3):
                    texture = gaussian_filter(own + 0.3 * rng.standard_normal((64, 64)), 2)
                    file = f"{patient}_{view}_{number}.png"
                    Image.fromarray((70 + 110 * shape + 150 * texture).clip(0, 255).astype(np.uint8)).save(
                        folder / file
                    )
                    split = "test" if patient < held_out else "train"
                    rows.append((file, f"P{patient}", view, split, "yes" if patient % 2 else "no"))
        pd.DataFrame(rows, columns=["file", "patient", "view", "split", "djd"]).to_csv(
            folder / "slices.csv", index=False
        )
        return folder

    return write


@pytest.fixture(scope="session")
def slices(write_slices, tmp_path_factory):
    return write_slices(tmp_path_factory.mktemp("Quixote") / "slices", 14, held_out=4)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """Settings of tiny, random networks. The autoencoder shrinks by 8 as the real one does."""
    from diffusers import AutoencoderKL
    from transformers import Dinov2Config, Dinov2Model

    from cbct_synthesis.settings import SynthesisSettings

    folder = tmp_path_factory.mktemp("Quixote")
    torch.manual_seed(0)
    blocks = {"down_block_types": ["DownEncoderBlock2D"] * 4, "up_block_types": ["UpDecoderBlock2D"] * 4}
    AutoencoderKL(block_out_channels=[8] * 4, norm_num_groups=2, **blocks).save_pretrained(folder / "vae")
    torch.manual_seed(0)
    config = Dinov2Config(hidden_size=16, num_hidden_layers=2, num_attention_heads=2, initializer_range=0.3)
    Dinov2Model(config).save_pretrained(folder / "tiny-dino")
    return SynthesisSettings(
        device="cpu",
        mixed_precision=False,
        vae=str(folder / "vae"),
        encoder=str(folder / "tiny-dino"),
        image_px=32,
        channels=(16,),
        baseline_channels=4,
        baseline_latent=4,
        steps=4,
        batch_size=8,
        sampling_steps=4,
        checkpoints=2,
        cached_variants=2,
    )
