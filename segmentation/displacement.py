"""TISC's test of its masks: a ResNet-18 that tells displaced discs from normal ones, with the masks and without."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import numpy as np
import timm
import torch
from pydantic import BaseModel
from torch import Tensor
from torch.nn import functional

from anatomy.model import Floats
from segmentation.batches import random_warps
from segmentation.labelled import patient_folds
from segmentation.settings import SegmentationSettings
from segmentation.storage import read_weights, write_weights
from segmentation.training import rate_share
from tmjlab.device import choose_device
from tmjlab.errors import InputError, SolverError
from tmjlab.training import autocast

NETWORK = "resnet18.a1_in1k"
LEAST_PATIENTS = 5
METADATA_KEY = "tmjlab_displacement"


@dataclass(frozen=True, eq=False)
class JointPair:
    joint: str
    patient: str
    slices: Tensor  # [channel, row, column]: mouth closed and open, then their masks if there are any
    displaced: bool | None
    fingerprint: str


class DisplacementCard(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    settings: SegmentationSettings
    with_masks: bool
    trained_on_generated: bool
    training_joints: tuple[str, ...]  # their fingerprints, so that none is scored as if unseen


@dataclass(frozen=True, eq=False)
class DisplacementClassifier:
    network: torch.nn.Module
    card: DisplacementCard


def _network(with_masks: bool, device: torch.device, pretrained: bool = False) -> torch.nn.Module:
    try:
        network = timm.create_model(NETWORK, pretrained=pretrained, in_chans=4 if with_masks else 2, num_classes=1)
    except Exception as error:  # the hub's client fails in its own, httpx's and the file system's ways
        raise InputError(
            f"timm/{NETWORK} could not be downloaded. Connect, or set segmentation.displacement.pretrained = false."
        ) from error
    return network.to(device, memory_format=torch.channels_last)


def _inputs(joints: Sequence[JointPair], with_masks: bool) -> Tensor:
    if with_masks and any(len(each.slices) < 4 for each in joints):
        raise InputError("This classifier reads the disc's masks as well. Give their folder with --masks.")
    return torch.stack([each.slices[: 4 if with_masks else 2] for each in joints])


def train_classifier(
    joints: Sequence[JointPair],
    settings: SegmentationSettings,
    *,
    with_masks: bool,
    generated: bool = False,
    on_step: Callable[[], None] = lambda: None,
) -> DisplacementClassifier:
    recipe, device = settings.displacement, choose_device(settings.device)
    inputs, truth = _inputs(joints, with_masks), torch.tensor([bool(each.displaced) for each in joints]).float()
    if truth.min() == truth.max():
        raise InputError("The joints to learn from are all displaced, or all normal. Add patients of the other kind.")
    torch.manual_seed(settings.seed)
    network = _network(with_masks, device, recipe.pretrained)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=settings.weight_decay, fused=True)
    for step in range(recipe.steps):
        optimiser.param_groups[0]["lr"] = recipe.learning_rate * rate_share((step + 0.5) / recipe.steps)
        drawn = torch.randint(len(joints), [recipe.batch_size])
        batch = inputs[drawn].to(device)
        warps = random_warps(len(batch), batch.shape[2:], batch.shape[2:], settings).to(device)
        grid = functional.affine_grid(warps, list(batch.shape), align_corners=False)
        batch = functional.grid_sample(batch, grid, align_corners=False)
        with autocast(device, settings.mixed_precision):
            logits = network(batch)[:, 0]
        loss = functional.binary_cross_entropy_with_logits(logits.float(), truth[drawn].to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        on_step()
    if not loss.isfinite():
        raise SolverError("Training diverged. Lower segmentation.displacement.learning_rate.")
    seen = tuple(each.fingerprint for each in joints)
    card = DisplacementCard(
        settings=settings, with_masks=with_masks, trained_on_generated=generated, training_joints=seen
    )
    return DisplacementClassifier(network.eval(), card)


@torch.no_grad()
def score_joints(classifier: DisplacementClassifier, joints: Sequence[JointPair]) -> Floats:
    """From 0 for a normal disc to 1 for a displaced one."""
    network, card = classifier.network, classifier.card
    device = next(network.parameters()).device
    batches = _inputs(joints, card.with_masks).split(card.settings.displacement.batch_size)
    return torch.cat([network(batch.to(device))[:, 0] for batch in batches]).cpu().double().sigmoid().numpy()


def cross_validate(
    joints: Sequence[JointPair],
    settings: SegmentationSettings,
    *,
    with_masks: bool,
    on_step: Callable[[], None] = lambda: None,
) -> tuple[np.ndarray, Floats]:
    """Each joint's fold, and its score from the fit that never saw its patient."""
    fewest = min(len({each.patient for each in joints if each.displaced == kind}) for kind in (False, True))
    if fewest < LEAST_PATIENTS:
        raise InputError(
            f"An AUROC needs {LEAST_PATIENTS} patients with a normal joint and {LEAST_PATIENTS} with a displaced one, "
            f"and one kind has {fewest}. Add patients."
        )
    patients, truth = [each.patient for each in joints], [each.displaced for each in joints]
    folds, scores = patient_folds(patients, truth, settings.displacement.folds, settings.seed), np.zeros(len(joints))
    for fold in range(settings.displacement.folds):
        learnt, tested = ([joints[n] for n in np.flatnonzero(part).tolist()] for part in (folds != fold, folds == fold))
        fitted = train_classifier(learnt, settings, with_masks=with_masks, on_step=on_step)
        scores[folds == fold] = score_joints(fitted, tested)
    return folds + 1, scores


def save_classifier(classifier: DisplacementClassifier, path: Path) -> None:
    write_weights(classifier.network, path, METADATA_KEY, classifier.card)


def load_classifier(path: Path, device: Literal["auto", "cpu", "cuda"] = "auto") -> DisplacementClassifier:
    weights, card = read_weights(path, METADATA_KEY, DisplacementCard, "tmjlab mri displacement train")
    network = _network(card.with_masks, choose_device(device))
    network.load_state_dict(weights)
    return DisplacementClassifier(network.eval(), card)
