"""Prediction against nnU-Net 2 in 2D, on the same volumes and one CPU thread. Needs `pip install nnunetv2`.

Usage: mri_nnunet.py FOLDER SECONDS, with the folder of `mri_ablation.py hippocampus` and TISC's training time.
nnU-Net plans its own network, and trains for that long with its own loss, optimiser, augmentation and schedule. Its
batch is cut to 16: the planned one, of hundreds of slices, would leave it a few dozen steps.
"""

import json
import os
import sys
import time
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from anatomy.volumes import read_volume, volume_name, write_volume
from segmentation.metrics import score_masks
from segmentation.prediction import segment
from segmentation.storage import load_segmenter

DATASET = "Dataset001_Hippocampus"
SOURCE = Path(__file__).resolve().parents[2] / "shared" / "data" / "hippocampus"
TRAINING = 100
CPU = torch.device("cpu")


def train_nnunet(work: Path, seconds: float) -> None:
    from nnunetv2.experiment_planning import plan_and_preprocess_api as api
    from nnunetv2.run.run_training import get_trainer_from_args

    raw, images = work / "nnUNet_raw" / DATASET, sorted((SOURCE / "images").iterdir())[:TRAINING]
    for path in images:
        labels = read_volume(SOURCE / "labels" / path.name).sagittal()
        write_volume(labels.with_voxels(labels.voxels > 0), raw / "labelsTr" / path.name)
        write_volume(read_volume(path).sagittal(), raw / "imagesTr" / f"{volume_name(path)}_0000.nii.gz")
    described = {"channel_names": {"0": "MRI"}, "labels": {"background": 0, "hippocampus": 1}}
    (raw / "dataset.json").write_text(json.dumps(described | {"numTraining": len(images), "file_ending": ".nii.gz"}))
    api.extract_fingerprints([1], num_processes=1, clean=False)
    api.plan_experiments([1])
    api.preprocess([1], configurations=["2d"], num_processes=[1])
    plans_file = work / "nnUNet_preprocessed" / DATASET / "nnUNetPlans.json"
    plans = json.loads(plans_file.read_text())
    print(f"nnU-Net planned batches of {plans['configurations']['2d']['batch_size']}")
    plans["configurations"]["2d"]["batch_size"] = 16
    plans_file.write_text(json.dumps(plans))

    os.environ.update(nnUNet_n_proc_DA="0")  # augment in this process, where it is timed
    trainer = get_trainer_from_args("1", "2d", "all", device=CPU)
    trainer.on_train_start()
    start, steps = time.process_time(), 0
    while (share := (time.process_time() - start) / seconds) < 1:
        trainer.lr_scheduler.step(share * trainer.num_epochs)
        trainer.train_step(next(trainer.dataloader_train))
        steps += 1
    trainer.on_train_end()
    print(f"nnU-Net took {steps} steps in {seconds:.0f} core-seconds, besides its planning and preprocessing")


def main(work: Path, seconds: float) -> None:
    folders = {name: str(work / name) for name in ("nnUNet_raw", "nnUNet_preprocessed", "nnUNet_results")}
    os.environ.update(folders, nnUNet_n_proc_DA="1", nnUNet_def_n_proc="1")
    torch.set_num_threads(1)
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor

    trained = work / "nnUNet_results" / DATASET / "nnUNetTrainer__nnUNetPlans__2d"
    if not (trained / "fold_all" / "checkpoint_final.pth").exists():
        train_nnunet(work, seconds)

    def nnunet(mirroring: bool):
        predictor = nnUNetPredictor(use_mirroring=mirroring, device=CPU, allow_tqdm=False)
        predictor.initialize_from_trained_model_folder(str(trained), ["all"])
        return lambda scan: predictor.predict_single_npy_array(
            scan.voxels[None].astype(np.float32), {"spacing": scan.spacing_mm.tolist()}
        )

    def ours(name: str, mixed_precision: bool = True):
        model = load_segmenter(work / f"{name}.safetensors", "cpu")
        settings = model.card.settings.model_copy(update={"mixed_precision": mixed_precision})
        model = replace(model, card=model.card.model_copy(update={"settings": settings}))
        return lambda scan: segment(model, scan)

    methods = {
        "plain U-Net": ours("plain"),
        "plain U-Net, float32": ours("plain", mixed_precision=False),
        "TISC": ours("tisc"),
        "nnU-Net": nnunet(mirroring=True),
        "nnU-Net, no mirroring": nnunet(mirroring=False),
    }
    results: dict[str, list[tuple[float, float]]] = {name: [] for name in methods}
    for path in sorted((SOURCE / "images").iterdir())[TRAINING:]:
        scan, true = read_volume(path).sagittal(), read_volume(SOURCE / "labels" / path.name).sagittal()
        for name, method in methods.items():
            with redirect_stdout(None):
                start = time.process_time()
                found = method(scan)
                elapsed = time.process_time() - start
            results[name].append((elapsed, score_masks(found > 0, true.voxels > 0, scan.spacing_mm).dice))
    means = {name: np.mean(each, axis=0) for name, each in results.items()}
    for name, (elapsed, dice) in means.items():
        ratio = means["nnU-Net"][0] / elapsed
        print(f"{name:22} {1000 * elapsed:5.0f} ms a volume, {ratio:4.1f} times nnU-Net's speed; Dice {dice:.4f}")


if __name__ == "__main__":
    main(Path(sys.argv[1]).resolve(), float(sys.argv[2]))
