"""Denoising against diffusers' own pipeline at 50 DDIM steps, and a training step against one that encodes its batch.

./run python benchmarks/cbct_speed.py SLICES MODEL [SAMPLES_FOR_EACH_VIEW]

Both samplers get the same weights, guidance, batches and first noise, and take turns. Times are CPU time.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from diffusers import DiffusionPipeline

from cbct_synthesis.features import load_encoder
from cbct_synthesis.folders import ImageSet, read_slices
from cbct_synthesis.network import to_pixels
from cbct_synthesis.scores import kid_standard_error, score
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.storage import Model, load_model
from cbct_synthesis.training import Trainer

BATCH = 50
seconds: dict[str, float] = defaultdict(float)


@contextmanager
def timed(name: str) -> Iterator[None]:
    start = time.process_time()
    yield
    seconds[name] += time.process_time() - start


@torch.no_grad()
def sampling(model: Model, folder: Path, test: ImageSet, count: int) -> None:
    network, settings = model.network.eval(), model.network.settings
    pipeline = DiffusionPipeline.from_pretrained(folder, text_encoder=None, tokenizer=None)
    pipeline.set_progress_bar_config(disable=True)
    encoder = load_encoder(settings, settings.image_px)
    for view, members in model.conditions.groupby("view").indices.items():
        codes = defaultdict(list)
        for seed, labels in enumerate(torch.tensor(np.resize(members, count)).split(BATCH)):
            tokens, seed = network.one_hot(labels)[:, None], 1000 * int(members[0]) + seed
            with timed("diffusers"):
                plain = pipeline(
                    prompt_embeds=tokens,
                    negative_prompt_embeds=0 * tokens,
                    num_inference_steps=50,
                    guidance_scale=settings.guidance,
                    generator=torch.Generator().manual_seed(seed),
                    output_type="latent",
                )
            codes["diffusers"].append(plain.images)
            with timed("tmjlab"), network.autocast():
                codes["tmjlab"].append(network.draw_codes(labels, torch.Generator().manual_seed(seed)))
        real = test.where(view=view)
        features, patients = encoder.features(real.pixels), pd.factorize(real.rows["patient"])[0]
        for name, batches in codes.items():
            with timed("decoding"), network.autocast():
                pixels = to_pixels(network.decode(torch.cat(batches)))
            own = encoder.features(pixels)
            scores, by_slice = (
                score(features, own, patients),
                kid_standard_error(features, own, np.arange(len(features))),
            )
            print(f"{view}, {name}: KID {scores.kid:.3f}, SE {scores.kid_se:.3f} ({by_slice:.3f} by slice)")
    drawn = count * model.conditions["view"].nunique()
    print(f"Encoder: {encoder.name}; {count} samples for each view")
    print(f"Denoising, ms a sample: diffusers {1e3 * seconds['diffusers'] / drawn:.1f}", end="")
    print(f", tmjlab {1e3 * seconds['tmjlab'] / drawn:.1f}, ratio {seconds['diffusers'] / seconds['tmjlab']:.1f}")
    print(f"Decoding, ms a sample: {1e3 * seconds['decoding'] / drawn / 2:.0f}")


def training(model: Model, slices: ImageSet, steps: int = 3) -> None:
    pixels = slices.pixels[:32]
    cached, fresh = (Trainer(model.network, pixels, torch.zeros(len(pixels), dtype=torch.long)) for _ in range(2))
    with timed("cache"):
        list(cached.fill_cache())
    cached.step(0)
    for number in range(steps):
        for name, trainer in (("encoding", fresh), ("cached", cached)):
            with timed(name):
                trainer.step(number)
    encoding, step = seconds["encoding"] / steps, seconds["cached"] / steps
    filling = seconds["cache"] * len(slices.pixels) / len(pixels) / cached.steps
    print(f"Training, ms a step: encoding its batch {1e3 * encoding:.0f}, cached {1e3 * step:.0f}", end="")
    print(f", ratio {encoding / step:.1f}; {encoding / (step + filling):.1f} with the cache's cost spread over the run")


if __name__ == "__main__":
    loaded = load_model(Path(sys.argv[2]), SynthesisSettings(device="cpu"))
    every = read_slices(Path(sys.argv[1]), loaded.network.settings.image_px)
    sampling(loaded, Path(sys.argv[2]), every.where(split="test"), int(sys.argv[3]) if sys.argv[3:] else 100)
    training(loaded, every.where(split="train"))
