"""A trained segmenter as one safetensors file, with its preprocessing, its encoder and where it came from."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import safetensors
import safetensors.torch
import torch
from pydantic import BaseModel, ValidationError

from segmentation.backbones import build_backbone
from segmentation.encoder import Encoder, EncoderCard, load_encoder
from segmentation.preparation import Preparation
from segmentation.settings import ClassName, SegmentationSettings
from segmentation.tisc import Tisc
from tmjlab.device import choose_device
from tmjlab.errors import InputError
from tmjlab.files import atomic_path

MODEL_FILE = "model.safetensors"
METADATA_KEY = "tmjlab_segmenter"


class SegmenterCard(BaseModel, frozen=True):
    format_version: Literal[1] = 1
    settings: SegmentationSettings
    preparation: Preparation
    classes: tuple[ClassName, ...]
    encoder: EncoderCard | None  # None without anchoring
    trained_on_generated: bool
    mol_values: tuple[bool, ...]  # those that it learnt from; any other counts as unknown
    saw_empty_slices: bool  # if not, it has never learnt that a slice can lack the disc
    training_scans: tuple[str, ...]  # their fingerprints, so that none is scored as if unseen


@dataclass(frozen=True, eq=False)
class Segmenter:
    network: Tisc
    encoder: Encoder | None
    card: SegmenterCard


def build_network(card: SegmenterCard, device: torch.device) -> Tisc:
    backbone = build_backbone(card.settings, card.preparation.stride_px, card.preparation.canvas_px)
    network = Tisc(backbone, len(card.classes), card.encoder.channels if card.encoder else 0, card.settings)
    return network.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def write_weights(network: torch.nn.Module, path: Path, key: str, card: BaseModel) -> None:
    weights = {name: values.cpu().contiguous() for name, values in network.state_dict().items()}
    with atomic_path(path) as partial:
        partial.write_bytes(safetensors.torch.save(weights, {key: card.model_dump_json()}))


def read_weights[Card: BaseModel](
    path: Path, key: str, kind: type[Card], command: str
) -> tuple[dict[str, torch.Tensor], Card]:
    """From the file, or from the folder that `command` wrote."""
    file = path / MODEL_FILE if path.is_dir() else path
    try:
        with safetensors.safe_open(file, "pt") as opened:
            card = kind.model_validate_json((opened.metadata() or {})[key])
        return safetensors.torch.load_file(file), card
    except (OSError, KeyError, ValidationError, safetensors.SafetensorError) as error:
        raise InputError(
            f"{path}: not a finished model that this version of tmjlab can read. "
            f"Give the folder that `{command}` wrote, run that again to finish it, or update tmjlab."
        ) from error


def save_segmenter(segmenter: Segmenter, path: Path) -> None:
    write_weights(segmenter.network, path, METADATA_KEY, segmenter.card)


def load_segmenter(
    path: Path, device: Literal["auto", "cpu", "cuda"] = "auto", encoder: str | None = None
) -> Segmenter:
    """`encoder` says where the model's own encoder lies now. One with other weights is refused."""
    weights, card = read_weights(path, METADATA_KEY, SegmenterCard, "tmjlab mri train")
    chosen, frozen = choose_device(device), None
    if card.encoder:
        frozen = load_encoder(encoder or card.encoder.name, chosen, card.settings.mixed_precision)
        if frozen.card.sha256 != card.encoder.sha256:
            raise InputError(
                f"{path}: was trained with the encoder {card.encoder.name} (SHA-256 {card.encoder.sha256[:12]}), and "
                f"{frozen.card.name} has other weights ({frozen.card.sha256[:12]}). Name the right one with --encoder."
            )
    network = build_network(card, chosen)
    network.load_state_dict(weights)
    return Segmenter(network.eval(), frozen, card)
