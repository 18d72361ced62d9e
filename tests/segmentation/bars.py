"""A toy data set of bright bars (discs) and dark squares (condyles), and an encoder to match."""

import json

import numpy as np
import pandas as pd
import torch

from anatomy.grid import SAGITTAL, Volume
from anatomy.volumes import write_volume

STEPS_MM = SAGITTAL * [[4], [0.5], [0.5]]


def joint(seed, displaced=False, zoom=1):
    rng, labels = np.random.default_rng(seed), np.zeros((6, 30, 27), np.uint8)
    top, left = rng.integers(3, 8), rng.integers(1, 4) + 11 * (not displaced)
    labels[1:5, top : top + 6, left : left + 11] = 1
    labels[1:5, top + 10 : top + 18, 14:22] = 2
    image = np.array([100, 200, 20])[labels] + rng.normal(0, 12, labels.shape)
    steps_mm = STEPS_MM / [[1], [zoom], [zoom]]
    return (Volume(each.repeat(zoom, 1).repeat(zoom, 2), np.array([50.0, -3, 8]), steps_mm) for each in (image, labels))


def tiny_encoder(folder, seed):
    from transformers import Dinov2Config, Dinov2Model

    torch.manual_seed(seed)
    Dinov2Model(Dinov2Config(hidden_size=16, num_hidden_layers=1, num_attention_heads=2)).save_pretrained(folder)
    return str(folder)


def write_joints(folder):
    rows = []
    for seed in range(24):
        patient, side, mouth = seed // 4, ["left", "right"][seed // 2 % 2], ["closed", "open"][seed % 2]
        for kind, volume in zip(("images", "labels"), joint(seed, side == "left"), strict=True):
            write_volume(volume.turned_to(np.eye(3)[::-1]), folder / kind / f"s{seed}.nii.gz")
        rows.append((f"s{seed}", patient, side, mouth, ["0", "1", ""][patient % 3], int(side == "left")))
    pd.DataFrame(rows, columns=["case", "patient", "side", "mouth", "mol", "displaced"]).to_csv(
        folder / "cases.csv", index=False
    )
    (folder / "dataset.json").write_text(json.dumps({"labels": {"disc": 1, "condyle": 2}, "generated": True}))
    return folder
