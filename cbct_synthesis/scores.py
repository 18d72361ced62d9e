"""How near synthetic images come to real ones, and how much of their variety they cover, from their features.

KID, precision and recall are defined for independent images, and one patient's slices are alike. So an image is never
paired with another of its own patient. With one slice a patient, these are the usual definitions.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torchmetrics.image.fid import FrechetInceptionDistance
from torchmetrics.image.kid import poly_kernel

from anatomy.model import Indices

ROWS_AT_ONCE = 512

type Measure = Callable[[Tensor, Tensor], Tensor]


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


def score(
    real: Tensor, synthetic: Tensor, patients: Indices, neighbours: int = 3, synthetic_patients: Indices | None = None
) -> Scores:
    """`patients` numbers each real image's patient, from 0. `synthetic_patients` does so if those are real too."""
    owners = torch.tensor(patients)
    makers = torch.arange(len(synthetic)) if synthetic_patients is None else torch.tensor(synthetic_patients)
    fid = FrechetInceptionDistance(_Given(real.shape[1]))
    fid.update(real, real=True)
    fid.update(synthetic, real=False)
    halves, variances = zip(_kid_half(real, owners, synthetic), _kid_half(synthetic, makers, real), strict=True)
    return Scores(
        float(fid.compute()),
        sum(halves),
        sum(variances) ** 0.5,
        _share_among(synthetic, real, owners, neighbours),
        _share_among(real, synthetic, makers, neighbours),
    )


def _kid_half(own: Tensor, patients: Tensor, other: Tensor) -> tuple[float, float]:
    """One set's terms of KID (Bińkowski et al. 2018), and to first order the variance that new patients would give it.

    The spread over subsets that libraries report is no standard error: it vanishes as the subsets fill the sets.
    """
    within = torch.cat([rows.nanmean(dim=1) for rows in _to_strangers(poly_kernel, own, patients)])
    across = torch.cat([poly_kernel(rows, other).mean(dim=1) for rows in own.split(ROWS_AT_ONCE)])
    terms = (within - across) / len(own)
    influences = 2 * torch.bincount(patients, terms - terms.mean())
    return float(terms.sum()), float(len(influences) * influences.var())


def _share_among(queries: Tensor, support: Tensor, patients: Tensor, neighbours: int) -> float:
    """Within some support point's distance to its k-th neighbour (Kynkäänniemi et al. 2019)."""
    radii = torch.cat([rows.kthvalue(neighbours).values for rows in _to_strangers(torch.cdist, support, patients)])
    among = [(torch.cdist(rows, support) <= radii).any(dim=1) for rows in queries.split(ROWS_AT_ONCE)]
    return float(torch.cat(among).double().mean())


def _to_strangers(measure: Measure, features: Tensor, patients: Tensor) -> Iterator[Tensor]:
    """All pairs, some rows at a time. Those of one patient are NaN, which sorts last."""
    for rows, owners in zip(features.split(ROWS_AT_ONCE), patients.split(ROWS_AT_ONCE), strict=True):
        yield measure(rows, features).masked_fill(owners[:, None] == patients, torch.nan)
