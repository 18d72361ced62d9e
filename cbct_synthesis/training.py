"""One training loop for all three models."""

import math
from collections.abc import Iterator

import torch
from torch import Tensor
from torch.nn.functional import affine_grid, grid_sample

from cbct_synthesis.folders import Pixels
from cbct_synthesis.network import Network, to_images
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import SolverError

ENCODED_AT_ONCE = 64


def warp(images: Tensor, turns_deg: Tensor, shifts: Tensor, mirrors: Tensor) -> Tensor:
    """`shifts` (n, 2) are shares of the side. Edges are reflected: a black corner would give a sample away."""
    cos, sin, sign = turns_deg.deg2rad().cos(), turns_deg.deg2rad().sin(), 1 - 2 * mirrors.float()
    rows = torch.stack([sign * cos, -sin, 2 * shifts[:, 0], sign * sin, cos, 2 * shifts[:, 1]], dim=1).view(-1, 2, 3)
    grid = affine_grid(rows.to(images.device), list(images.shape), align_corners=False)
    return grid_sample(images, grid, mode="bicubic", padding_mode="reflection", align_corners=False)


def augment(images: Tensor, settings: SynthesisSettings) -> Tensor:
    spread = 2 * torch.rand(len(images), 5) - 1
    mirrors = torch.rand(len(images)) < settings.flip_chance
    moved = warp(images, settings.rotation_deg * spread[:, 0], settings.shift_share * spread[:, 1:3], mirrors)
    brightness, contrast = (1 + settings.jitter * spread[:, 3:].T[..., None, None, None]).to(images.device)
    mean = moved.mean(dim=(1, 2, 3), keepdim=True)
    return ((mean + contrast * (moved - mean) + 1) * brightness - 1).clamp(-1, 1)


class Trainer:
    """Draws from torch's global generators. Cached codes stay in memory: on disk they would be copies of the slices."""

    def __init__(self, network: Network, pixels: Pixels, labels: Tensor) -> None:
        self.network, self._pixels, self._labels = network, pixels, labels
        settings = self._settings = network.settings
        self.steps = settings.steps or settings.epochs * math.ceil(len(pixels) / settings.batch_size)
        self.optimiser = torch.optim.AdamW(network.learnt.parameters(), betas=network.adam_betas, fused=True)
        self.batches_to_cache = settings.cached_variants * math.ceil(len(pixels) / ENCODED_AT_ONCE)
        self._cache: Tensor | None = None  # [variant, slice, ...]

    def fill_cache(self) -> Iterator[None]:
        """Encode each variant of each slice once, and yield after each batch."""
        for variant in range(self._settings.cached_variants):
            for chosen in torch.arange(len(self._pixels)).split(ENCODED_AT_ONCE):
                codes = self._encoded(chosen, augmented=variant > 0)
                if self._cache is None:
                    shape = (self._settings.cached_variants, len(self._pixels), *codes.shape[1:])
                    self._cache = torch.empty(shape, dtype=torch.float16)
                self._cache[variant, chosen] = codes.half().cpu()
                yield

    def step(self, number: int) -> float:
        """Take step `number`, from 0, and return its loss."""
        settings, network = self._settings, self.network
        chosen = torch.randint(len(self._pixels), (settings.batch_size,))
        if self._cache is None:
            codes = self._encoded(chosen, augmented=True)
        else:
            codes = self._cache[torch.randint(len(self._cache), chosen.shape), chosen].to(network.device).float()
        self.optimiser.param_groups[0]["lr"] = self.learning_rate(number)
        network.learnt.train()
        with network.autocast():
            loss = network.loss(codes, self._labels[chosen].to(network.device))
        if not math.isfinite(value := loss.item()):
            raise SolverError(f"Training diverged at step {number + 1}. Lower synthesis.learning_rate.")
        self.optimiser.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(network.learnt.parameters(), settings.max_gradient_norm)
        self.optimiser.step()
        return value

    def learning_rate(self, number: int) -> float:
        warm = int(self._settings.warmup_share * self.steps)
        if number < warm:
            return self._settings.learning_rate * (number + 1) / warm
        return self._settings.learning_rate * (1 + math.cos(math.pi * (number - warm) / (self.steps - warm))) / 2

    @torch.no_grad()
    def _encoded(self, chosen: Tensor, *, augmented: bool) -> Tensor:
        images = to_images(self._pixels[chosen.numpy()], self.network.device)
        images = augment(images, self._settings) if augmented else images
        with self.network.autocast():
            return self.network.encode(images)
