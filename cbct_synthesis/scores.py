"""How near synthetic images come to real ones, and how much of their variety they cover, from their features."""

import warnings
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import KernelInceptionDistance, poly_kernel

from anatomy.model import Indices

KID_SUBSET = 1000  # Bińkowski et al. 2018


@dataclass(frozen=True)
class Scores:
    fid: float  # biased upward, the more so the fewer the images
    kid: float
    kid_se: float
    precision: float  # the share of synthetic images that lie among real ones
    recall: float  # and of real images among synthetic ones


class _Given(nn.Identity):
    """Stands for torchmetrics' feature network: features are computed once, for all the scores."""

    def __init__(self, num_features: int) -> None:
        super().__init__()
        self.num_features = num_features


def score(real: Tensor, synthetic: Tensor, patients: Indices, neighbours: int = 3) -> Scores:
    """`patients` numbers each real image's patient, from 0."""
    fid = FrechetInceptionDistance(_Given(real.shape[1]))
    with warnings.catch_warnings(action="ignore"):  # it always warns that it keeps the features in memory
        kid = KernelInceptionDistance(_Given(real.shape[1]), subset_size=min(len(real), len(synthetic), KID_SUBSET))
    for metric in (fid, kid):
        metric.update(real, real=True)
        metric.update(synthetic, real=False)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(0)
        mean_kid = float(kid.compute()[0])
    return Scores(
        float(fid.compute()),
        mean_kid,
        kid_standard_error(real, synthetic, patients),
        _share_among(synthetic, real, neighbours),
        _share_among(real, synthetic, neighbours),
    )


def kid_standard_error(real: Tensor, synthetic: Tensor, patients: Indices) -> float:
    """To first order, over new patients and new samples. One patient's slices are alike, so they count as a cluster.

    The spread over subsets that libraries report is no standard error: it vanishes as the subsets fill the sets.
    """
    across = poly_kernel(real, synthetic)
    variance = 0.0
    for own, other, clusters in (
        (real, across, torch.tensor(patients)),
        (synthetic, across.T, torch.arange(len(synthetic))),
    ):
        within = poly_kernel(own, own).fill_diagonal_(0).sum(dim=1) / (len(own) - 1)
        influence = 2 * (within - other.mean(dim=1)) / len(own)
        sums = torch.bincount(clusters, influence - influence.mean())
        variance += float(len(sums) * sums.var()) if len(sums) > 1 else float("nan")
    return float(variance**0.5)


def _share_among(queries: Tensor, support: Tensor, neighbours: int) -> float:
    """Within some support point's distance to its k-th neighbour (Kynkäänniemi et al. 2019)."""
    radii = torch.cdist(support, support).kthvalue(neighbours + 1, dim=1).values
    return float((torch.cdist(queries, support) <= radii).any(dim=1).double().mean())
