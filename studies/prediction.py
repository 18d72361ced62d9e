"""A saved classifier on new jaws."""

from pathlib import Path

from mandible_ml.storage import load_classifier
from studies.classification import MODEL_FILE
from studies.cohort import Cohort
from studies.scoring import SavedModel
from studies.settings import StudySettings
from studies.study import Study, run_study
from studies.workers import Pool
from tmjlab.errors import InputError


def predict_with(
    model: Path | str, cohort: Cohort, out: Path | str, workers: Pool | None = None, *, with_saliency: bool = False
) -> Study:
    """`model` is the file, or the study that holds it. Jaws are prepared with the settings that it was trained with."""
    path = Path(model, MODEL_FILE) if Path(model).is_dir() else Path(model)
    if path.resolve().parent == Path(out).resolve():
        raise InputError(f"{out}: holds the model and its out-of-fold scores. Write new scores to another folder.")
    classifier = load_classifier(path)
    settings = StudySettings(anatomy=classifier.card.anatomy_settings, classifier=classifier.card.settings)
    saved = SavedModel(classifier, path, with_saliency)
    return run_study(cohort, out, stages=["classify"], settings=settings, workers=workers, model=saved)
