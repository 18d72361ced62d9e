"""A segmenter applied to a scan."""

import numpy as np
import torch
from numpy.typing import NDArray

from anatomy.grid import Volume
from segmentation.planes import is_picture, plane_of, upright
from segmentation.preparation import fingerprint, prepare, rescaled_size
from segmentation.settings import CLASSES
from segmentation.storage import Segmenter, SegmenterCard
from segmentation.tisc import UNKNOWN_MOL, resize
from tmjlab.errors import InputError
from tmjlab.training import autocast

PIXELS_AT_ONCE = 2**19


@torch.no_grad()
def segment(segmenter: Segmenter, scan: Volume, mol: bool | None = None) -> NDArray[np.uint8]:
    """Labels on the grid of `scan.voxels`: 1 for the disc, 2 for the condyle and 3 for the temporal bone."""
    network, encoder, card = segmenter.network, segmenter.encoder, segmenter.card
    settings, preparation, device = card.settings, card.preparation, network.head.weight.device
    if plane_of(scan) != preparation.plane:
        raise InputError(
            f"its slices are {plane_of(scan)}, and the model learnt from {preparation.plane} ones. "
            f"Give the {preparation.plane} series, or correct the orientation in its header"
        )
    turned = upright(scan)
    images = prepare(turned, preparation, settings).to(device)
    rows, columns = rescaled_size(turned, preparation.pixel_mm)
    mols = torch.full([len(images)], int(mol) if mol in card.mol_values else UNKNOWN_MOL, device=device)
    anchors = None
    if encoder:
        features = encoder.features(images, preparation.stride_px, range(len(images)), neighbours=settings.neighbours)
        anchors = network.anchoring(features.float(), mols)
    numbers = torch.tensor([CLASSES.index(name) + 1 for name in card.classes], dtype=torch.uint8, device=device)
    labels = []
    for part in torch.arange(len(images)).split(max(1, PIXELS_AT_ONCE // images[0].numel())):
        with autocast(device, settings.mixed_precision):
            logits = network(images[part], None if anchors is None else anchors[part], mols[part]).final
        highest, place = resize(logits[..., :rows, :columns], turned.voxels.shape[1:]).max(1)
        labels.append(numbers[place] * (highest > 0))
    return turned.with_voxels(torch.cat(labels).cpu().numpy()).turned_to(scan.steps_mm).voxels


def caveats(card: SegmenterCard, scan: Volume, mol: bool | None) -> list[str]:
    """What a reader of this scan's mask must know."""
    needs_mol, unscaled = bool(card.mol_values), card.preparation.pixel_mm is None
    applies = {
        "The model was trained on generated images, and is not a clinical model.": card.trained_on_generated,
        "The model was trained on this scan.": fingerprint(scan) in card.training_scans,
        "MOL is unknown.": needs_mol and mol is None,
        "The model never learnt from this MOL, so it counts as unknown.": mol not in (None, *card.mol_values),
        "The model saw no slice without the disc, and may draw one in any.": not card.saw_empty_slices
        and not is_picture(scan),
        "A picture has no scale, so the pixels are taken to match those of the training.": is_picture(scan) != unscaled,
    }
    return [caveat for caveat, holds in applies.items() if holds]
