"""A trained classifier as one safetensors file, with its preprocessing and where it came from."""

import hashlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors
import safetensors.torch
from pydantic import BaseModel, ValidationError, model_validator

from anatomy.model import Floats
from anatomy.settings import AnatomySettings
from mandible_ml.network import MandibleNet
from mandible_ml.settings import PLAIN_NETWORK, ClassifierSettings
from tmjlab.device import choose_device
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

METADATA_KEY = "tmjlab_classifier"


class ModelCard(BaseModel, frozen=True):
    format_version: Literal[2] = 2
    settings: ClassifierSettings
    case_group: str = "case"
    reference_group: str = "control"
    threshold: float = 0.5
    trained_on_generated_jaws: bool = False
    training_jaws: tuple[str, ...] = ()  # their fingerprints, so that none is scored as if unseen
    anatomy_settings: AnatomySettings = AnatomySettings()  # a new jaw must be placed in the same way

    @model_validator(mode="before")
    @classmethod
    def _migrate(cls, card: Any) -> Any:
        """Format 1 knew one layout of the network, and did not record it."""
        if isinstance(card, dict) and card.get("format_version") == 1 and isinstance(card.get("settings"), dict):
            return card | {"format_version": 2, "settings": PLAIN_NETWORK | card["settings"]}
        return card


@dataclass(frozen=True, eq=False)
class Classifier:
    network: MandibleNet
    card: ModelCard


def fingerprint(bone_mm: Floats) -> str:
    return hashlib.sha256(np.round(bone_mm, 2).astype(np.float32).tobytes()).hexdigest()[:16]


def save_classifier(classifier: Classifier, path: Path) -> None:
    weights = {name: values.cpu().contiguous() for name, values in classifier.network.state_dict().items()}
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, {METADATA_KEY: classifier.card.model_dump_json()}))


def load_classifier(path: Path, device: Literal["auto", "cpu", "cuda"] = "auto") -> Classifier:
    try:
        with safetensors.safe_open(path, "pt") as file:
            card = ModelCard.model_validate_json((file.metadata() or {})[METADATA_KEY])
        network = MandibleNet(card.settings)
        network.load_state_dict(safetensors.torch.load_file(path))
    except (OSError, KeyError, RuntimeError, ValidationError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path}: not a classifier that this version of tmjlab can read. "
            "Give the classifier.safetensors that `tmjlab classify train` wrote, or update tmjlab."
        ) from error
    return Classifier(network.to(choose_device(device)).eval(), card)
