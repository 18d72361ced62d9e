"""Labelled slices with their frozen features, and the randomly warped batches that are drawn from them."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import torch
from torch import Tensor
from torch.nn import functional

from segmentation.labelled import IGNORED
from segmentation.preparation import Preparation
from segmentation.settings import SegmentationSettings
from segmentation.tisc import UNKNOWN_MOL, Tisc


@dataclass(frozen=True, eq=False)
class Slices:
    """Slices of one size. Every tensor is indexed by slice first."""

    images: Tensor
    labels: Tensor  # 0 for the background, then each class's place from 1, or IGNORED
    traced: Tensor  # [slice, class]: whether the class was looked for in the slice
    mol: Tensor
    features: Tensor  # with no channels, where nothing is anchored

    def each(self) -> list["Slices"]:
        return [Slices(*one) for one in zip(*(values.split(1) for values in vars(self).values()), strict=True)]


@dataclass(frozen=True, eq=False)
class Batch:
    images: Tensor
    anchors: Tensor | None
    mol: Tensor
    targets: Tensor  # the share of each pixel that each class covers
    known: Tensor  # the weight of each target


def by_size(slices: Sequence[Slices], device: torch.device) -> Iterator[Slices]:
    def size(one: Slices) -> tuple[int, ...]:
        return tuple(one.images.shape[2:])

    for _, alike in groupby(sorted(slices, key=size), key=size):
        columns = zip(*(vars(one).values() for one in alike), strict=True)
        yield Slices(*(torch.cat(column).to(device) for column in columns))


def warped_batch(slices: Sequence[Slices], network: Tisc, preparation: Preparation, device: torch.device) -> Batch:
    """Each slice on the canvas. Its anchors are found in the whole, unwarped slice, and then move with it."""
    parts = [_warped(alike, network, preparation) for alike in by_size(slices, device)]
    images, anchors, mol, targets, known = (torch.cat(column) for column in zip(*parts, strict=True))
    images = images.contiguous(memory_format=torch.channels_last)
    return Batch(images, anchors if network.settings.anchoring else None, mol, targets, known)


@torch.no_grad()
def _warped(slices: Slices, network: Tisc, preparation: Preparation) -> tuple[Tensor, ...]:
    settings, count, device = network.settings, len(slices.images), slices.images.device
    warps = random_warps(count, slices.images.shape[2:], preparation.canvas_px, settings).to(device)

    def moved(maps: Tensor, stride_px: int = 1, mode: str = "bilinear") -> Tensor:
        size = [count, 1, *(each // stride_px for each in preparation.canvas_px)]
        grid = functional.affine_grid(warps, size, align_corners=False)
        return functional.grid_sample(maps.float(), grid, mode, align_corners=False)

    images = moved(slices.images, mode="bicubic")
    if settings.augment:
        gain, offset = settings.grey_jitter * torch.randn(2, count, 1, 1, 1).to(device)
        images = images * gain.exp() + offset
    hidden = torch.rand(count) < (settings.hidden_mol_share if settings.use_mol else 1)
    mol = slices.mol.masked_fill(hidden.to(device), UNKNOWN_MOL)
    anchors = slices.features[:, :0, 0, 0]
    if settings.anchoring:
        anchors = moved(network.anchoring(slices.features.float(), mol), preparation.stride_px)
    values = torch.tensor([IGNORED, *range(1, slices.traced.shape[1] + 1)], device=device)
    shares = moved(slices.labels == values[:, None, None])
    return images, anchors, mol, shares[:, 1:], (1 - shares[:, :1]) * slices.traced[..., None, None]


def random_warps(
    count: int, size_px: Sequence[int], canvas_px: Sequence[int], settings: SegmentationSettings
) -> Tensor:
    """Matrices for `affine_grid`. Half of them only shift by whole pixels, which leaves the slice as sharp as it is."""
    size, canvas = torch.tensor(size_px[::-1]), torch.tensor(canvas_px[::-1])
    spread = settings.augment * (torch.rand(count) < 0.5) * (2 * torch.rand(2, count) - 1)
    turn, zoom = math.radians(settings.turn_deg) * spread[0], 1 + settings.zoom_share * spread[1]
    linear = zoom[:, None, None] * torch.stack([turn.cos(), -turn.sin(), turn.sin(), turn.cos()], 1).view(-1, 2, 2)
    # A slice that is larger than the canvas shows a random part of itself.
    reach = (size - canvas).abs() / 2 + settings.augment * settings.shift_share * canvas
    shift_px = ((2 * torch.rand(count, 2) - 1) * reach).round()
    return torch.cat([linear * canvas, 2 * shift_px[..., None]], dim=2) / size[:, None]
