"""The classifier for a cohort: cross-validation beside its controls, the final model, and a saved model's scores."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from functools import partial

import numpy as np
import pandas as pd

from mandible_ml.cross_validation import Fold, plan_folds, pool_folds
from mandible_ml.evaluation import NEVER_HELD_OUT, assign_folds, logistic_scores, performance
from mandible_ml.saliency import Explanation, explain, score, views_of
from mandible_ml.storage import Classifier, ModelCard, fingerprint, save_classifier
from studies.folder import StudyFolder
from studies.folds import run_folds, trained
from studies.inference.outcomes import SHAPE_MEASURES
from studies.saliency_files import saliency_tables
from studies.settings import StudySettings
from studies.stages.job import ClassifierInput
from studies.workers import Pool

MODEL_FILE = "classifier.safetensors"
BASELINES = {"size alone": ["length_3d_mm"], "six measures": list(SHAPE_MEASURES)}


@dataclass(frozen=True, eq=False)
class Classification:
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    left_out: Mapping[str, str] = field(default_factory=dict)  # why each of these people has no score
    generated_model: bool = False


def train_and_evaluate(
    jaws: Mapping[str, ClassifierInput],
    morphometrics: pd.DataFrame,
    settings: StudySettings,
    folder: StudyFolder,
    workers: Pool,
    *,
    generated: bool,
) -> Classification:
    """Every group but the reference counts as a case."""
    recipe, reference = settings.classifier, settings.statistics.reference
    groups = morphometrics.groupby("participant", sort=False)["group"].first().dropna()
    names, is_case = list(groups.index), (groups != reference).to_numpy()
    needed = max(recipe.min_people_per_group, recipe.folds)
    if min(is_case.sum(), (~is_case).sum()) < needed:
        cause = (
            f"Needs {needed} people in each group, and has {(~is_case).sum()} {reference} and {is_case.sum()} others."
        )
        return Classification(left_out=dict.fromkeys(jaws, cause))

    bones_mm = [jaws[name].bone_mm for name in names]
    prints = tuple(map(fingerprint, bones_mm))
    # A jaw that is listed twice must not be tested on a network that learnt it under its other name.
    sources = pd.factorize(pd.Series(prints))[0] if len(set(prints)) < len(prints) else None
    folds = assign_folds(is_case, recipe, sources)
    final = Fold(bones_mm, is_case, np.zeros_like(is_case), recipe, (recipe.seed, recipe.folds), explain=True)
    run = partial(run_folds, checkpoints=folder.checkpoints, workers=workers)
    fits = plan_folds(bones_mm, is_case, folds, recipe) + ([final] if recipe.final_fit else [])
    results = list(run(fits, title="Classifier"))
    network = pool_folds(results, len(names))
    if recipe.final_fit:
        card = ModelCard(
            settings=recipe,
            case_group=" or ".join(groups[is_case].unique()),
            reference_group=reference,
            threshold=next(result.threshold for result in results if not result.scores),
            trained_on_generated_jaws=generated,
            training_jaws=prints,
            anatomy_settings=settings.anatomy,
        )
        save_classifier(replace(trained(final, folder.checkpoints), card=card), folder.draft / MODEL_FILE)

    measures = morphometrics.groupby("participant")[list(SHAPE_MEASURES)].mean().loc[names]
    models = {"network": (network.scores, network.thresholds, is_case, folds)}
    for name, columns in BASELINES.items():
        models[name] = (*logistic_scores(measures[columns].to_numpy(), is_case, folds), is_case, folds)
    if recipe.shuffled_control:
        shuffled = np.random.default_rng(recipe.seed).permutation(is_case)
        its_folds = assign_folds(shuffled, recipe, sources)
        fits = plan_folds(bones_mm, shuffled, its_folds, recipe, explain=False)
        control = pool_folds(run(fits, title="Shuffled labels"), len(names))
        models["shuffled labels"] = control.scores, control.thresholds, shuffled, its_folds

    predictions = pd.DataFrame(
        {"participant": names, "group": groups.to_numpy(), "fold": folds + 1, "score": network.scores}
        | {"threshold": network.thresholds, "is_case": is_case}
        | {f"score_{name.replace(' ', '_')}": models[name][0] for name in BASELINES}
    )[folds != NEVER_HELD_OUT]
    figures = {name: performance(*values) for name, values in models.items()}
    rows = [{"model": name, **asdict(each), "beats_chance": each.beats_chance} for name, each in figures.items()]
    explanations = {names[person]: each for person, each in network.explanations.items()}
    left_out = dict.fromkeys(jaws.keys() - set(names), "No group is given.")
    left_out |= dict.fromkeys(set(names) - set(explanations), "In the fixed split's training set.")
    tables = {"predictions": predictions, "classifier_performance": pd.DataFrame(rows)}
    return Classification(tables | saliency_tables(explanations, jaws, recipe, folder.draft), left_out)


def apply_model(
    classifier: Classifier, jaws: Mapping[str, ClassifierInput], folder: StudyFolder, *, with_saliency: bool
) -> Classification:
    network, card = classifier.network, classifier.card
    seen = [name for name, jaw in jaws.items() if fingerprint(jaw.bone_mm) in card.training_jaws]
    unseen = {name: jaw.bone_mm for name, jaw in jaws.items() if name not in seen}
    rows = []
    explanations: dict[str, Explanation] = {}
    for name, bone_mm in unseen.items():
        views = views_of(bone_mm, card.settings)
        value = score(network, views)
        rows.append(
            {
                "participant": name,
                "score": value,
                "threshold": card.threshold,
                "more_like": card.case_group if value >= card.threshold else card.reference_group,
                "model_trained_on": "generated jaws" if card.trained_on_generated_jaws else "the user's cohort",
            }
        )
        if with_saliency:
            explanations[name] = explain(network, None, bone_mm, views)
    tables = {"predictions": pd.DataFrame(rows)} if rows else {}
    cause = "The model was trained on this jaw. Its out-of-fold score is in the training study's predictions.csv."
    tables |= saliency_tables(explanations, jaws, card.settings, folder.draft)
    return Classification(tables, dict.fromkeys(seen, cause), card.trained_on_generated_jaws)
