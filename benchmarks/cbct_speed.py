"""Sampling against diffusers' own pipeline at 50 DDIM steps, and a training step against one that encodes its batch.

./run python benchmarks/cbct_speed.py [SAMPLES_FOR_EACH_VIEW]

Both samplers get the same weights, guidance, batches and first noise, and take turns. Times are CPU time.
"""

import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import cbct_cohort
import numpy as np
import pandas as pd
import torch
from diffusers import DiffusionPipeline
from timing import table

from cbct_synthesis.features import load_encoder
from cbct_synthesis.folders import ImageSet, read_slices
from cbct_synthesis.network import to_pixels
from cbct_synthesis.scores import score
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


def compared(name: str, plain_s: float, own_s: float) -> tuple[str, ...]:
    return name, f"{1e3 * plain_s:,.0f} ms", f"{1e3 * own_s:,.0f} ms", f"{plain_s / own_s:.1f}"


@torch.no_grad()
def sampling(model: Model, folder: Path, test: ImageSet, count: int) -> list[tuple[str, ...]]:
    network, settings = model.network.eval(), model.network.settings
    pipeline = DiffusionPipeline.from_pretrained(folder, text_encoder=None, tokenizer=None)
    pipeline.set_progress_bar_config(disable=True)
    encoder, rows = load_encoder(settings, settings.image_px), []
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
        with timed("diffusers decoding"):
            scale = pipeline.vae.config.scaling_factor
            plain = torch.cat([pipeline.vae.decode(batch / scale).sample for batch in codes["diffusers"]])
        with timed("tmjlab decoding"), network.autocast():
            own = network.decode(torch.cat(codes["tmjlab"]))
        both = plain.mean(dim=1, keepdim=True), own
        scores = [score(features, encoder.features(to_pixels(images)), patients) for images in both]
        rows.append(
            (f"KID ± SE of {count} {view} samples", *(f"{each.kid:.1f} ± {each.kid_se:.1f}" for each in scores), "")
        )
    each_s = {name: total / (count * len(rows)) for name, total in seconds.items()}
    plain_s, own_s = (each_s[name] + each_s[f"{name} decoding"] for name in ("diffusers", "tmjlab"))
    return [
        compared("Denoising, a sample", each_s["diffusers"], each_s["tmjlab"]),
        compared("A whole sample", plain_s, own_s),
        compared("That, if diffusers decoded as tmjlab does", each_s["diffusers"] + each_s["tmjlab decoding"], own_s),
        *rows,
    ]


def training(model: Model, slices: ImageSet, steps: int = 3) -> list[tuple[str, ...]]:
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
    return [
        compared("A training step", encoding, step),
        compared("That, with its share of filling the cache", encoding, step + filling),
    ]


if __name__ == "__main__":
    small = SynthesisSettings(preset="small", device="cpu")
    loaded = load_model(trained := cbct_cohort.model(small), small)
    every = read_slices(cbct_cohort.slices(), loaded.network.settings.image_px)
    denoising = sampling(loaded, trained, every.where(split="test"), int(sys.argv[1]) if sys.argv[1:] else 100)
    table(("CPU time", "Plain", "tmjlab", "Ratio"), denoising + training(loaded, every.where(split="train")))
