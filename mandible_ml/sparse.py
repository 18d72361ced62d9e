"""3 × 3 × 3 convolution on the occupied cells alone. It equals `torch.nn.Conv3d` with padding 1 and no bias."""

import math
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

import numba
import numpy as np
import torch
from torch import Tensor

from anatomy.model import Floats, Indices
from mandible_ml.simd import add_product

TAPS = 27
CHUNK_ROWS = 240  # a chunk's rows stay in the first-level cache, and its lists do not share cache sets


class Links(NamedTuple):
    """For each chunk of output rows and each tap of the kernel, the pairs of input and output rows that it joins."""

    sources: Indices  # (chunks × TAPS, CHUNK_ROWS)
    targets: Indices
    counts: Indices


def output_cells(cells: Indices, stride: int, *, grow: bool) -> Indices:
    """Of `cells` (n, 4), which are jaw, x, y, z: the coarser cells that hold them or, with `grow`, that see them."""
    return _mark(cells, stride, int(grow), _extent(cells)) if grow or stride > 1 else cells


def link(cells: Indices, outputs: Indices, stride: int) -> Links:
    """Both lists of cells are in order of jaw."""
    return Links(*_link(cells, outputs, stride, _extent(cells)))


def sparse_convolution(values: Tensor, weight: Tensor, links: Links, rows: int) -> Tensor:
    if not values.dtype == weight.dtype == torch.get_default_dtype() == torch.float32:
        raise TypeError("The classifier computes in float32 alone. Leave torch's default dtype as it is.")
    return _Convolution.apply(values.contiguous(), weight.flatten(2).permute(2, 1, 0).contiguous(), links, rows)


def dense_convolution(values: Tensor, weight: Tensor, cells: Indices, outputs: Indices, stride: int) -> Tensor:
    """The same by way of whole volumes, which is quicker on a GPU."""
    volumes = torch.nn.functional.conv3d(to_volumes(cells, values), weight, stride=stride, padding=1)
    return volumes.movedim(1, -1)[torch.from_numpy(outputs).to(values.device).long().unbind(1)]


def to_volumes(cells: Indices, values: Tensor) -> Tensor:
    """As (jaws, channels, x, y, z), with an empty layer beyond the last cell."""
    jaws, *box = _extent(cells)
    shape = (jaws, *(size + 1 for size in box))
    rows = torch.from_numpy(np.ravel_multi_index(tuple(cells.T), shape)).to(values.device)
    volumes = values.new_zeros(math.prod(shape), values.shape[1]).index_copy_(0, rows, values)
    return volumes.view(*shape, -1).movedim(-1, 1)


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, taps: Tensor, links: Links, rows: int) -> Tensor:
        ctx.save_for_backward(values, taps)
        ctx.links = links
        return _spread(values.detach().numpy(), taps, links, rows)

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        values, taps = ctx.saved_tensors
        sources, targets, counts = ctx.links
        gradient = gradients[0].contiguous().numpy()
        by_values, by_taps = None, torch.zeros_like(taps)
        if ctx.needs_input_grad[0]:
            by_values = _spread(gradient, taps.mT, Links(targets, sources, counts), len(values))
        _kernels(*taps.shape[1:])[1](by_taps.numpy(), values.detach().numpy(), gradient, *ctx.links)
        return by_values, by_taps, None, None


def _spread(values: Floats, taps: Tensor, links: Links, rows: int) -> Tensor:
    result = torch.zeros(rows, taps.shape[2])
    _kernels(*taps.shape[1:])[0](result.numpy(), values, taps.detach().contiguous().numpy(), *links)
    return result


@cache
def _kernels(before: int, after: int) -> tuple[Callable[..., None], Callable[..., None]]:
    """Compiled for these numbers of channels."""

    @numba.njit(cache=True)
    def spread(into: Floats, values: Floats, taps: Floats, sources: Indices, targets: Indices, counts: Indices) -> None:
        for group in range(len(counts)):
            first = group % TAPS * before * after
            for pair in range(counts[group]):
                source, target = sources[group, pair] * before, targets[group, pair] * after
                add_product(into, target, values, source, taps, first, before, after)

    @numba.njit(cache=True)
    def correlate(
        into: Floats, values: Floats, gradient: Floats, sources: Indices, targets: Indices, counts: Indices
    ) -> None:
        for group in range(len(counts)):
            first = group % TAPS * before * after
            for pair in range(counts[group]):
                source, target = sources[group, pair] * before, targets[group, pair] * after
                for channel in range(before):
                    add_product(into, first + channel * after, values, source + channel, gradient, target, 1, after)

    return spread, correlate


@numba.njit(cache=True)
def _extent(cells: Indices) -> tuple[int, int, int, int]:
    jaws = x = y = z = 0
    for cell in cells:
        jaws, x, y, z = max(jaws, cell[0]), max(x, cell[1]), max(y, cell[2]), max(z, cell[3])
    return jaws + 1, x + 1, y + 1, z + 1


@numba.njit(cache=True)
def _mark(cells: Indices, stride: int, grow: int, extent: tuple[int, int, int, int]) -> Indices:
    """The stride is 1 or 2."""
    shift = stride - 1
    seen = np.zeros((extent[0], (extent[1] >> shift) + 1, (extent[2] >> shift) + 1, (extent[3] >> shift) + 1), np.bool_)
    marked = np.empty((seen.size + 1, 4), np.int32)
    back = grow * (1 - shift)
    found = 0
    for row in range(len(cells)):
        jaw, x, y, z = cells[row, 0], cells[row, 1], cells[row, 2], cells[row, 3]
        for i in range(max(x - back, 0) >> shift, ((x + grow) >> shift) + 1):
            for j in range(max(y - back, 0) >> shift, ((y + grow) >> shift) + 1):
                for k in range(max(z - back, 0) >> shift, ((z + grow) >> shift) + 1):
                    marked[found, 0], marked[found, 1], marked[found, 2], marked[found, 3] = jaw, i, j, k
                    found += not seen[jaw, i, j, k]
                    seen[jaw, i, j, k] = True
    return marked[:found]


@numba.njit(cache=True)
def _link(
    cells: Indices, outputs: Indices, stride: int, extent: tuple[int, int, int, int]
) -> tuple[Indices, Indices, Indices]:
    along_y = extent[3] + 3
    along_x = along_y * (extent[2] + 3)
    # One jaw at a time, in a box that fits the cache. A row left by an earlier jaw is below `first`, and so is empty.
    row_at = np.full(along_x * (extent[1] + 3), -1, np.int32)
    groups = TAPS * (len(outputs) // CHUNK_ROWS + 1)
    sources, targets = np.empty((groups, CHUNK_ROWS), np.int32), np.empty((groups, CHUNK_ROWS), np.int32)
    counts = np.zeros(groups, np.uint32)
    first = entered = 0
    for row in range(len(outputs)):
        while entered < len(cells) and cells[entered, 0] <= outputs[row, 0]:
            if cells[entered, 0] != cells[first, 0]:
                first = entered
            row_at[(cells[entered, 1] + 1) * along_x + (cells[entered, 2] + 1) * along_y + cells[entered, 3] + 1] = (
                entered
            )
            entered += 1
        corner = stride * (outputs[row, 1] * along_x + outputs[row, 2] * along_y + outputs[row, 3])
        group = row // CHUNK_ROWS * TAPS
        for i in range(3):
            for j in range(3):
                for k in range(3):
                    source, tap = (
                        row_at[np.uint32(corner + i * along_x + j * along_y + k)],
                        np.uint32(group + 9 * i + 3 * j + k),
                    )
                    count = counts[tap]
                    sources[tap, count], targets[tap, count] = source, row
                    counts[tap] = count + (source >= first)  # no branch, since it could not be predicted
    return sources, targets, counts
