"""A jaw's score, and where the network finds evidence for the case group."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from captum.attr import LayerGradCam
from scipy import ndimage
from torch import Tensor

from anatomy.model import Floats
from mandible_ml.network import MAP_SHAPE, MandibleNet
from mandible_ml.regions import SaliencyMap
from mandible_ml.settings import ClassifierSettings
from mandible_ml.sparse import to_volumes
from mandible_ml.voxels import View, batch, random_view

COMPARISON_POINTS = 2000
MAX_CONTROLS = 24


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


def explain(network: MandibleNet, untrained: MandibleNet | None, bone_mm: Floats, views: Sequence[View]) -> Explanation:
    """Grad-CAM (Selvaraju et al. 2017) and Grad-CAM++ (Chattopadhay et al. 2018), less the controls' mean maps."""
    probes_mm = bone_mm[:: 1 + len(bone_mm) // COMPARISON_POINTS]

    def maps_of(each: MandibleNet) -> list[SaliencyMap]:
        excess = _signed_maps(each, bone_mm, views) - each.control_maps.cpu().numpy()
        return [SaliencyMap(np.maximum(values, 0), *_lattice(bone_mm)) for values in excess]

    first, second = maps_of(network)
    on_bone = first.at(probes_mm)
    likeness = _correlation(on_bone, maps_of(untrained)[0].at(probes_mm)) if untrained else float("nan")
    return Explanation(first, second, _correlation(on_bone, second.at(probes_mm)), likeness)


def learn_control_maps(
    network: MandibleNet, controls_mm: Sequence[Floats], settings: ClassifierSettings
) -> MandibleNet:
    """A network often knows a case by the normal shape that it lacks. Plain Grad-CAM then points somewhere else."""
    if settings.relative_to_controls:
        maps = [_signed_maps(network, bone_mm, views_of(bone_mm, settings)) for bone_mm in controls_mm[:MAX_CONTROLS]]
        network.control_maps.copy_(torch.from_numpy(np.mean(maps, axis=0)))
    return network


def _lattice(bone_mm: Floats) -> tuple[Floats, Floats]:
    """The origin and spacing that stretch MAP_SHAPE over a jaw, so that a point is the same place in every jaw."""
    spacing_mm = np.ptp(bone_mm, axis=0).astype(float) / (np.array(MAP_SHAPE) - 3)
    return bone_mm.min(axis=0) - spacing_mm, spacing_mm


def _signed_maps(network: MandibleNet, bone_mm: Floats, views: Sequence[View]) -> Floats:
    """Both maps on the jaw's lattice. Each view is undone, so that a flipped one credits the patient's own side."""
    voxels = batch(views)
    with torch.no_grad():
        cells, values = network.feature_maps(voxels)
    parts = network.parts(cells, voxels)
    order = np.argsort(parts, kind="stable")
    counts = np.bincount(parts, minlength=voxels.jaws * network.zones).tolist()
    maps = torch.nn.utils.rnn.pad_sequence(list(values[order].split(counts)), batch_first=True).mT
    padded = torch.cat([_grad_cam(network, maps), _grad_cam_plus_plus(network, maps)], dim=1).mT
    cams = to_volumes(cells[order], torch.cat([part[:count] for part, count in zip(padded, counts, strict=True)]))
    origin_mm, spacing_mm = _lattice(bone_mm)
    total = np.zeros((2, *MAP_SHAPE), np.float32)
    for view, of_view in zip(views, cams.cpu().numpy(), strict=True):
        matrix, offset = view.matrix * spacing_mm / network.stride, (view.locate(origin_mm) - 0.5) / network.stride
        total += [ndimage.affine_transform(cam, matrix, offset, MAP_SHAPE, order=1) for cam in of_view]
    return total / len(views)


def _grad_cam(network: MandibleNet, maps: Tensor) -> Tensor:
    tap = torch.nn.Identity()
    return LayerGradCam(lambda inputs: network.logits(tap(inputs)), tap).attribute(maps.requires_grad_()).detach()


def _grad_cam_plus_plus(network: MandibleNet, maps: Tensor) -> Tensor:
    """After average pooling the gradient is the same in every cell, which reduces the weights to this closed form."""
    gradient = torch.autograd.grad(network.logits(maps.requires_grad_()).sum(), maps)[0][:, :, 0].relu()
    with torch.no_grad():
        weights = gradient / (2 + gradient * maps.sum(dim=2).relu())
        return torch.einsum("bc,bcn->bn", weights, maps)[:, None]


def _correlation(first: Floats, second: Floats) -> float:
    return float(np.corrcoef(first, second)[0, 1]) if first.std() > 0 and second.std() > 0 else float("nan")
