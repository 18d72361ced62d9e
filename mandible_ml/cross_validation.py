"""Score and explain each person with a network that never saw them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from anatomy.model import Floats, Indices, Mask
from mandible_ml.evaluation import NEVER_HELD_OUT, best_threshold
from mandible_ml.network import MandibleNet
from mandible_ml.saliency import Explanation, explain, learn_control_maps, score, views_of
from mandible_ml.settings import ClassifierSettings
from mandible_ml.training import train, untrained_network

THRESHOLD_VIEWS = 4


@dataclass(frozen=True, eq=False)
class Fold:
    """One fit. `bones_mm` holds, for each person, their `bone_points`."""

    bones_mm: Sequence[Floats]
    is_case: Mask
    held_out: Mask
    settings: ClassifierSettings
    seed: tuple[int, ...]
    explain: bool

    @property
    def training_bones_mm(self) -> list[Floats]:
        return [self.bones_mm[person] for person in np.flatnonzero(~self.held_out).tolist()]

    def train(self) -> MandibleNet:
        network = train(
            self.training_bones_mm, self.is_case[~self.held_out], self.settings, np.random.default_rng(self.seed)
        )
        return self.with_control_maps(network) if self.explain else network

    def with_control_maps(self, network: MandibleNet) -> MandibleNet:
        controls = np.random.default_rng(self.seed).permutation(np.flatnonzero(~self.held_out & ~self.is_case))
        return learn_control_maps(network, [self.bones_mm[person] for person in controls], self.settings)


@dataclass(frozen=True, eq=False)
class FoldResult:
    threshold: float  # chosen on the fold's training people
    scores: dict[int, float]  # by held-out person
    explanations: dict[int, Explanation]


@dataclass(frozen=True, eq=False)
class OutOfFold:
    """Scores and thresholds are NaN for people whom a fixed split never holds out."""

    scores: Floats
    thresholds: Floats
    explanations: dict[int, Explanation]


def assess(fold: Fold, network: MandibleNet) -> FoldResult:
    settings = fold.settings
    quick = settings.model_copy(update={"views": min(settings.views, THRESHOLD_VIEWS)})
    training = fold.training_bones_mm
    fitted = np.array([score(network, views_of(bone_mm, quick)) for bone_mm in training])
    explains = fold.explain and fold.held_out.any()
    untrained = fold.with_control_maps(untrained_network(training, settings)) if explains else None
    scores, explanations = {}, {}
    for person in np.flatnonzero(fold.held_out).tolist():
        views = views_of(fold.bones_mm[person], settings)
        scores[person] = score(network, views)
        if untrained:
            explanations[person] = explain(network, untrained, fold.bones_mm[person], views)
    return FoldResult(best_threshold(fitted, fold.is_case[~fold.held_out]), scores, explanations)


def plan_folds(
    bones_mm: Sequence[Floats], is_case: Mask, folds: Indices, settings: ClassifierSettings, *, explain: bool = True
) -> list[Fold]:
    """`folds` comes from `assign_folds`."""
    return [
        Fold(bones_mm, is_case, folds == number, settings, (settings.seed, number), explain)
        for number in np.unique(folds[folds != NEVER_HELD_OUT]).tolist()
    ]


def pool_folds(results: Iterable[FoldResult], people: int) -> OutOfFold:
    """The results may come in any order."""
    scores, thresholds = np.full((2, people), np.nan)
    explanations: dict[int, Explanation] = {}
    for result in results:
        scores[list(result.scores)] = list(result.scores.values())
        thresholds[list(result.scores)] = result.threshold
        explanations |= result.explanations
    return OutOfFold(scores, thresholds, dict(sorted(explanations.items())))
