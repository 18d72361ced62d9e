"""Images to the features that the scores compare. Scores from different encoders cannot be compared."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from cbct_synthesis.folders import Pixels, resized
from cbct_synthesis.network import to_images
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.device import choose_device
from tmjlab.errors import InputError
from tmjlab.files import sha256
from tmjlab.pretrained import load_dino

WEIGHT_SUFFIXES = (".pt", ".pth", ".safetensors")
FULL_PX, HALF_PX = 224, 112
IMAGENET_MEAN, IMAGENET_STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
IMAGES_AT_ONCE = 32


@dataclass(frozen=True, eq=False)
class Encoder:
    name: str  # goes beside every score
    size_px: int
    device: torch.device
    forward: Callable[[Tensor], Tensor]  # of grey images from -1 to 1

    @torch.no_grad()
    def features(self, pixels: Pixels) -> Tensor:
        """Always in float32, so that a score does not depend on the hardware."""
        batches = (
            resized(pixels[first : first + IMAGES_AT_ONCE], self.size_px)
            for first in range(0, len(pixels), IMAGES_AT_ONCE)
        )
        return torch.cat([self.forward(to_images(batch, self.device)).cpu() for batch in batches]).double()


def load_encoder(settings: SynthesisSettings, image_px: int) -> Encoder:
    device = choose_device(settings.device)
    if settings.encoder.casefold().endswith(WEIGHT_SUFFIXES):
        return _radimagenet(Path(settings.encoder), device)
    return _dinov2(settings.encoder, HALF_PX if image_px <= HALF_PX else FULL_PX, device)


def _dinov2(source: str, size_px: int, device: torch.device) -> Encoder:
    network = load_dino(source).to(device)
    mean, std = (torch.tensor(each, device=device)[:, None, None] for each in (IMAGENET_MEAN, IMAGENET_STD))
    name = f"{Path(source).name if Path(source).exists() else source} at {size_px} px"
    return Encoder(name, size_px, device, lambda images: network(((images + 1) / 2 - mean) / std).pooler_output)


def inception_backbone() -> nn.Module:
    """torchvision's InceptionV3 up to its last block, numbered as in RadImageNet's files (Mei et al. 2022)."""
    from torchvision.models import inception_v3

    layers = list(inception_v3(aux_logits=False, init_weights=False).children())
    return nn.ModuleDict({"backbone": nn.Sequential(*layers[:-3])})


def _radimagenet(path: Path, device: torch.device) -> Encoder:
    network = inception_backbone()
    try:
        network.load_state_dict(safetensors.torch.load_file(path))
    except (OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path}: missing, or not the weights of RadImageNet's InceptionV3 as safetensors. "
            "Convert its InceptionV3.pt, as docs/mri.md shows."
        ) from error
    backbone = network.get_submodule("backbone").eval().to(device)
    # The digest tells other weights of the same shape apart.
    name = f"RadImageNet InceptionV3 (SHA-256 {sha256(path)[:12]}) at {FULL_PX} px"
    return Encoder(name, FULL_PX, device, lambda images: backbone(images.expand(-1, 3, -1, -1)).mean(dim=(2, 3)))
