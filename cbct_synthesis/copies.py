"""Is a sample nearer to a training slice than real patients are to one another?

The distance is 1 minus the correlation of two band-passed images, at the best of all flips, small turns and small
shifts. It ignores brightness, contrast and noise, and weighs the outlines and texture of bone.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
import torch
from scipy.ndimage import gaussian_filter
from torch import Tensor
from torch.nn.functional import normalize

from anatomy.model import Floats, Indices, Mask
from cbct_synthesis.folders import ImageSet, Pixels, resized
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.training import warp
from tmjlab.device import choose_device
from tmjlab.errors import InputError
from tmjlab.training import autocast

COMPARED_PX = 64
BAND_PX = (1.0, 2.5)  # the two Gaussians whose difference is compared
STRIDE_PX = 2  # between the compared points; the band holds little that is finer
QUERIES_AT_ONCE, REFERENCES_AT_ONCE = 4, 4096
TURN_STEP_DEG = 2.5
REFINED = 8  # the closest references, which are aligned to within part of a step
LEAST_TURN_DEG, LEAST_SHIFT_PX = 5.0, 4  # searched even if training moved the slices less
LEAST_SLICES = 20  # of a view, for a low quantile to mean anything


@dataclass(frozen=True, eq=False)
class Calibration:
    thresholds: Mapping[str, float]  # for each view: a sample at or under it is a near-copy
    medians: Mapping[str, float]  # of the distance from a real slice to the nearest of another patient
    used: Indices  # the training slices whose distances set them


def calibrate(training: ImageSet, settings: SynthesisSettings) -> Calibration:
    """Ask of training slices what will be asked of samples, each with its own patient left out."""
    patients = pd.factorize(training.rows["patient"])[0]
    rng = np.random.default_rng(0)
    thresholds, medians, used = {}, {}, []
    for view, members in training.rows.groupby("view").indices.items():
        count = len(set(patients[members]))
        if count < settings.min_patients or len(members) < LEAST_SLICES:
            raise InputError(
                f"Too few patients to tell a copy from a stranger, so no sample is released: the model saw {count}, in "
                f"{len(members)} {view} slices, and the check needs {settings.min_patients} patients and "
                f"{LEAST_SLICES} slices. Train on more patients."
            )
        chosen = rng.permutation(members)[: settings.calibration_slices]
        distances = nearest(training.pixels[chosen], training.pixels, settings, (patients[chosen], patients))
        median = medians[view] = float(np.median(distances))
        if median < settings.min_patient_distance:
            raise InputError(
                f"The training patients' {view} slices are nearly the same (median distance {median:.3f}), so a copy "
                "cannot be told from a stranger, and no sample is released. Give all scans of a person one patient ID."
            )
        thresholds[view] = max(
            float(np.quantile(distances, settings.copy_quantile)), settings.copy_floor_share * median
        )
        used.append(chosen)
    return Calibration(thresholds, medians, np.concatenate(used))


def are_copies(images: ImageSet, training: ImageSet, calibration: Calibration, settings: SynthesisSettings) -> Mask:
    """Each image is compared with the training slices of both views, in case it did not follow its own."""
    thresholds = images.rows["view"].map(calibration.thresholds).to_numpy(float)
    return ~(nearest(images.pixels, training.pixels, settings) > thresholds)


@torch.no_grad()
def nearest(
    images: Pixels, references: Pixels, settings: SynthesisSettings, owners: tuple[Indices, Indices] | None = None
) -> Floats:
    """Each image's least distance. `owners` number the patients of both sets, and one patient's pairs are skipped."""
    device = choose_device(settings.device)
    reach = max(LEAST_SHIFT_PX, math.ceil(settings.shift_share * COMPARED_PX))
    steps = math.ceil(max(LEAST_TURN_DEG, settings.rotation_deg) / TURN_STEP_DEG)
    # A half turn and a mirror make a vertical flip.
    turns = torch.tensor([*(TURN_STEP_DEG * step for step in range(-steps, steps + 1)), 180.0])
    poses = torch.cartesian_prod(turns, torch.tensor([0.0, 1.0])).repeat(QUERIES_AT_ONCE, 1)
    window = COMPARED_PX - 2 * reach

    inner = slice(reach, -reach, STRIDE_PX)
    bands = _band(references)[:, 0]
    targets = _unit(bands[:, inner, inner].to(device))
    best = torch.empty(len(images))
    for chosen in torch.arange(len(images)).split(QUERIES_AT_ONCE):
        copies = _band(images[chosen.numpy()]).to(device).repeat_interleave(2 * len(turns), dim=0)
        turned = warp(copies, poses[: len(copies), 0], torch.zeros(len(copies), 2), poses[: len(copies), 1])
        shifted = turned.unfold(2, window, 1).unfold(3, window, 1)[..., ::STRIDE_PX, ::STRIDE_PX]
        variants = _unit(shifted).view(len(chosen), -1, targets.shape[1])
        with autocast(device, settings.mixed_precision):  # this only picks the candidates, and is most of the work
            found = [(variants @ part.T).max(dim=1) for part in targets.split(REFERENCES_AT_ONCE)]
        likeness, pose = (torch.cat(each, dim=1) for each in zip(*found, strict=True))
        if owners:
            likeness[torch.tensor(owners[0][chosen.numpy(), None] == owners[1])] = -1
        rough, closest = likeness.topk(min(REFINED, len(references)), dim=1)
        posed = variants.take_along_dim(pose.gather(1, closest)[..., None], dim=1).flatten(0, 1).cpu()
        fine = _refined(posed, bands[closest.flatten().cpu()], inner).view_as(rough)
        best[chosen] = fine.where(rough.cpu() > 0, 0).amax(dim=1)
    return (1 - best).numpy()


def _refined(posed: Tensor, bands: Tensor, inner: slice) -> Tensor:
    """The correlation after the best shift and turn smaller than a step, to first order (Simard et al. 1993)."""
    down, across = torch.gradient(bands, dim=(1, 2))
    arm = torch.linspace(-1, 1, COMPARED_PX)
    tangents = torch.stack([bands, down, across, arm * down - arm[:, None] * across], dim=-1)
    basis = torch.linalg.qr(tangents[:, inner, inner].flatten(1, 2)).Q
    return (posed[:, None] @ basis).flatten(1).norm(dim=1)


def _band(pixels: Pixels) -> Tensor:
    grey = resized(pixels, COMPARED_PX).astype(np.float32)
    fine, coarse = (gaussian_filter(grey, sigma, axes=(1, 2)) for sigma in BAND_PX)
    return torch.from_numpy(fine - coarse)[:, None]


def _unit(images: Tensor) -> Tensor:
    """A band-passed image has a mean near zero, so the product of two of these is their correlation."""
    return normalize(images.flatten(-2), dim=-1)
