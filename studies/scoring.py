"""The classify stage of a study: the cohort's classifier or a saved one, unless the store has its results."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from anatomy.model import Surface
from studies.folder import StudyFolder
from studies.individuals import Individual
from studies.settings import StudySettings
from studies.stages.job import ClassifierInput
from studies.store import Kept, Store, key_of
from studies.versions import code_version
from studies.workers import Pool
from tmjlab.errors import TmjlabError
from tmjlab.files import sha256

if TYPE_CHECKING:
    from mandible_ml.storage import Classifier

CODE = "studies.classification"


@dataclass(frozen=True, eq=False)
class SavedModel:
    """A trained classifier to apply, where the classify stage would otherwise train one."""

    classifier: "Classifier"
    path: Path
    with_saliency: bool


@dataclass(frozen=True, eq=False)
class Scoring:
    fits: Sequence[Path] = ()  # the trained networks, which outlast a change that leaves bones and groups as they were
    results: dict[str, Kept] = field(default_factory=dict)
    tables: dict[str, pd.DataFrame] = field(default_factory=dict)
    generated_model: bool = False


class _StoredJaws(Mapping[str, ClassifierInput]):
    """Reads a jaw when it is asked for, so that only one surface is in memory."""

    def __init__(self, everybody: Sequence[Individual]) -> None:
        self.steps = {each.name: each.done for each in everybody}

    def __getitem__(self, name: str) -> ClassifierInput:
        mandible = self.steps[name]["measure"].result()["mandible"]
        surface = Surface(mandible.surface.points_mm.astype(np.float32), mandible.surface.triangles.astype(np.int32))
        return ClassifierInput(self.steps[name]["bone"].result(), surface, mandible.regions, mandible.frame)

    def __iter__(self) -> Iterator[str]:
        return iter(self.steps)

    def __len__(self) -> int:
        return len(self.steps)


def score_everybody(
    everybody: Sequence[Individual],
    morphometrics: pd.DataFrame,
    settings: StudySettings,
    folder: StudyFolder,
    store: Store,
    workers: Pool,
    model: SavedModel | None,
    *,
    generated: bool,
) -> Scoring:
    """Also sets each person's status for the stage."""
    ready = [each for each in everybody if "bone" in each.succeeded]
    names = [each.name for each in ready]
    morphometrics = morphometrics[morphometrics["participant"].isin(names)]
    bones = {each.name: each.done["bone"].digest for each in ready}
    recipe = settings.classifier, settings.statistics.reference
    fits = store.root / f"fits-{key_of(code_version(CODE), bones, morphometrics.filter(['group']), recipe)}"

    def compute(out: Path) -> dict[str, object]:
        from studies.classification import apply_model, train_and_evaluate  # torch takes seconds to load

        jaws, within = _StoredJaws(ready), replace(folder, draft=out, checkpoints=fits)
        if model:
            return vars(apply_model(model.classifier, jaws, within, with_saliency=model.with_saliency))
        return vars(train_and_evaluate(jaws, morphometrics, settings, within, workers, generated=generated))

    mandibles = [each.done["measure"].digest for each in ready]
    saved = model and (sha256(model.path), model.with_saliency)
    inputs = bones, mandibles, morphometrics, recipe, settings.anatomy, generated, saved
    try:
        kept = store.keep([CODE], inputs, compute)
    except TmjlabError as error:
        for each in ready:
            each.classified = "failed", str(error)
        return Scoring([fits])
    result = kept.result()
    for each in ready:
        if cause := result["left_out"].get(each.name):
            each.classified = "skipped", cause
    return Scoring([fits], {"classify": kept}, result["tables"], result["generated_model"])
