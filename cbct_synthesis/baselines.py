"""The two models to compare with, both in pixel space: a conditional VAE and a conditional DCGAN."""

from itertools import pairwise
from math import prod

import torch
from torch import Tensor, nn
from torch.nn.functional import softplus

from cbct_synthesis.network import Network
from cbct_synthesis.settings import SynthesisSettings

COARSEST_PX = 4


class _Baseline(Network):
    """A DCGAN's two stacks (Radford et al. 2016). Both are told the class: as planes, and beside the code."""

    def __init__(self, conditions: int, settings: SynthesisSettings, outputs: int) -> None:
        super().__init__(conditions, settings)
        levels = (settings.image_px // COARSEST_PX).bit_length() - 1
        widths = [settings.baseline_channels * min(2**level, 8) for level in range(levels)]
        coarsest = (widths[-1], COARSEST_PX, COARSEST_PX)
        self.down = nn.Sequential(nn.Conv2d(1 + conditions, widths[0], 4, 2, 1), nn.LeakyReLU(0.2))
        self.up = nn.Sequential(nn.ConvTranspose2d(widths[0], 1, 4, 2, 1), nn.Tanh())
        for fine, coarse in pairwise(widths):
            self.down += nn.Sequential(
                nn.Conv2d(fine, coarse, 4, 2, 1, bias=False), nn.BatchNorm2d(coarse), nn.LeakyReLU(0.2)
            )
            self.up = (
                nn.Sequential(nn.ConvTranspose2d(coarse, fine, 4, 2, 1, bias=False), nn.BatchNorm2d(fine), nn.ReLU())
                + self.up
            )
        self.down += nn.Sequential(nn.Flatten(), nn.Linear(prod(coarsest), outputs))
        spread = nn.Linear(settings.baseline_latent + conditions, prod(coarsest))
        self.up = nn.Sequential(spread, nn.Unflatten(1, coarsest), nn.BatchNorm2d(widths[-1]), nn.ReLU()) + self.up
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def read(self, images: Tensor, labels: Tensor) -> Tensor:
        planes = self.one_hot(labels)[..., None, None].expand(-1, -1, *images.shape[2:])
        return self.down(torch.cat([images, planes], dim=1)).float()

    def paint(self, latents: Tensor, labels: Tensor) -> Tensor:
        return self.up(torch.cat([latents, self.one_hot(labels)], dim=1)).float()

    def draw_codes(self, labels: Tensor, generator: torch.Generator | None) -> Tensor:
        return self.paint(self.noise(generator, len(labels), self.settings.baseline_latent), labels)


class ConditionalVae(_Baseline):
    def __init__(self, conditions: int, settings: SynthesisSettings) -> None:
        super().__init__(conditions, settings, 2 * settings.baseline_latent)

    def loss(self, codes: Tensor, labels: Tensor) -> Tensor:
        """Squared error summed over pixels, plus the KL divergence from the prior, for each pixel."""
        mean, log_variance = self.read(codes, labels).chunk(2, dim=1)
        painted = self.paint(mean + torch.randn_like(mean) * (log_variance / 2).exp(), labels)
        divergence = (mean**2 + log_variance.exp() - 1 - log_variance).sum() / 2
        return ((painted - codes).square().sum() + divergence) / codes.numel()


class ConditionalDcgan(_Baseline):
    adam_betas = (0.5, 0.999)  # Radford et al. 2016

    def __init__(self, conditions: int, settings: SynthesisSettings) -> None:
        super().__init__(conditions, settings, 1)

    def loss(self, codes: Tensor, labels: Tensor) -> Tensor:
        """Its value is the discriminator's loss. Its gradient for the generator is that of the non-saturating loss.

        So both players step at once, with one optimiser and one forward pass over the fakes.
        """
        fakes = self.draw_codes(labels, None)
        shown = fakes.detach().requires_grad_()
        on_fakes = self.read(shown, labels)
        (pull,) = torch.autograd.grad(softplus(-on_fakes).mean(), shown, retain_graph=True)
        push = (fakes * pull).sum()
        return softplus(-self.read(codes, labels)).mean() + softplus(on_fakes).mean() + (push - push.detach())
