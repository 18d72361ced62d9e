"""Prediction against nnU-Net 2 in 2D, on the same hippocampus volumes and one CPU thread. Needs `pip install nnunetv2`.

Usage: mri_nnunet.py [VOLUMES]. nnU-Net plans its own network. No network is trained, as no time depends on the weights.
"""

import json
import os
import sys
from collections.abc import Callable
from contextlib import redirect_stdout
from dataclasses import replace
from importlib.metadata import version
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import torch
from timing import public_data, skip, table, time_call

from anatomy.volumes import Volume, write_volume
from segmentation.datasets import read_dataset
from segmentation.labelled import Dataset
from segmentation.prediction import segment
from segmentation.settings import PLAIN, SegmentationSettings
from segmentation.storage import Segmenter
from segmentation.training import Trainer, encode_dataset

DATASET = "Dataset001_Hippocampus"
PLANNED_ON, TIMED = 100, 10
DESCRIPTION = {"channel_names": {"0": "MRI"}, "labels": {"background": 0, "hippocampus": 1}, "file_ending": ".nii.gz"}

type Method = Callable[[Volume], object]


def plan(dataset: Dataset) -> Path:
    folders = {name: Path(name).resolve() for name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")}
    os.environ.update({name: str(path) for name, path in folders.items()}, nnUNet_def_n_proc="1")
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api

    raw = folders["nnUNet_raw"] / DATASET
    for scan in dataset.scans:
        write_volume(scan.image.with_voxels(scan.labels), raw / "labelsTr" / f"{scan.case}.nii.gz")
        write_volume(scan.image, raw / "imagesTr" / f"{scan.case}_0000.nii.gz")
    (raw / "dataset.json").write_text(json.dumps(DESCRIPTION | {"numTraining": len(dataset.scans)}))
    api.extract_fingerprints([1], num_processes=1, clean=False)
    api.plan_experiments([1])
    return folders["nnUNet_preprocessed"] / DATASET / "nnUNetPlans.json"


def nnunet(plans_file: Path, mirroring: bool) -> Method:
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.utilities.get_network_from_plans import get_network_from_plans
    from nnunetv2.utilities.plans_handling.plans_handler import PlansManager

    plans = PlansManager(str(plans_file))
    flat = plans.get_configuration("2d")
    architecture = flat.network_arch_class_name, flat.network_arch_init_kwargs, flat.network_arch_init_kwargs_req_import
    network = get_network_from_plans(*architecture, 1, len(DESCRIPTION["labels"]), deep_supervision=False)
    predictor = nnUNetPredictor(use_mirroring=mirroring, device=torch.device("cpu"), allow_tqdm=False)
    predictor.manual_initialization(network, plans, flat, [network.state_dict()], DESCRIPTION, "nnUNetTrainer", (0, 1))
    return lambda scan: predictor.predict_single_npy_array(
        scan.voxels[None].astype(np.float32), {"spacing": scan.spacing_mm.tolist()}
    )


def ours(dataset: Dataset, **changes: bool) -> Method:
    settings = SegmentationSettings(device="cpu", anchor_epochs=1, **changes)
    trainer = Trainer(encode_dataset(replace(dataset, scans=dataset.scans[:2]), settings))
    segmenter = Segmenter(trainer.network.eval(), trainer.encoder, trainer.card)
    return lambda scan: segment(segmenter, scan)


def main(volumes: int) -> None:
    source = public_data() / "hippocampus"
    if not find_spec("nnunetv2"):
        skip("nnunetv2 is not installed")
    torch.set_num_threads(1)
    whole = read_dataset(source)
    dataset, scans = replace(whole, scans=whole.scans[:PLANNED_ON]), whole.scans[PLANNED_ON:][:volumes]
    with redirect_stdout(sys.stderr):
        plans = plan(dataset)
        methods = {
            "Plain U-Net": ours(dataset, **PLAIN),
            "Plain U-Net in float32, like nnU-Net on a CPU": ours(dataset, **PLAIN, mixed_precision=False),
            "TISC": ours(dataset),
            "nnU-Net": nnunet(plans, mirroring=True),
            "nnU-Net without its mirrored passes": nnunet(plans, mirroring=False),
        }
    seconds = {}
    for name, method in methods.items():
        costs = [time_call(lambda: method(scan.image))[1].core_s for scan in (scans[0], *scans)]  # noqa: B023
        seconds[name] = np.mean(costs[1:])  # the first call warms up
    print(f"CPU time over {len(scans)} volumes, against nnunetv2 {version('nnunetv2')}.\n")
    table(
        ("Network", "A volume (ms)", "Times nnU-Net's speed"),
        [(name, f"{1000 * each:,.0f}", f"{seconds['nnU-Net'] / each:.1f}") for name, each in seconds.items()],
    )


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else TIMED)
