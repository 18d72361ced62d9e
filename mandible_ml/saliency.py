"""A jaw's score, and where the network finds evidence for the case group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from captum.attr import LayerGradCam
from scipy import ndimage
from torch import Tensor

from anatomy.model import Floats
from mandible_ml.network import FEATURE_STRIDE, MandibleNet
from mandible_ml.regions import SaliencyMap
from mandible_ml.settings import ClassifierSettings
from mandible_ml.voxels import View, batch, random_view

COMPARISON_POINTS = 2000


@dataclass(frozen=True, eq=False)
class Explanation:
    grad_cam: SaliencyMap
    grad_cam_plus_plus: SaliencyMap
    agreement: float  # of the two, as a correlation over the bone; NaN where either is blank
    likeness_to_untrained: float  # the same, between Grad-CAM and that of a network with random weights


def views_of(bone_mm: Floats, settings: ClassifierSettings) -> list[View]:
    """The same flips and warps for every jaw, so that a score does not depend on who else is scored."""
    rng = np.random.default_rng(settings.seed)
    return [random_view(bone_mm, settings, rng, training=False) for _ in range(settings.views)]


@torch.no_grad()
def score(network: MandibleNet, views: Sequence[View]) -> float:
    """From 0 to 1; higher is more like the case group."""
    return float(network(batch(views)).double().mean().sigmoid())


def explain(
    network: MandibleNet, untrained: MandibleNet, bone_mm: Floats, views: Sequence[View], voxel_mm: float
) -> Explanation:
    """Grad-CAM (Selvaraju et al. 2017) and Grad-CAM++ (Chattopadhay et al. 2018), averaged over the views."""
    voxels = batch(views)
    with torch.no_grad():
        maps, random_maps = network.feature_maps(voxels), untrained.feature_maps(voxels)
    cams = _grad_cam(network, maps), _grad_cam_plus_plus(network, maps), _grad_cam(untrained, random_maps)
    first, second, control = _into_jaw_frame(torch.cat(cams, dim=1), views, bone_mm, 2 * voxel_mm)
    probes_mm = bone_mm[:: 1 + len(bone_mm) // COMPARISON_POINTS]
    on_bone = first.at(probes_mm)
    return Explanation(
        first, second, _correlation(on_bone, second.at(probes_mm)), _correlation(on_bone, control.at(probes_mm))
    )


def _grad_cam(network: MandibleNet, maps: Tensor) -> Tensor:
    tap = torch.nn.Identity()
    return LayerGradCam(lambda inputs: network.logits(tap(inputs)), tap).attribute(maps.requires_grad_()).detach()


def _grad_cam_plus_plus(network: MandibleNet, maps: Tensor) -> Tensor:
    """After average pooling the gradient is the same in every cell, which reduces the weights to this closed form."""
    gradient = torch.autograd.grad(network.logits(maps.requires_grad_()).sum(), maps)[0][:, :, 0, 0, 0].relu()
    with torch.no_grad():
        weights = gradient / (2 + gradient * maps.sum(dim=(2, 3, 4)).relu())
        return torch.einsum("bc,bcxyz->bxyz", weights, maps)[:, None]


def _into_jaw_frame(cams: Tensor, views: Sequence[View], bone_mm: Floats, spacing_mm: float) -> list[SaliencyMap]:
    """Undo each view, so that a flipped one still credits the patient's own side."""
    origin_mm = bone_mm.min(axis=0) - spacing_mm
    shape = tuple(np.ceil((bone_mm.max(axis=0) - origin_mm) / spacing_mm).astype(int) + 2)
    total = np.zeros((cams.shape[1], *shape), np.float32)
    for view, of_view in zip(views, cams.cpu().numpy(), strict=True):
        matrix, offset = view.matrix * spacing_mm / FEATURE_STRIDE, (view.locate(origin_mm) - 0.5) / FEATURE_STRIDE
        total += [ndimage.affine_transform(cam, matrix, offset, shape, order=1) for cam in of_view]
    return [SaliencyMap(np.maximum(values / len(views), 0), origin_mm, spacing_mm) for values in total]


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() > 0 and second.std() > 0 else float("nan")
