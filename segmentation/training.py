"""TISC's schedule: the frozen features once, then the query, then a warm-up, then everything with point refinement."""

import hashlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from scipy.ndimage import gaussian_filter
from torch.nn import functional

from segmentation.batches import Slices, by_size, warped_batch
from segmentation.encoder import Encoder, load_encoder
from segmentation.labelled import IGNORED, Dataset, LabelledScan
from segmentation.preparation import Preparation, fingerprint, padded, plan, prepare, rescaled_size
from segmentation.settings import SegmentationSettings
from segmentation.storage import Segmenter, SegmenterCard, build_network
from segmentation.tisc import UNKNOWN_MOL, Anchoring, total_loss
from tmjlab.device import choose_device
from tmjlab.errors import SolverError
from tmjlab.training import Checkpoint, autocast

RISING_SHARE = 0.03
QUERY_BATCH = 64


@dataclass(frozen=True, eq=False)
class TrainingSet:
    """A data set as the network sees it. All its folds share it, so each slice is encoded once."""

    dataset: Dataset
    settings: SegmentationSettings
    preparation: Preparation
    encoder: Encoder | None
    slices: tuple[Slices, ...]  # the labelled slices of each of the data set's scans


def encode_dataset(
    dataset: Dataset, settings: SegmentationSettings, on_scan: Callable[[], None] = lambda: None
) -> TrainingSet:
    device = choose_device(settings.device)
    reference = [scan.image for scan in dataset.of_site(settings.match_histograms)]
    preparation = plan([scan.image for scan in dataset.scans], reference, settings)
    encoder = load_encoder(settings.encoder, device, settings.mixed_precision) if settings.anchoring else None
    slices = []
    for scan in dataset.scans:
        slices.append(_labelled_slices(scan, preparation, encoder, settings))
        on_scan()
    return TrainingSet(dataset, settings, preparation, encoder, tuple(slices))


def _labelled_slices(
    scan: LabelledScan, preparation: Preparation, encoder: Encoder | None, settings: SegmentationSettings
) -> Slices:
    images, wanted = prepare(scan.image, preparation, settings), np.flatnonzero(scan.traced.any(1)).tolist()
    size = rescaled_size(scan.image, preparation.pixel_mm)
    labels = functional.interpolate(torch.from_numpy(scan.labels[wanted])[:, None], size, mode="nearest-exact")
    features = torch.empty(len(wanted), 0, 1, 1)
    if encoder:
        features = encoder.features(images, preparation.stride_px, wanted, neighbours=settings.neighbours).cpu()
    return Slices(
        images[wanted].half(),
        padded(labels, preparation, settings, IGNORED),
        torch.from_numpy(scan.traced[wanted]),
        torch.full([len(wanted)], UNKNOWN_MOL if scan.mol is None else int(scan.mol)),
        features,
    )


def train_query(anchoring: Anchoring, slices: Sequence[Slices], settings: SegmentationSettings) -> None:
    """On the slices that show the disc, against masks that are smoothed and scaled to a peak of 1. Then frozen."""
    device = anchoring.query.device
    batches: list[list[tuple[torch.Tensor, torch.Tensor]]] = []
    shown = [one for one in slices if (one.labels == 1).any()]
    mixed = [shown[number] for number in torch.randperm(len(shown)).tolist()]
    for start in range(0, len(mixed), QUERY_BATCH):
        batches.append([])
        for alike in by_size(mixed[start : start + QUERY_BATCH], torch.device("cpu")):
            rows, columns = alike.features.shape[2:]
            shares = functional.adaptive_avg_pool2d((alike.labels == 1).float(), (rows, columns))
            masks = torch.from_numpy(gaussian_filter(shares.numpy(), settings.anchor_blur_tokens, axes=(2, 3)))
            batches[-1].append((alike.features, masks / masks.amax((2, 3), keepdim=True)))
    optimiser = torch.optim.Adam([anchoring.query], settings.anchor_learning_rate)
    for step in range(settings.anchor_epochs * max(len(batches), settings.least_steps_per_epoch // 5)):
        optimiser.zero_grad()
        for features, masks in batches[step % len(batches)]:
            (anchoring.loss(features.to(device).float(), masks.to(device)) * len(masks) / QUERY_BATCH).backward()
        optimiser.step()
    anchoring.requires_grad_(False)


def rate_share(progress: float) -> float:
    """Of the peak learning rate: a short rise, and a cosine down to 0."""
    return min(1.0, progress / RISING_SHARE) * (1 + math.cos(math.pi * progress)) / 2


class Trainer:
    """One fit, on the scans numbered in `chosen` or on all. It seeds torch's global generator."""

    def __init__(self, data: TrainingSet, chosen: Sequence[int] | None = None) -> None:
        settings, numbers = data.settings, range(len(data.slices)) if chosen is None else chosen
        self.slices = [one for number in numbers for one in data.slices[number].each()]
        mols = {int(data.slices[number].mol[0]) for number in numbers} - {UNKNOWN_MOL}
        self.card = SegmenterCard(
            settings=settings,
            preparation=data.preparation,
            classes=data.dataset.classes,
            encoder=data.encoder.card if data.encoder else None,
            trained_on_generated=data.dataset.generated,
            mol_values=tuple(map(bool, sorted(mols))) if settings.heeds_mol else (),
            saw_empty_slices=any(one.traced[0, 0] and not (one.labels == 1).any() for one in self.slices),
            training_scans=tuple(fingerprint(data.dataset.scans[number].image) for number in numbers),
        )
        self.encoder, self.settings, self.device = data.encoder, settings, choose_device(settings.device)
        self.steps_per_epoch = max(settings.least_steps_per_epoch, len(self.slices) // settings.batch_size)
        self.losses = torch.zeros(settings.epochs)  # the mean of each epoch
        torch.manual_seed(settings.seed)
        self.network = build_network(self.card, self.device)
        if settings.anchoring:
            train_query(self.network.anchoring, self.slices, settings)
        learnt = [parameter for parameter in self.network.parameters() if parameter.requires_grad]
        self.optimiser = torch.optim.AdamW(
            learnt, settings.learning_rate, betas=(0.9, 0.99), weight_decay=settings.weight_decay, fused=True
        )

    def draw(self) -> list[Slices]:
        return [self.slices[number] for number in torch.randint(len(self.slices), [self.settings.batch_size]).tolist()]

    def step(self, slices: Sequence[Slices], number: int) -> torch.Tensor:
        """Take step `number` of the whole schedule, and return its loss."""
        settings = self.settings
        if settings.cosine_decay:
            progress = (number + 0.5) / (settings.epochs * self.steps_per_epoch)
            self.optimiser.param_groups[0]["lr"] = settings.learning_rate * rate_share(progress)
        batch = warped_batch(slices, self.network, self.card.preparation, self.device)
        with autocast(self.device, settings.mixed_precision):
            warm = number >= min(settings.warm_up_epochs, settings.epochs // 3) * self.steps_per_epoch
            logits = self.network(batch.images, batch.anchors, batch.mol, refine=warm)
        loss = total_loss(logits, batch.targets, batch.known, settings)
        self.optimiser.zero_grad()
        loss.backward()
        # The point loss enlarges the gradients many times over when it starts, faster than Adam adapts.
        torch.nn.utils.clip_grad_norm_(self.optimiser.param_groups[0]["params"], 1.0, foreach=True)
        self.optimiser.step()
        return loss.detach()

    def run(self, checkpoint: Path | None = None, on_epoch: Callable[[], None] = lambda: None) -> Segmenter:
        """Resumes from `checkpoint` if that exists, and saves it after each epoch."""
        state = torch.nn.ModuleDict({"network": self.network})
        state.register_buffer("losses", self.losses)
        saved = Checkpoint(checkpoint, state, self.optimiser, self._identity()) if checkpoint else None
        done = saved.resume() if saved else 0
        for epoch in range(self.settings.epochs):
            steps = range(epoch * self.steps_per_epoch, (epoch + 1) * self.steps_per_epoch)
            if steps.start >= done:
                self.losses[epoch] = torch.stack([self.step(self.draw(), number) for number in steps]).mean()
                if not self.losses[epoch].isfinite():
                    raise SolverError(f"Training diverged in epoch {epoch + 1}. Lower segmentation.learning_rate.")
                if saved:
                    saved.save(steps.stop)
            on_epoch()
        return Segmenter(self.network.eval(), self.encoder, self.card)

    def _identity(self) -> str:
        digest = hashlib.sha256(self.card.model_dump_json(exclude={"settings": {"device", "displacement"}}).encode())
        for one in self.slices:
            digest.update(b"".join(each.numpy().tobytes() for each in (one.labels, one.traced, one.mol)))
        return digest.hexdigest()


def train(dataset: Dataset, settings: SegmentationSettings | None = None) -> Segmenter:
    return Trainer(encode_dataset(dataset, settings or SegmentationSettings())).run()
