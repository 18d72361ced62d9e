"""Fit one network."""

from collections.abc import Sequence

import numpy as np
import torch

from anatomy.model import Floats, Mask
from mandible_ml.network import MandibleNet
from mandible_ml.settings import ClassifierSettings
from mandible_ml.voxels import batch, random_view
from tmjlab.device import choose_device
from tmjlab.errors import SolverError


def train(
    bones_mm: Sequence[Floats], is_case: Mask, settings: ClassifierSettings, rng: np.random.Generator
) -> MandibleNet:
    """Batches hold as many cases as controls, so a score of 0.5 means no evidence whatever the groups' sizes."""
    device = choose_device(settings.device)
    half = settings.batch_size // 2
    groups = np.flatnonzero(~is_case), np.flatnonzero(is_case)
    target = torch.tensor([0.0] * half + [1.0] * half, device=device)

    with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
        torch.manual_seed(int(rng.integers(2**31)))
        network = MandibleNet(settings).to(device)
        optimiser = torch.optim.Adam(network.parameters(), settings.learning_rate, fused=True)
        schedule = None
        if settings.one_cycle:
            schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, settings.learning_rate, settings.steps)
        for _ in range(settings.steps):
            people = np.concatenate([rng.choice(group, half, replace=len(group) < half) for group in groups])
            voxels = batch([random_view(bones_mm[person], settings, rng, training=True) for person in people])
            loss = torch.nn.functional.binary_cross_entropy_with_logits(network(voxels), target)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            if schedule:
                schedule.step()
    if not loss.isfinite():
        raise SolverError("The classifier's training diverged. Lower classifier.learning_rate.")
    return network.eval()


def untrained_network(bones_mm: Sequence[Floats], settings: ClassifierSettings) -> MandibleNet:
    """Random weights with settled normalisation: the control for saliency maps (Adebayo et al. 2018)."""
    frozen = settings.model_copy(update={"learning_rate": 0.0, "one_cycle": False, "steps": 30, "batch_size": 4})
    twice = [*bones_mm, *bones_mm]
    return train(twice, np.arange(len(twice)) < len(bones_mm), frozen, np.random.default_rng(settings.seed))
