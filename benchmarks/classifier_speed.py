"""The classifier's speed: a `step` against plain PyTorch, its `commands`, and a whole cohort on a `gpu`."""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from planted_cohorts import make_cohort
from threadpoolctl import threadpool_limits
from timing import Job, output, require_gpu, table, time_command, time_jobs
from torch import nn

from mandible_ml.network import MandibleNet
from mandible_ml.settings import ClassifierSettings
from mandible_ml.sparse import to_volumes
from mandible_ml.voxels import MARGIN_VOXELS, batch, random_view
from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.prediction import predict_with
from studies.settings import load_settings
from studies.study import run_study


def step() -> None:
    """Forward and backward on one thread. Plain PyTorch gets the same layers, on the least box that holds the batch.

    It is spared the masks of the bone and of the zones, which would slow it further.
    """
    settings, rng = ClassifierSettings(device="cpu"), np.random.default_rng(0)
    jaws = make_cohort("generated", "nothing", 0, settings, settings.batch_size)[0]
    voxels = batch([random_view(jaw.bone_mm, settings, rng, training=True) for jaw in jaws])
    volumes = to_volumes(voxels.cells, torch.from_numpy(voxels.bone_share))
    x, y, z = (slice(MARGIN_VOXELS, last + 2) for last in voxels.cells[:, 1:].max(axis=0))
    volumes = volumes[..., x, y, z].contiguous()
    ours, widths = MandibleNet(settings), (1, *settings.channels)
    plain = nn.Sequential()
    for before, after, stride in zip(widths[:-1], widths[1:], settings.strides, strict=True):
        plain.extend([nn.Conv3d(before, after, 3, stride, 1, bias=False), nn.BatchNorm3d(after), nn.ReLU()])

    def plain_step() -> torch.Tensor:
        maps = plain(volumes).flatten(2)
        sums = torch.cat([maps.sum(dim=2), maps.square().square().sum(dim=2)], dim=1)
        return ours.logits(sums.repeat_interleave(ours.zones, dim=0)[..., None])

    steps, seconds = (lambda: ours(voxels), plain_step), np.zeros((20, 2))
    with threadpool_limits(1):
        for turn, which in np.ndindex(seconds.shape):
            start = time.process_time()
            steps[which]().sum().backward()
            seconds[turn, which] = time.process_time() - start
    fast_ms, slow_ms = 1000 * np.median(seconds, axis=0)
    table(
        ("tmjlab", "Plain PyTorch", "Ratio"), [(f"{fast_ms:.0f} ms", f"{slow_ms:.0f} ms", f"{slow_ms / fast_ms:.1f}")]
    )


def cohort(people: int, seed: int) -> Path:
    path = Path(f"classifier-jaws-{people}-{seed}", "cohort.csv")
    return path if path.exists() else write_generated_cohort(path.parent, people, seed)


def commands() -> None:
    """Training is short here, so that what it costs besides its steps shows."""
    short = Path("short.toml")
    short.write_text("[classifier]\nsteps = 20\nfolds = 2\nmin_people_per_group = 5\nshuffled_control = false\n")
    model, cohorts = output("classify train", 10), {people: cohort(people, 7100 + people) for people in (1, 10, 100)}
    unseen = {1: cohorts[1], 10: cohort(10, 7200)}

    def applying(name: str) -> Job:
        return Job(
            f"classify {name}",
            "jaws",
            (1, 10),
            lambda size, out: ("classify", name, model, unseen[size], "-o", out),
            lambda size, out: predict_with(
                model, read_cohort(unseen[size], grouped=False), out, with_saliency=name == "explain"
            ),
        )

    training = Job(
        "classify train",
        "jaws",
        (10, 100),
        lambda size, out: ("classify", "train", cohorts[size], "--settings", short, "-o", out),
        lambda size, out: run_study(
            read_cohort(cohorts[size]), out, stages=["classify"], settings=load_settings(short)
        ),
    )
    time_jobs([training, applying("predict"), applying("explain")])


def gpu() -> None:
    require_gpu()
    jaws, settings, out = cohort(104, 7300), Path("unshuffled.toml"), output("classify train", 104, "gpu")
    settings.write_text("[classifier]\nshuffled_control = false\n")
    time_command("measure", jaws, "-o", out)
    cost = time_command("classify", "train", jaws, "--settings", settings, "-o", out)
    auc = pd.read_csv(out / "classifier_performance.csv").set_index("model")["auc"]
    table(
        ("Job", "Time", "Core-seconds"),
        [("Ten folds, the final fit, all maps and the report", cost, round(cost.core_s))],
    )
    print(f"The AUC is {auc['network']:.2f}, and that of size alone {auc['size alone']:.2f}.")


if __name__ == "__main__":
    {"step": step, "commands": commands, "gpu": gpu}[sys.argv[1]]()
