"""A model's folder, which diffusers loads, and the training slices that the copy check needs, which lie beside it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy
import safetensors.torch
import torch
from pydantic import BaseModel, field_validator

from cbct_synthesis import folders
from cbct_synthesis.baselines import ConditionalDcgan, ConditionalVae
from cbct_synthesis.copies import COMPARED_PX
from cbct_synthesis.folders import About, ImageSet
from cbct_synthesis.network import Network
from cbct_synthesis.settings import VIEWS, SynthesisSettings
from tmjlab.device import choose_device
from tmjlab.errors import InputError
from tmjlab.files import write_text

PRIVATE, REFERENCES, WEIGHTS = ".private", "training_slices.safetensors", "weights.safetensors"
NOTICE = "A model can give back slices that it was trained on. Share its checked samples, and not the model."
BASELINES = {"cvae": ConditionalVae, "cdcgan": ConditionalDcgan}
# What a model keeps of its settings. The rest are the user's at the time of sampling, and some hold paths.
RECIPE = {
    *("preset", "model", "image_px", "channels", "layers_per_block", "attention_levels", "prediction"),
    *("unconditional_chance", "baseline_channels", "baseline_latent", "steps", "epochs", "batch_size"),
    *("learning_rate", "warmup_share", "max_gradient_norm", "flip_chance", "rotation_deg", "shift_share", "jitter"),
    "cached_variants",
}
SAMPLING = {"sampler", "sampling_steps", "guidance"}
PIPELINE = {
    "_class_name": "StableDiffusionPipeline",
    "requires_safety_checker": False,
    "unet": ["diffusers", "UNet2DConditionModel"],
    "vae": ["diffusers", "AutoencoderKL"],
    "scheduler": ["diffusers", "DDIMScheduler"],
}


@dataclass(frozen=True, eq=False)
class Model:
    network: Network
    conditions: pd.DataFrame  # row n describes label n: its view, and its class if there is one
    generated: bool
    references_digest: str
    trained_on: dict[str, str]


class _Details(BaseModel):
    """Of a model's about.json."""

    conditions: list[dict[str, str]]
    settings: dict[str, Any]
    references_sha256: str

    @field_validator("conditions")
    @classmethod
    def _name_views(cls, conditions: list[dict[str, str]]) -> list[dict[str, str]]:
        if not conditions or any(
            each.get("view") not in VIEWS or each.keys() != conditions[0].keys() for each in conditions
        ):
            raise ValueError("each condition needs a view, and the same class column")
        return conditions


def new_network(conditions: int, settings: SynthesisSettings) -> Network:
    if settings.model in BASELINES:
        return BASELINES[settings.model](conditions, settings)
    from cbct_synthesis.diffusion import LatentDiffusion, load_vae  # diffusers takes seconds to import

    return LatentDiffusion(conditions, settings, load_vae(settings.vae))


def save_model(network: Network, conditions: pd.DataFrame, training: ImageSet, folder: Path) -> None:
    references = safetensors.numpy.save(
        {
            "pixels": folders.resized(training.pixels, COMPARED_PX),
            "patient": pd.factorize(training.rows["patient"])[0],
            "view": np.array([VIEWS.index(view) for view in training.rows["view"]]),
        }
    )
    (folders.beside(folder, PRIVATE) / REFERENCES).write_bytes(references)
    folder.mkdir(parents=True, exist_ok=True)
    network.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    if network.settings.model not in BASELINES:
        for part in ("unet", "vae", "scheduler"):
            getattr(network, part).save_pretrained(folder / part)
        write_text(folder / "model_index.json", json.dumps(PIPELINE, indent=2))
    else:
        safetensors.torch.save_file(network.state_dict(), folder / WEIGHTS)
    details = {
        "conditions": conditions.to_dict("records"),
        "settings": network.settings.model_dump(include=RECIPE | SAMPLING),
        "training_seed": network.settings.seed,
        "references_sha256": hashlib.sha256(references).hexdigest(),
    }
    About(
        kind="model", notice=NOTICE, generated=training.generated, trained_on=training.digests(), details=details
    ).write(folder)


def load_model(folder: Path, settings: SynthesisSettings) -> Model:
    """The model's own way of sampling holds, unless `settings` sets it by name."""
    about = folders.read_about(folder)
    if not about or about.kind != "model":
        raise InputError(f"{folder}: not a finished model. Give a folder that `tmjlab cbct train` wrote, or resume it.")
    try:
        stored = _Details.model_validate(about.details)
        kept = {name: stored.settings[name] for name in RECIPE | SAMPLING}
        settings = SynthesisSettings.model_validate(kept | settings.model_dump(exclude_unset=True, exclude=RECIPE))
        if settings.model in BASELINES:
            network = new_network(len(stored.conditions), settings)
            network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        else:
            network = _load_diffusion(folder, len(stored.conditions), settings)
    except (KeyError, TypeError, ValueError, OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder}: the model is damaged or incomplete. Copy it again, or train again.") from error
    network.to(choose_device(settings.device))
    return Model(network, pd.DataFrame(stored.conditions), about.generated, stored.references_sha256, about.trained_on)


def _load_diffusion(folder: Path, conditions: int, settings: SynthesisSettings) -> Network:
    from cbct_synthesis.diffusion import LatentDiffusion, load_unet, load_vae

    network = LatentDiffusion(conditions, settings, load_vae(folder / "vae"), load_unet(folder / "unet"))
    if network.unet.config.encoder_hid_dim != conditions:
        raise ValueError("the U-Net was trained on other conditions")
    return network


def load_references(folder: Path, model: Model) -> ImageSet:
    path = folders.beside(folder, PRIVATE) / REFERENCES
    stored = path.read_bytes() if path.is_file() else b""
    if hashlib.sha256(stored).hexdigest() != model.references_digest:
        raise InputError(
            f"{path}: missing, or of another model. Without its training slices a model's samples cannot be checked "
            f"for copies, so none is released. Keep the folder {path.parent.name} beside the model."
        )
    arrays = safetensors.numpy.load(stored)
    rows = pd.DataFrame({"patient": arrays["patient"], "view": np.take(VIEWS, arrays["view"])})
    return ImageSet(arrays["pixels"], rows, model.generated)
