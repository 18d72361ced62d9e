"""2D networks, taken apart so that TISC can reach their finest features, their bottleneck and their decoder."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise

import torch
from torch import Tensor, nn

from segmentation.settings import SegmentationSettings

MOST_CHANNELS = 512


class Backbone(nn.Module):
    """Level 0 has the slice's resolution, and each further level half of the one before."""

    def __init__(self, encoders: Iterable[nn.Module], decoders: Iterable[nn.Module], widths: Sequence[int]) -> None:
        super().__init__()
        self.encoders, self.decoders, self.widths = nn.ModuleList(encoders), nn.ModuleList(decoders), widths

    def encode(self, images: Tensor) -> list[Tensor]:
        return list(accumulate(self.encoders, lambda features, level: level(features), initial=images))[1:]

    def decode(self, levels: Sequence[Tensor]) -> Tensor:
        """From the bottleneck up, through as many levels as there are decoders."""
        features = levels[-1]
        for decoder, skip in zip(self.decoders, levels[-2::-1], strict=False):
            features = decoder(features, skip)
        return features


def _convolutions(inputs: int, outputs: int, normalised: bool) -> nn.Sequential:
    layers = nn.Sequential()
    for channels in (inputs, outputs):
        convolution = nn.Conv2d(channels, outputs, 3, padding=1, bias=not normalised)
        if not normalised:
            nn.init.kaiming_normal_(convolution.weight, nonlinearity="relu")
        layers.extend([convolution, nn.BatchNorm2d(outputs) if normalised else nn.Identity(), nn.ReLU(inplace=True)])
    return layers


class _Up(nn.Module):
    def __init__(self, inputs: int, outputs: int, normalised: bool) -> None:
        super().__init__()
        self.enlarge = nn.ConvTranspose2d(inputs, outputs, 2, stride=2)
        self.merge = _convolutions(2 * outputs, outputs, normalised)

    def forward(self, features: Tensor, skip: Tensor) -> Tensor:
        return self.merge(torch.cat([self.enlarge(features), skip], dim=1))


def _unet(widths: Sequence[int], normalised: bool) -> Backbone:
    """Ronneberger et al. 2015. The two-hospital paper's has convolutions, ReLUs and pooling, and no normalisation."""
    deeper = [nn.Sequential(nn.MaxPool2d(2), _convolutions(*pair, normalised)) for pair in pairwise(widths)]
    decoders = [_Up(*pair, normalised) for pair in pairwise(widths[::-1])]
    return Backbone([_convolutions(1, widths[0], normalised), *deeper], decoders, widths)


def _dynunet(widths: Sequence[int]) -> Backbone:
    from monai.networks.nets import DynUNet

    halvings = [2] * (len(widths) - 1)
    net = DynUNet(2, 1, 1, [3] * len(widths), [1, *halvings], halvings, filters=widths)
    return Backbone([net.input_block, *net.downsamples, net.bottleneck], net.upsamples, widths)


class _Swin(Backbone):
    def __init__(self, width: int) -> None:
        from monai.networks.nets import SwinUNETR

        size = 12 * max(1, round(width / 8))  # MONAI takes multiples of 12
        net = SwinUNETR(1, 1, feature_size=size, spatial_dims=2)
        super().__init__(
            [net.encoder1, net.encoder2, net.encoder3, net.encoder4, nn.Identity(), net.encoder10],
            [net.decoder5, net.decoder4, net.decoder3, net.decoder2, net.decoder1],
            [size * factor for factor in (1, 1, 2, 4, 8, 16)],
        )
        self.transformer = net.swinViT

    def encode(self, images: Tensor) -> list[Tensor]:
        stages = [images, *self.transformer(images)]
        return [encoder(stage) for encoder, stage in zip(self.encoders, stages, strict=True)]


class _Unetr(Backbone):
    """Its positions are learnt for one size, so it slides over slices of any other."""

    def __init__(self, width: int, canvas_px: tuple[int, int]) -> None:
        from monai.networks.nets import UNETR

        net = UNETR(1, 1, canvas_px, feature_size=width, hidden_size=24 * width, mlp_dim=96 * width, spatial_dims=2)
        net.out = nn.Identity()
        super().__init__([net], [], [width])
        self.canvas_px = canvas_px

    def encode(self, images: Tensor) -> list[Tensor]:
        from monai.inferers import sliding_window_inference

        net = self.encoders[0]
        if images.shape[2:] == self.canvas_px:
            return [net(images)]
        return [torch.as_tensor(sliding_window_inference(images, self.canvas_px, len(images), net))]


def padded_size(size_px: int, stride_px: int, backbone: str) -> int:
    """The least size from `size_px` up that holds whole tokens, and that the backbone can halve to two cells."""
    multiple = max(stride_px, {"swinunetr": 32, "unetr": 16}.get(backbone, 1))
    return multiple * max(2, -(-size_px // multiple))


def build_backbone(settings: SegmentationSettings, stride_px: int, canvas_px: tuple[int, int]) -> Backbone:
    widths = [min(settings.width << level, MOST_CHANNELS) for level in range(stride_px.bit_length())]
    match settings.backbone:
        case "dynunet":
            return _dynunet(widths)
        case "swinunetr":
            return _Swin(settings.width)
        case "unetr":
            return _Unetr(settings.width, canvas_px)
    return _unet(widths, normalised=settings.backbone == "unet")
