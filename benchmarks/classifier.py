"""The classifier on 104 jaws with a known truth, and its speed.

./run python benchmarks/classifier.py step    # a training step, against plain PyTorch
./run python benchmarks/classifier.py null    # ten cohorts with nothing planted, on the demo's recipe
./run python benchmarks/classifier.py FOLDS generated:chin ...   # generated or public; chin, ramus, condyle or size
"""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from planted_cohorts import SITES, make_cohort
from threadpoolctl import threadpool_limits
from torch import nn

from anatomy.meshes import point_areas
from mandible_ml.cross_validation import plan_folds, pool_folds
from mandible_ml.evaluation import assign_folds, logistic_scores, performance
from mandible_ml.network import MandibleNet
from mandible_ml.regions import region_shares
from mandible_ml.settings import ClassifierSettings
from mandible_ml.sparse import to_volumes
from mandible_ml.voxels import MARGIN_VOXELS, batch, random_view
from studies.classification import run_folds
from studies.demo import QUICK_CLASSIFIER
from studies.workers import default_workers


def evaluate(origin: str, planted: str, seed: int, settings: ClassifierSettings):
    jaws, is_case = make_cohort(origin, planted, seed, settings)
    folds = assign_folds(is_case, settings, np.array([jaw.source for jaw in jaws]))
    start = time.perf_counter()
    with tempfile.TemporaryDirectory() as folder:
        fits = plan_folds([jaw.bone_mm for jaw in jaws], is_case, folds, settings, explain=planted in SITES)
        results = run_folds(fits, checkpoints=Path(folder), workers=default_workers(), title=f"{origin} {planted}")
        result = pool_folds(results, len(jaws))
    network = performance(result.scores, result.thresholds, is_case, folds)
    size = performance(*logistic_scores(np.array([[jaw.length_mm] for jaw in jaws]), is_case, folds), is_case, folds)
    line = f"{origin} {planted}: AUC {network.auc:.2f} ({network.ci_low:.2f} to {network.ci_high:.2f})"
    line += f", size alone {size.auc:.2f}, {time.perf_counter() - start:.0f} s"
    if planted in SITES:
        hits = 0
        for person in np.flatnonzero(is_case):
            jaw, saliency = jaws[person], result.explanations[person].grad_cam
            shares = region_shares(saliency, jaw.surface.points_mm, point_areas(jaw.surface), jaw.regions)
            leader = max(shares, key=lambda each: each.share)
            hits += leader.share > 0 and (leader.region, leader.side) == (planted, SITES[planted])
        line += f"; the planted region and side lead in {hits / is_case.sum():.0%} of cases"
    print(line, flush=True)
    return network


def time_step() -> None:
    """Forward and backward on one thread. Plain PyTorch gets the same layers, on the least box that holds the batch.

    It is spared the masks of the bone and of the zones, which would slow it further.
    """
    settings, rng = ClassifierSettings(device="cpu"), np.random.default_rng(0)
    jaws = make_cohort("generated", "nothing", 0, settings)[0][: settings.batch_size]
    voxels = batch([random_view(jaw.bone_mm, settings, rng, training=True) for jaw in jaws])
    volumes = to_volumes(voxels.cells, torch.from_numpy(voxels.bone_share))
    volumes = volumes[..., MARGIN_VOXELS:, MARGIN_VOXELS:, MARGIN_VOXELS:].contiguous()
    ours, widths = MandibleNet(settings), (1, *settings.channels)
    plain = nn.Sequential()
    for before, after, stride in zip(widths[:-1], widths[1:], settings.strides, strict=True):
        plain.extend([nn.Conv3d(before, after, 3, stride, 1, bias=False), nn.BatchNorm3d(after), nn.ReLU()])

    def plain_step():
        maps = plain(volumes).flatten(2)
        sums = torch.cat([maps.sum(dim=2), maps.square().square().sum(dim=2)], dim=1)
        return ours.logits(sums.repeat_interleave(ours.zones, dim=0)[..., None])

    steps = {
        "tmjlab": lambda: ours(voxels),
        "plain PyTorch": plain_step,
    }
    seconds = {name: [] for name in steps}
    with threadpool_limits(1):
        for _ in range(20):
            for name, step in steps.items():
                start = time.process_time()
                step().sum().backward()
                seconds[name].append(time.process_time() - start)
    fast, slow = (np.median(each) for each in seconds.values())
    print(
        f"A step: {1000 * fast:.0f} ms, against {1000 * slow:.0f} ms in plain PyTorch: {slow / fast:.1f} times as fast"
    )


def main(task: str, *cohorts: str) -> None:
    if task == "step":
        time_step()
    elif task == "null":
        results = [evaluate("generated", "nothing", seed, ClassifierSettings(**QUICK_CLASSIFIER)) for seed in range(10)]
        findings = sum(each.beats_chance for each in results)
        print(f"Mean AUC {np.mean([each.auc for each in results]):.2f}; {findings} findings")
    else:
        for cohort in cohorts:
            evaluate(*cohort.split(":"), 0, ClassifierSettings(folds=int(task)))


if __name__ == "__main__":
    main(*sys.argv[1:])
