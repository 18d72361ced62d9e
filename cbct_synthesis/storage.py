"""A model's folder, which diffusers loads, and the training slices that the copy check needs, which lie beside it."""

import hashlib
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import safetensors
import safetensors.numpy
import safetensors.torch
import torch

from cbct_synthesis import folders
from cbct_synthesis.baselines import ConditionalDcgan, ConditionalVae
from cbct_synthesis.copies import COMPARED_PX
from cbct_synthesis.diffusion import LatentDiffusion, load_unet, load_vae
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


def new_network(conditions: int, settings: SynthesisSettings) -> Network:
    if settings.model in BASELINES:
        return BASELINES[settings.model](conditions, settings)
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
    if isinstance(network, LatentDiffusion):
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
        given = settings.model_dump(exclude_unset=True, exclude=RECIPE)
        settings = SynthesisSettings.model_validate(about.details["settings"] | given)
        conditions = pd.DataFrame(about.details["conditions"])
        if settings.model in BASELINES:
            network = new_network(len(conditions), settings)
            network.load_state_dict(safetensors.torch.load_file(folder / WEIGHTS))
        else:
            # A folder that does not exist would be taken for a name on the hub.
            vae, unet = ((folder / part).resolve(strict=True) for part in ("vae", "unet"))
            network = LatentDiffusion(len(conditions), settings, load_vae(vae), load_unet(unet))
        digest = about.details["references_sha256"]
    except (KeyError, ValueError, OSError, RuntimeError, safetensors.SafetensorError) as error:
        raise InputError(f"{folder}: the model is damaged or incomplete. Copy it again, or train again.") from error
    return Model(network.to(choose_device(settings.device)), conditions, about.generated, digest, about.trained_on)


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
