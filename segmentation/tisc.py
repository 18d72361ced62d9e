"""TISC: a backbone, prototypical semantic anchoring (PSA) at its bottleneck, and point refinement (C-MPR) after it.

Each class has a logit of its own, so that the paper's binary losses apply to each. Only the disc is anchored.
"""

from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional

from segmentation.backbones import Backbone
from segmentation.settings import SegmentationSettings

UNKNOWN_MOL = 2  # after 0 and 1
MOL_EMBEDDING = 16


def resize(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    return maps if maps.shape[2:] == size else functional.interpolate(maps, size, mode="bilinear")


class Anchoring(nn.Module):
    """Takes frozen features F as [slice, channel, row, column], on the grid of the encoder's tokens."""

    temperatures: Tensor

    def __init__(self, channels: int, temperatures: tuple[float, float]) -> None:
        super().__init__()
        self.query = nn.Parameter(torch.zeros(channels))
        self.register_buffer("temperatures", torch.tensor([*temperatures, sum(temperatures) / 2]))

    def similarity(self, features: Tensor) -> Tensor:
        """S = cos(Φ, F) for each token, with the prototype Φ = softmax(Q Fᵀ / √C) F."""
        tokens = features.flatten(2).mT
        prototype = (tokens @ self.query / len(self.query) ** 0.5).softmax(1)[:, None] @ tokens
        cosines = tokens @ functional.normalize(prototype, dim=2).mT / tokens.norm(dim=2, keepdim=True).clamp(min=1e-6)
        return cosines.reshape(len(features), 1, *features.shape[2:])

    def forward(self, features: Tensor, mol: Tensor) -> Tensor:
        """S in channel 0, then A ⊙ F, with the localisation map A = softmax(S / τ(MOL)) over the slice."""
        similarity = self.similarity(features)
        localisation = (similarity.flatten(1) / self.temperatures[mol, None]).softmax(1).view_as(similarity)
        return torch.cat([similarity, localisation * features], dim=1)

    def loss(self, features: Tensor, smoothed_masks: Tensor) -> Tensor:
        """BCE(Norm(S), M), where Norm takes each slice's least similarity to 0 and its greatest to 1."""
        similarity = self.similarity(features).flatten(1)
        above = similarity - similarity.amin(1, keepdim=True)
        normalised = above / above.amax(1, keepdim=True).clamp(min=1e-6)
        return functional.binary_cross_entropy(normalised.clamp(1e-4, 1 - 1e-4), smoothed_masks.flatten(1))


class PointHead(nn.Module):
    """An MLP on each point's coarse logits and fine features, whose layers are h' = γ(MOL) ⊙ h + β(MOL)."""

    def __init__(self, classes: int, fine_channels: int, width: int) -> None:
        super().__init__()
        self.embedding = nn.Embedding(UNKNOWN_MOL + 1, MOL_EMBEDDING)
        self.layers = nn.ModuleList(nn.Linear(inputs, width) for inputs in (classes + fine_channels, width))
        self.films = nn.ModuleList(nn.Linear(MOL_EMBEDDING, 2 * width) for _ in self.layers)
        self.correction = nn.Linear(width, classes)
        # It starts as the identity, so that switching it on does not undo the warm-up.
        for parameter in [*self.films.parameters(), *self.correction.parameters()]:
            nn.init.zeros_(parameter)

    def forward(self, coarse: Tensor, fine: Tensor, mol: Tensor) -> Tensor:
        hidden, embedded = torch.cat([coarse.to(fine.dtype), fine], dim=2), self.embedding(mol)[:, None]
        for layer, film in zip(self.layers, self.films, strict=True):
            scale, shift = film(embedded).chunk(2, dim=2)
            hidden = ((1 + scale) * layer(hidden) + shift).relu()
        return coarse + self.correction(hidden)


def choose_points(logits: Tensor, similarity: Tensor | None, settings: SegmentationSettings) -> Tensor:
    """Flat pixel indices, [slice, point]: those most like the prototype, then those nearest a probability of 0.5."""
    doubt = -logits.detach().abs().amin(1).flatten(1)
    count = max(1, min(settings.most_points, int(settings.point_share * doubt.shape[1])))
    if similarity is not None:
        salient = resize(similarity, logits.shape[2:]).flatten(1).topk(int(settings.salient_share * count)).indices
        doubt.scatter_(1, salient, torch.inf)
    return doubt.topk(count, sorted=False).indices


def at_points(maps: Tensor, points: Tensor) -> Tensor:
    """[slice, channel, row, column] to [slice, point, channel]."""
    return maps.flatten(2).mT.gather(1, points[..., None].expand(-1, -1, maps.shape[1]))


@dataclass(frozen=True, eq=False)
class Logits:
    final: Tensor
    coarse: Tensor | None = None  # at half the resolution
    points: Tensor | None = None  # where `final` was refined


class Tisc(nn.Module):
    """With anchoring and refinement both off, this is the plain backbone."""

    def __init__(self, backbone: Backbone, classes: int, encoder_channels: int, settings: SegmentationSettings) -> None:
        super().__init__()
        self.backbone, self.settings = backbone, settings
        if settings.anchoring:
            self.anchoring = Anchoring(encoder_channels, settings.temperatures)
            self.injection = nn.Conv2d(encoder_channels, backbone.widths[-1], 1, bias=False)
        if settings.refinement:
            del backbone.decoders[-1]  # the points take over the last doubling
            self.point_head = PointHead(classes, backbone.widths[0], settings.point_width)
        self.head = nn.Conv2d(backbone.widths[settings.refinement], classes, 1)
        nn.init.constant_(self.head.bias, -3.0)  # type: ignore[arg-type]  # most pixels are background

    def forward(self, images: Tensor, anchors: Tensor | None, mol: Tensor, *, refine: bool = True) -> Logits:
        """`anchors` come from `self.anchoring`, which is frozen and so runs apart."""
        levels = self.backbone.encode(images)
        if anchors is not None:
            levels[-1] = levels[-1] + _onto_grid(self.injection(anchors[:, 1:]), levels[-1].shape[2:])
        features = self.backbone.decode(levels)
        logits = self.head(features).float()
        if not self.settings.refinement:
            return Logits(logits)
        enlarged = resize(logits, images.shape[2:])
        if not refine:
            return Logits(enlarged, logits)
        points = choose_points(enlarged, None if anchors is None else anchors[:, :1], self.settings)
        refined = self.point_head(at_points(enlarged, points), at_points(levels[0], points), mol).mT
        final = enlarged.flatten(2).scatter(2, points[:, None].expand_as(refined), refined)
        return Logits(final.view_as(enlarged), logits, points)


def _onto_grid(maps: Tensor, size: tuple[int, ...]) -> Tensor:
    """SwinUNETR's bottleneck is a whole number of times coarser than the tokens. Interpolation would skip most."""
    return maps if maps.shape[2:] == size else functional.avg_pool2d(maps, maps.shape[2] // size[0])


def _cross_entropy(logits: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    return functional.binary_cross_entropy_with_logits(logits, targets, known, reduction="sum") / (known.sum() + 1e-6)


def mask_loss(logits: Tensor, targets: Tensor, known: Tensor) -> Tensor:
    """BCE plus soft Dice over the known pixels. Dice is taken over the batch, since many slices are empty."""
    found, true, over = logits.sigmoid() * known, targets * known, (0, 2, 3)
    dice = (2 * (found * targets).sum(over) + 1) / ((found + true).sum(over) + 1)
    return _cross_entropy(logits, targets, known) + 1 - dice.mean()


def total_loss(logits: Logits, targets: Tensor, known: Tensor, settings: SegmentationSettings) -> Tensor:
    """L = L_seg + λ_point L_point + λ_aux L_aux."""
    loss = mask_loss(logits.final, targets, known)
    if logits.coarse is not None:
        halved = (functional.avg_pool2d(each, 2) for each in (targets, known))
        loss = loss + settings.coarse_weight * mask_loss(logits.coarse, *halved)
    if logits.points is not None:
        sampled = (at_points(each, logits.points) for each in (logits.final, targets, known))
        loss = loss + settings.point_weight * _cross_entropy(*sampled)
    return loss
