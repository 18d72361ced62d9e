"""The network of Sun et al. 2024: three 3D convolutions, average pooling and two hidden dense layers.

Each block subtracts its own answer to empty space. That constant would only pass into the next layer's offset, so it
is the same network; but empty space stays exactly zero, need not be computed, and has no edge that could crop a jaw.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from anatomy.model import Indices
from mandible_ml.settings import ClassifierSettings
from mandible_ml.sparse import dense_convolution, link, output_cells, sparse_convolution
from mandible_ml.voxels import Voxels
from mandible_ml.zones import ZONE_CENTRES, zones_of

MAP_SHAPE = (24, 28, 24)  # of a saliency map, over the jaw's box
MOMENTUM = 0.1
EPSILON = 1e-5


class Block(nn.Module):
    """Convolution, batch normalisation and ReLU."""

    mean: Tensor
    variance: Tensor

    def __init__(self, before: int, after: int, stride: int, field_cells: float, *, normalise: bool) -> None:
        super().__init__()
        self.convolution = nn.Conv3d(before, after, 3, stride=stride, padding=1, bias=False)
        self.gain, self.bias = nn.Parameter(torch.ones(after), normalise), nn.Parameter(torch.zeros(after))
        self.register_buffer("mean", torch.zeros(after))
        self.register_buffer("variance", torch.ones(after))
        self.stride, self.field_cells, self.normalise = stride, field_cells, normalise

    def activate(self, values: Tensor, jaws: int) -> Tensor:
        """Normalise and rectify (cells, channels). The field's other cells are zero, and count in the statistics."""
        mean, variance = self.mean, self.variance
        if self.training and self.normalise:
            mean = values.sum(dim=0) / (jaws * self.field_cells)
            variance = (values.square().sum(dim=0) / (jaws * self.field_cells) - mean.square()).clamp(min=0)
            self.mean.lerp_(mean.detach(), MOMENTUM)
            self.variance.lerp_(variance.detach(), MOMENTUM)
        scale = self.gain * torch.rsqrt(variance + EPSILON)
        offset = self.bias - scale * mean
        return torch.addcmul(offset, values, scale).relu() - offset.relu()


class MandibleNet(nn.Module):
    """Voxels to each jaw's logit of the case group."""

    control_maps: Tensor  # the training controls' mean Grad-CAM and Grad-CAM++, saved with the weights

    def __init__(self, settings: ClassifierSettings) -> None:
        super().__init__()
        widths = (1, *settings.channels)
        field_cells = math.prod(settings.field_mm) / (settings.voxel_mm * np.cumprod(settings.strides)) ** 3
        self.blocks = [
            Block(before, after, stride, float(cells), normalise=settings.normalisation)
            for before, after, stride, cells in zip(widths[:-1], widths[1:], settings.strides, field_cells, strict=True)
        ]
        self.features = nn.ModuleList(self.blocks)
        self.register_buffer("control_maps", torch.zeros(2, *MAP_SHAPE))
        self.grow, self.stride = not settings.on_bone_only, math.prod(settings.strides)
        self.powers = settings.pooling_powers
        self.zones = len(ZONE_CENTRES) if settings.zones else 1
        pooled = widths[-1] * len(self.powers) * self.zones
        self.head = nn.Sequential(
            nn.BatchNorm1d(pooled) if settings.normalisation else nn.Identity(),
            nn.Linear(pooled, settings.dense_width),
            nn.ReLU(),
            nn.Dropout(settings.dropout),
            nn.Linear(settings.dense_width, settings.dense_width),
            nn.ReLU(),
            nn.Linear(settings.dense_width, 1),
        )

    @property
    def device(self) -> torch.device:
        return self.blocks[0].bias.device

    def forward(self, voxels: Voxels) -> Tensor:
        cells, values = self.feature_maps(voxels)
        parts = torch.from_numpy(self.parts(cells, voxels)).to(self.device)
        sums = values.new_zeros(voxels.jaws * self.zones, values.shape[1]).index_add_(0, parts, values)
        return self.logits(sums[..., None])

    def parts(self, cells: Indices, voxels: Voxels) -> Indices:
        """For each cell, the number of the part that pools it: jaw by jaw, and zone by zone."""
        zones = zones_of(cells, self.stride, voxels.to_box) if self.zones > 1 else 0
        return self.zones * cells[:, 0].astype(np.int64) + zones

    def logits(self, maps: Tensor) -> Tensor:
        """From (parts, channels, cells)."""
        means = (maps.sum(dim=2) / self.blocks[-1].field_cells).chunk(len(self.powers), dim=1)
        roots = [
            each if power == 1 else (each + EPSILON) ** (1 / power)
            for each, power in zip(means, self.powers, strict=True)
        ]
        return self.head(torch.cat(roots, dim=1).view(len(maps) // self.zones, -1)).squeeze(1)

    def feature_maps(self, voxels: Voxels, *, dense: bool = False) -> tuple[Indices, Tensor]:
        """The last block's cells, and its output there at each power. A GPU always takes the `dense` way."""
        cells, values = voxels.cells, torch.from_numpy(voxels.bone_share).to(self.device)
        in_place = None  # blocks that keep their cells share their links
        for block in self.blocks:
            outputs, weight = output_cells(cells, block.stride, grow=self.grow), block.convolution.weight
            if dense or self.device.type != "cpu":
                values = dense_convolution(values, weight, cells, outputs, block.stride)
            else:
                links = in_place if in_place and outputs is cells else link(cells, outputs, block.stride)
                in_place = links if outputs is cells else None
                values = sparse_convolution(values, weight, links, len(outputs))
            cells, values = outputs, block.activate(values, voxels.jaws)
        # A plain average drowns a small defect in the whole jaw's bone; that of a fourth power does not.
        raised = [values if power == 1 else values.square() ** (power // 2) for power in self.powers]
        return cells, torch.cat(raised, dim=1)
