"""The paper's preset at full size, the default on a GPU: a short training, and sampling with the copy check."""

import tempfile
from pathlib import Path

import cbct_cohort
import pandas as pd
from timing import require_gpu, table, time_call

from cbct_synthesis.release import release_samples
from cbct_synthesis.runs import train_model
from cbct_synthesis.settings import SynthesisSettings

STEPS, SAMPLES = 300, 64

if __name__ == "__main__":
    import torch

    require_gpu()
    slices, settings = cbct_cohort.slices(), SynthesisSettings(steps=STEPS, checkpoints=2)
    with tempfile.TemporaryDirectory(dir=".") as work:
        run, training = time_call(lambda: train_model(slices, Path(work, "model"), settings))
        losses = pd.read_csv(run.private / "loss.csv")["loss"]
        _, sampling = time_call(lambda: release_samples(Path(work, "model"), SAMPLES, Path(work, "out"), settings))
    size = f"{run.settings.batch_size} slices of {run.settings.image_px} pixels"
    rows = [(f"{STEPS} steps of {size}, with loading, two checkpoints and saving", training)]
    table(("Job", "Time"), [*rows, (f"{SAMPLES} samples, with loading and the copy check", sampling)])
    print("The mean loss is {:.3f} in the first half of the steps, and {:.3f} in the second.".format(*losses))
    print(f"The GPU's memory peaks at {torch.cuda.max_memory_reserved() / 1e9:.0f} GB.")
