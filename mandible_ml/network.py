"""The network of Sun et al. 2024: three 3D convolutions, global average pooling and two dense layers.

Each block subtracts its own answer to empty space. That constant would only pass into the next layer's offset, so it
is the same network; but empty space stays exactly zero, need not be computed, and has no edge that could crop a jaw.
"""

import math

import numpy as np
import torch
from torch import Tensor, nn

from anatomy.model import Indices
from mandible_ml.settings import ClassifierSettings
from mandible_ml.sparse import sparse_convolution
from mandible_ml.voxels import MARGIN_VOXELS, Voxels

STRIDES = (2, 2, 1)
# Feature cell i is centred on voxel FEATURE_STRIDE * i.
FEATURE_STRIDE = math.prod(STRIDES)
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
        field_cells = math.prod(settings.field_mm) / (settings.voxel_mm * np.cumprod(STRIDES)) ** 3
        self.blocks = [
            Block(before, after, stride, float(cells), normalise=settings.normalisation)
            for before, after, stride, cells in zip(widths[:-1], widths[1:], STRIDES, field_cells, strict=True)
        ]
        self.features = nn.ModuleList(self.blocks)
        self.register_buffer("control_maps", torch.zeros(2, *MAP_SHAPE))
        self.powers = settings.pooling_powers
        pooled = widths[-1] * len(self.powers)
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
        if self.device.type != "cpu":  # a GPU is quicker on whole volumes, and a CPU on the occupied cells
            return self.logits(self.dense_maps(voxels))
        cells, values = self._sparse_features(voxels)
        of_jaw = torch.from_numpy(np.arange(voxels.jaws)[:, None] == cells[:, 0]).float()
        return self.logits((of_jaw @ self._raised(values))[..., None, None, None])

    def logits(self, maps: Tensor) -> Tensor:
        means = (maps.sum(dim=(2, 3, 4)) / self.blocks[-1].field_cells).chunk(len(self.powers), dim=1)
        roots = [
            each if power == 1 else (each + EPSILON) ** (1 / power)
            for each, power in zip(means, self.powers, strict=True)
        ]
        return self.head(torch.cat(roots, dim=1)).squeeze(1)

    def feature_maps(self, voxels: Voxels) -> Tensor:
        """The last block's output at each power, as (jaws, channels, x, y, z)."""
        if self.device.type != "cpu":
            return self.dense_maps(voxels)
        cells, values = self._sparse_features(voxels)
        return to_volumes(cells, self._raised(values), voxels.jaws, margin=1)

    def dense_maps(self, voxels: Voxels) -> Tensor:
        share = torch.from_numpy(voxels.bone_share).to(self.device)
        maps = to_volumes(voxels.cells, share, voxels.jaws, MARGIN_VOXELS)
        for block in self.blocks:
            values = block.convolution(maps).movedim(1, -1)
            maps = block.activate(values.flatten(0, 3), voxels.jaws).view(values.shape).movedim(-1, 1)
        return self._raised(maps)

    def _raised(self, values: Tensor) -> Tensor:
        """A plain average drowns a small defect in the whole jaw's bone; that of a fourth power does not."""
        return torch.cat([values if power == 1 else values.square() ** (power // 2) for power in self.powers], dim=1)

    def _sparse_features(self, voxels: Voxels) -> tuple[Indices, Tensor]:
        cells, values = voxels.cells, torch.from_numpy(voxels.bone_share)
        for block in self.blocks:
            cells, values = sparse_convolution(cells, values, block.convolution.weight, block.stride)
            values = block.activate(values, voxels.jaws)
        return cells, values


def to_volumes(cells: Indices, values: Tensor, jaws: int, margin: int) -> Tensor:
    shape = (jaws, *(int(cells[:, axis].max()) + 1 + margin for axis in (1, 2, 3)))
    rows = torch.from_numpy(np.ravel_multi_index(tuple(cells.T), shape)).to(values.device)
    volumes = values.new_zeros(math.prod(shape), values.shape[1]).index_copy_(0, rows, values)
    return volumes.view(*shape, -1).movedim(-1, 1)
