"""The frozen foundation model whose patch tokens TISC anchors on: DINOv2, DINOv3 or MedDINOv3."""

import pickle
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from pydantic import BaseModel
from torch import Tensor, nn

from segmentation.tisc import resize
from tmjlab.errors import InputError
from tmjlab.files import sha256
from tmjlab.pretrained import DINO_WEIGHTS, load_dino, model_file
from tmjlab.training import has_bfloat16

TOKENS_AT_ONCE = 4096
MEDDINO = "ricklisz123/MedDINOv3-ViTB-16-CT-3M"  # its makers publish it only in PyTorch's own format
HEAD_CHANNELS = 64  # in every DINOv3 up to ViT-L


class EncoderCard(BaseModel, frozen=True):
    name: str
    sha256: str  # of its file of weights
    channels: int


@dataclass(frozen=True, eq=False)
class Encoder:
    network: nn.Module
    patch_px: int
    card: EncoderCard

    @torch.no_grad()
    def features(self, images: Tensor, stride_px: int, wanted: Sequence[int], *, neighbours: bool) -> Tensor:
        """[wanted slice, channel, row, column] from a stack of slices, with a token for each `stride_px` pixels.

        With `neighbours` a slice has (F[i-1] + 2 F[i] + F[i+1]) / 4, and an end slice stands in for its missing one.
        """
        offsets = torch.tensor([-1, 0, 0, 1] if neighbours else [0])
        needed, places = (torch.tensor(wanted)[:, None] + offsets).clamp(0, len(images) - 1).unique(return_inverse=True)
        rows, columns = (size // stride_px for size in images.shape[2:])
        weight = next(self.network.parameters())
        chunks = []
        for chunk in images[needed].split(max(1, TOKENS_AT_ONCE // (rows * columns))):
            pixels = resize(chunk.to(weight.device).float(), (rows * self.patch_px, columns * self.patch_px))
            output = self.network(pixels.to(weight.dtype).expand(-1, 3, -1, -1))
            # The class token and the registers come first.
            chunks.append(getattr(output, "last_hidden_state", output)[:, -rows * columns :].float())
        tokens = torch.cat(chunks)[places].mean(1)
        return tokens.unflatten(1, (rows, columns)).permute(0, 3, 1, 2).half()


def load_encoder(name: str, device: torch.device, mixed_precision: bool = True) -> Encoder:
    """From the Hugging Face hub or a folder in its layout, or from a safetensors file in DINOv3's own."""
    path = Path(name)
    if path.is_file() and path.suffix != ".safetensors":
        raise InputError(f"{name}: a pickle could run code. Convert it to safetensors, as docs/mri.md shows.")
    pickled = name == MEDDINO and not path.exists()
    weights = path if path.is_file() else model_file(name, "model.pth" if pickled else DINO_WEIGHTS)
    source = path.parent if path.name == DINO_WEIGHTS else name
    if pickled or (path.exists() and not Path(source, "config.json").exists()):
        try:
            network, patch_px, channels = _dinov3_network(weights, pickled)
        except (ValueError, KeyError, RuntimeError, pickle.UnpicklingError, safetensors.SafetensorError) as error:
            raise InputError(
                f"{name}: not the weights of a DINOv3 or MedDINOv3 ({str(error).splitlines()[0][:160]}). "
                "Download them again, or choose another encoder."
            ) from error
    else:
        hub = load_dino(source)
        network, patch_px, channels = hub, hub.config.patch_size, hub.config.hidden_size
    network.to(device).eval().requires_grad_(False)
    if mixed_precision and has_bfloat16(device):
        for parameter in network.parameters():  # not the buffers: rotary positions need their precision
            parameter.data = parameter.data.bfloat16()
    recorded = str(path.resolve()) if path.exists() else name
    return Encoder(network, patch_px, EncoderCard(name=recorded, sha256=sha256(weights), channels=channels))


def _dinov3_network(path: Path, pickled: bool) -> tuple[nn.Module, int, int]:
    import timm
    from timm.models.eva import checkpoint_filter_fn

    # Only MEDDINO's download is not safetensors. weights_only admits tensors and plain containers alone.
    saved: dict[str, Any] = torch.load(path, "cpu", weights_only=True) if pickled else safetensors.torch.load_file(path)
    weights = {
        name.removeprefix("backbone."): values
        for name, values in saved.get("teacher", saved).items()
        if "ibot" not in name and "dino_head" not in name
    }
    _, registers, channels = weights["storage_tokens"].shape
    network = timm.create_model(
        "vit_base_patch16_dinov3",
        num_classes=0,
        global_pool="",
        embed_dim=channels,
        num_heads=channels // HEAD_CHANNELS,
        num_reg_tokens=registers,
        depth=sum(name.endswith("attn.qkv.weight") for name in weights),
        qkv_bias="blocks.0.attn.qkv.bias" in weights,
    )
    network.load_state_dict(checkpoint_filter_fn(weights, network))
    return network, weights["patch_embed.proj.weight"].shape[-1], channels
