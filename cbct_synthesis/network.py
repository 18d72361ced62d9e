"""What the three kinds of model have in common. Images are (n, 1, size, size), from -1 to 1."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor, nn

from cbct_synthesis.folders import Pixels
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import SolverError
from tmjlab.training import autocast

CODES_AT_ONCE = 64


class Network(nn.Module, ABC):
    """A generative model of codes, given a condition's number. Unless a subclass says otherwise, a code is an image."""

    adam_betas = (0.9, 0.999)

    def __init__(self, conditions: int, settings: SynthesisSettings) -> None:
        super().__init__()
        self.conditions, self.settings = conditions, settings

    @property
    def device(self) -> torch.device:
        return next(self.parameters()).device

    @property
    def learnt(self) -> nn.Module:
        """The part that training changes."""
        return self

    def autocast(self) -> torch.autocast:
        return autocast(self.device, self.settings.mixed_precision)

    def one_hot(self, labels: Tensor) -> Tensor:
        return nn.functional.one_hot(labels, self.conditions).float()

    def noise(self, generator: torch.Generator | None, *shape: int) -> Tensor:
        """Drawn on the CPU, so that a seed means the same on every device."""
        return torch.randn(shape, generator=generator).to(self.device)

    def encode(self, images: Tensor) -> Tensor:
        return images

    def decode(self, codes: Tensor) -> Tensor:
        return codes

    @abstractmethod
    def loss(self, codes: Tensor, labels: Tensor) -> Tensor: ...

    @abstractmethod
    def draw_codes(self, labels: Tensor, generator: torch.Generator) -> Tensor: ...

    @torch.no_grad()
    def draw(self, labels: Tensor, generator: torch.Generator) -> Pixels:
        """Samples that no copy check has seen."""
        self.eval()
        with self.autocast():
            batches = labels.to(self.device).split(CODES_AT_ONCE)
            return to_pixels(torch.cat([self.decode(self.draw_codes(batch, generator)).cpu() for batch in batches]))


def to_images(pixels: Pixels, device: torch.device) -> Tensor:
    return torch.tensor(pixels, device=device)[:, None] / 127.5 - 1


def to_pixels(images: Tensor) -> Pixels:
    if not images.isfinite().all():
        raise SolverError("The model gave values that are not finite. Lower synthesis.learning_rate, and train again.")
    return ((images[:, 0].float() + 1) * 127.5).round().clamp(0, 255).byte().cpu().numpy()
