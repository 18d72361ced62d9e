"""The paper's preset, trained for a few steps, saved, loaded and sampled.

./run python benchmarks/cbct_paper.py SLICES

The networks and images are of full size everywhere. A GPU also gets the full batch and 50 DDIM steps; a CPU gets
batches of 2, and 4 DDIM steps.
"""

import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

from cbct_synthesis import runs
from cbct_synthesis.release import draw_samples
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.storage import load_model

if __name__ == "__main__":
    on_gpu = torch.cuda.is_available()
    size = {"steps": 200} if on_gpu else {"steps": 3, "batch_size": 2, "sampling_steps": 4}
    settings = SynthesisSettings.model_validate({"preset": "paper", "checkpoints": 1} | size)
    clock = time.perf_counter if on_gpu else time.process_time
    with TemporaryDirectory() as work:
        start = clock()
        run = runs.train_model(Path(sys.argv[1]), Path(work, "model"), settings, view="sagittal")
        print(f"{run.steps} steps of {run.settings.batch_size}, a sample sheet and saving: {clock() - start:.0f} s")
        print((run.private / "loss.csv").read_text())
        model = load_model(Path(work, "model"), SynthesisSettings())
    unet, start = model.network.learnt, clock()
    pixels = draw_samples(model, 64 if on_gpu else 1).pixels
    print(f"Samples {pixels.shape} in {clock() - start:.0f} s, grey from {pixels.min()} to {pixels.max()}")
    print(f"U-Net: {unet.num_parameters() / 1e6:.0f} million weights, {unet.config.block_out_channels} channels")
    print(f"Latents: {unet.config.in_channels} × {unet.config.sample_size} × {unet.config.sample_size}")
