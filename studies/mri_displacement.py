"""The folders that `tmjlab mri displacement` writes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.metrics import roc_auc_score

from segmentation.displacement import (
    DisplacementClassifier,
    JointPair,
    cross_validate,
    save_classifier,
    score_joints,
    train_classifier,
)
from segmentation.settings import SegmentationSettings
from segmentation.storage import MODEL_FILE
from tmjlab.errors import InputError, listing
from tmjlab.files import require_empty
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

RESAMPLES = 500


def train_displacement_into(
    out: Path, joints: Sequence[JointPair], settings: SegmentationSettings, generated: bool
) -> pd.DataFrame:
    """Cross-validate on the images alone and, where there are masks, with them. Returns the AUROC of each."""
    require_empty(out)
    if unknown := [each.joint for each in joints if each.displaced is None]:
        raise InputError(listing([f"{joint}: displaced is empty in the table. Write 1 or 0." for joint in unknown]))
    inputs = {"images": False} | ({"images_and_masks": True} if len(joints[0].slices) == 4 else {})
    recipe, tables = settings.displacement, []
    people = pd.DataFrame([(each.joint, each.patient, int(bool(each.displaced))) for each in joints])
    people.columns = pd.Index(["joint", "patient", "displaced"])
    with progress_bar("Training", (len(inputs) * recipe.folds + 1) * recipe.steps) as advance:
        for name, with_masks in inputs.items():
            folds, scores = cross_validate(joints, settings, with_masks=with_masks, on_step=advance)
            tables.append(people.assign(inputs=name, fold=folds, score=scores))
        classifier = train_classifier(joints, settings, with_masks=with_masks, generated=generated, on_step=advance)
    summary = pd.DataFrame([_auroc(table, settings.seed) for table in tables]).assign(generated=generated)
    write_table(pd.concat(tables), out / "displacement.csv")
    write_table(summary, out / "auroc.csv")
    save_classifier(classifier, out / MODEL_FILE)
    return summary


def _auroc(table: pd.DataFrame, seed: int) -> dict[str, object]:
    """With a 95% interval from resampling patients, since a patient's two joints are not independent."""
    patient, names = pd.factorize(table["patient"])
    draws = np.random.default_rng(seed).multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
    truth, scores = table["displaced"].to_numpy(), table["score"].to_numpy()
    areas = [roc_auc_score(truth, scores, sample_weight=w) for w in draws[:, patient] if 0 < w @ truth < w.sum()]
    low, high = np.percentile(areas, [2.5, 97.5])
    return {"inputs": table["inputs"].iloc[0], "auroc": roc_auc_score(truth, scores), "ci_low": low, "ci_high": high}


def predict_displacement_into(out: Path, classifier: DisplacementClassifier, joints: Sequence[JointPair]) -> None:
    require_empty(out)
    rows = {
        "joint": [each.joint for each in joints],
        "score": score_joints(classifier, joints),
        "seen_in_training": [each.fingerprint in classifier.card.training_joints for each in joints],
        "trained_on_generated": classifier.card.trained_on_generated,
    }
    write_table(pd.DataFrame(rows), out / "displacement.csv")
