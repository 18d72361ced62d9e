"""Folds, thresholds, out-of-fold performance with an interval, and the plain model that a network has to beat."""

from dataclasses import dataclass

import numpy as np
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import brier_score_loss, roc_auc_score, roc_curve
from sklearn.model_selection import PredefinedSplit, StratifiedGroupKFold, StratifiedKFold, train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from anatomy.model import Floats, Indices, Mask
from mandible_ml.settings import ClassifierSettings

NEVER_HELD_OUT = -1
PAPER_HELD_OUT_SHARE = 24 / 104


@dataclass(frozen=True)
class Performance:
    auc: float
    ci_low: float
    ci_high: float
    accuracy: float
    sensitivity: float
    specificity: float
    brier_score: float  # with both groups weighted alike; 0.25 is that of a constant 0.5
    people: int

    @property
    def beats_chance(self) -> bool:
        return self.ci_low > 0.5


def assign_folds(is_case: Mask, settings: ClassifierSettings, sources: Indices | None = None) -> Indices:
    """Stratified folds. Jaws with the same `sources` number, such as two scans of one person, stay together."""
    folds = np.full(len(is_case), NEVER_HELD_OUT)
    people = np.arange(len(is_case)) if sources is None else sources
    if settings.fixed_split:
        unique, first = np.unique(people, return_index=True)
        split = train_test_split(
            unique, test_size=PAPER_HELD_OUT_SHARE, stratify=is_case[first], random_state=settings.seed
        )
        folds[np.isin(people, split[1])] = 0
        return folds
    splitter = (StratifiedKFold if sources is None else StratifiedGroupKFold)(
        settings.folds, shuffle=True, random_state=settings.seed
    )
    for number, (_, held_out) in enumerate(splitter.split(folds, is_case, sources)):
        folds[held_out] = number
    return folds


def best_threshold(scores: Floats, is_case: Mask) -> float:
    """Midway between the two scores at which sensitivity plus specificity peaks (Youden 1950)."""
    false_positive, true_positive, cuts = roc_curve(is_case, scores, drop_intermediate=False)
    best = int(np.argmax((true_positive - false_positive)[1:])) + 1
    return float(cuts[best : best + 2].mean())


def logistic_scores(features: Floats, is_case: Mask, folds: Indices) -> tuple[Floats, Floats]:
    """Each person's out-of-fold score, and the threshold of their fold."""
    scores, thresholds = np.full((2, len(is_case)), np.nan)
    for training, held_out in PredefinedSplit(folds).split():
        model = make_pipeline(StandardScaler(), LogisticRegression(class_weight="balanced"))
        everybody = model.fit(features[training], is_case[training]).predict_proba(features)[:, 1]
        scores[held_out] = everybody[held_out]
        thresholds[held_out] = best_threshold(everybody[training], is_case[training])
    return scores, thresholds


def performance(scores: Floats, thresholds: Floats, is_case: Mask, folds: Indices) -> Performance:
    scored = folds != NEVER_HELD_OUT
    scores, positive, is_case = scores[scored], (scores >= thresholds)[scored], is_case[scored]
    cases, controls = int(is_case.sum()), int((~is_case).sum())
    auc = float(roc_auc_score(is_case, scores))
    return Performance(
        auc,
        *_auc_interval(auc, cases, controls, len(np.unique(folds[scored]))),
        accuracy=float((positive == is_case).mean()),
        sensitivity=float(positive[is_case].mean()),
        specificity=float(1 - positive[~is_case].mean()),
        brier_score=float(brier_score_loss(is_case, scores, sample_weight=np.where(is_case, controls, cases))),
        people=cases + controls,
    )


def _auc_interval(estimate: float, cases: int, controls: int, fold_count: int) -> tuple[float, float]:
    """A 95% score interval on the variance of Hanley and McNeil 1982, which keeps its width at an AUC of 1.

    Folds train on each other's test people, so their variance is widened as in Nadeau and Bengio 2003.
    """
    auc = np.linspace(0, 1, 100_001)
    others = (cases + controls) / 2 - 1  # the groups' mean size makes it symmetric (Newcombe 2006)
    variance = auc * (1 - auc) * (1 + others * ((1 - auc) / (2 - auc) + auc / (1 + auc))) / (cases * controls)
    if fold_count > 1:
        variance *= 1 + fold_count / (fold_count - 1)
    plausible = auc[np.abs(auc - estimate) <= special.ndtri(0.975) * np.sqrt(variance)]
    return float(plausible[0]), float(plausible[-1])
