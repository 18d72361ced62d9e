import shutil

import numpy as np
import pandas as pd
import safetensors.torch
import torch

from anatomy.volumes import read_volume
from tests.docs.manual import run_page
from tests.segmentation.bars import tiny_encoder, write_joints

QUICK = {"width": 4, "batch_size": 4, "epochs": 1, "least_steps_per_epoch": 2, "anchor_epochs": 1}
CLASSIFIER = "[segmentation.displacement]\nsteps = 1\nbatch_size = 2\nsize_px = 32\nfolds = 2\npretrained = false"


def test_the_page_runs(tmp_path):
    """Its networks hardly train. That they can learn is tested with the segmentation."""
    shutil.copytree(write_joints(tmp_path / "joints"), tmp_path / "new_joints")
    shutil.copy(tmp_path / "joints" / "images" / "s0.nii.gz", tmp_path / "scan.nii.gz")
    torch.save({"teacher": {"weight": torch.ones(2)}}, tmp_path / "model.pth")
    quick = QUICK | {"encoder": tiny_encoder(tmp_path / "encoder", 0)}
    names = run_page(
        "docs/mri.md",
        tmp_path,
        quick="\n".join(["[segmentation]", *(f"{key} = {value!r}" for key, value in quick.items()), CLASSIFIER]),
        smaller={"generate -o": "generate -n 1 -o", "folds 5 -o": "folds 2 -o", '"dynunet")': f'"dynunet", **{quick})'},
    )
    scan, mask = read_volume(tmp_path / "scan.nii.gz"), read_volume(tmp_path / "masks" / "scan.nii.gz")
    np.testing.assert_allclose(mask.steps_mm, scan.steps_mm)
    assert mask.voxels.shape == names["labels"].shape == scan.voxels.shape
    assert names["segmenter"].card.classes == ("disc", "condyle", "temporal_bone")
    assert pd.read_csv(tmp_path / "masks" / "masks.csv").loc[0, ["mol", "trained_on_generated"]].tolist() == [1, True]
    assert list(safetensors.torch.load_file(tmp_path / "weights.safetensors")) == ["weight"]
    assert pd.read_csv(tmp_path / "classifier" / "auroc.csv")["inputs"].tolist() == ["images", "images_and_masks"]
    assert pd.read_csv(tmp_path / "scores" / "displacement.csv")["score"].between(0, 1).tolist() == [True] * 12
