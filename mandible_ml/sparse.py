"""3 × 3 × 3 convolution on the occupied cells alone. It equals `torch.nn.Conv3d` with padding 1 and no bias."""

from typing import Any

import numba
import numpy as np
import torch
from torch import Tensor

from anatomy.model import Floats, Indices

TAPS = 27
CHUNK_ROWS = 256  # keeps the gathered rows in the first-level cache


def sparse_convolution(cells: Indices, values: Tensor, weight: Tensor, stride: int) -> tuple[Indices, Tensor]:
    """`cells` (n, 4) are jaw, x, y, z and hold `values` (n, channels). Returns every cell that they reach, likewise."""
    reached, sources, targets, counts = _link(cells, stride)
    taps = weight.flatten(2).permute(2, 1, 0).contiguous()
    return reached, _Convolution.apply(values.contiguous(), taps, (sources, targets, counts), len(reached))


class _Convolution(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, values: Tensor, taps: Tensor, links: tuple[Indices, Indices, Indices], rows: int) -> Tensor:
        ctx.save_for_backward(values, taps)
        ctx.links = links
        return torch.from_numpy(_spread(values.detach().numpy(), taps.detach().numpy(), *links, rows))

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, Tensor, None, None]:
        values, taps = (saved.detach().numpy() for saved in ctx.saved_tensors)
        sources, targets, counts = ctx.links
        gradient = gradients[0].contiguous().numpy()
        by_values = None
        if ctx.needs_input_grad[0]:
            turned = np.ascontiguousarray(taps.transpose(0, 2, 1))
            by_values = torch.from_numpy(_spread(gradient, turned, targets, sources, counts, len(values)))
        return by_values, torch.from_numpy(_correlate(values, gradient, sources, targets, counts)), None, None


@numba.njit(cache=True)
def _link(cells: Indices, stride: int) -> tuple[Indices, Indices, Indices, Indices]:
    """For each tap of the kernel, the pairs of input and output rows that it joins. The stride is 1 or 2."""
    shift = stride - 1
    last = np.zeros(4, np.int32)
    for row in range(len(cells)):
        for axis in range(4):
            last[axis] = max(last[axis], cells[row, axis])
    reach = ((last + 1) >> shift) + 1
    row_of = np.zeros((last[0] + 1, reach[1], reach[2], reach[3]), np.int32)  # counts from one
    reached = np.empty((row_of.size, 4), np.int32)
    sources, targets = np.empty((TAPS, len(cells)), np.int32), np.empty((TAPS, len(cells)), np.int32)
    counts = np.zeros(TAPS, np.int32)
    found = 0
    for row in range(len(cells)):
        jaw, x, y, z = cells[row, 0], cells[row, 1] + 1, cells[row, 2] + 1, cells[row, 3] + 1
        for i in range(x & shift, min(3, x + 1), stride):
            for j in range(y & shift, min(3, y + 1), stride):
                for k in range(z & shift, min(3, z + 1), stride):
                    cell = jaw, (x - i) >> shift, (y - j) >> shift, (z - k) >> shift
                    if row_of[cell] == 0:
                        reached[found, 0], reached[found, 1], reached[found, 2], reached[found, 3] = cell
                        found += 1
                        row_of[cell] = found
                    tap = 9 * i + 3 * j + k
                    sources[tap, counts[tap]], targets[tap, counts[tap]] = row, row_of[cell] - 1
                    counts[tap] += 1
    return reached[:found], sources, targets, counts


@numba.njit(cache=True, fastmath=True)
def _gather(values: Floats, rows: Indices, into: Floats) -> Floats:
    for pair in range(len(rows)):
        row = np.uint32(rows[pair])
        for channel in range(values.shape[1]):
            into[pair, channel] = values[row, channel]
    return into[: len(rows)]


@numba.njit(cache=True, fastmath=True)
def _spread(values: Floats, taps: Floats, sources: Indices, targets: Indices, counts: Indices, rows: int) -> Floats:
    result = np.zeros((rows, taps.shape[2]), np.float32)
    gathered = np.empty((CHUNK_ROWS, values.shape[1]), np.float32)
    for tap in range(TAPS):
        for start in range(0, counts[tap], CHUNK_ROWS):
            stop = min(start + CHUNK_ROWS, counts[tap])
            product = _gather(values, sources[tap, start:stop], gathered) @ taps[tap]
            for pair in range(stop - start):
                row = np.uint32(targets[tap, start + pair])
                for channel in range(result.shape[1]):
                    result[row, channel] += product[pair, channel]
    return result


@numba.njit(cache=True, fastmath=True)
def _correlate(values: Floats, gradient: Floats, sources: Indices, targets: Indices, counts: Indices) -> Floats:
    result = np.zeros((TAPS, values.shape[1], gradient.shape[1]), np.float32)
    before = np.empty((CHUNK_ROWS, values.shape[1]), np.float32)
    after = np.empty((CHUNK_ROWS, gradient.shape[1]), np.float32)
    for tap in range(TAPS):
        for start in range(0, counts[tap], CHUNK_ROWS):
            stop = min(start + CHUNK_ROWS, counts[tap])
            inputs = _gather(values, sources[tap, start:stop], before)
            result[tap] += inputs.T @ _gather(gradient, targets[tap, start:stop], after)
    return result
