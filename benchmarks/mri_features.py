"""What computing the frozen features once saves, against encoding each batch at its step. CPU time, one thread.

On 20 hippocampus volumes, the two kinds of step alternate on the same batches. Both are scaled to the default epochs.
"""

import time
from collections import defaultdict
from dataclasses import replace

import torch
from timing import public_data, table

from segmentation.batches import Slices
from segmentation.datasets import read_dataset
from segmentation.preparation import prepare
from segmentation.settings import SegmentationSettings
from segmentation.training import Trainer, encode_dataset

STEPS = 30


def main() -> None:
    settings, whole = SegmentationSettings(device="cpu"), read_dataset(public_data() / "hippocampus")
    torch.set_num_threads(1)
    dataset = replace(whole, scans=whole.scans[:20])
    start = time.process_time()
    data = encode_dataset(dataset, settings)
    once_s = time.process_time() - start
    trainer, encoder = Trainer(data), data.encoder
    stacks = [prepare(scan.image, data.preparation, settings) for scan in dataset.scans]
    triples = [stack[(torch.arange(-1, 2) + n).clamp(0, len(stack) - 1)] for stack in stacks for n in range(len(stack))]
    assert encoder
    assert len(triples) == len(trainer.slices)

    def encoded_now(drawn: list[int]) -> list[Slices]:
        """Slices of one size pass through the encoder together, each with its two neighbours."""
        sizes = defaultdict(list)
        for number in drawn:
            sizes[triples[number].shape].append(number)
        fresh = []
        for numbers in sizes.values():
            images = torch.cat([triples[number] for number in numbers])
            features = encoder.features(images, data.preparation.stride_px, range(1, len(images), 3), neighbours=True)
            fresh += [
                replace(trainer.slices[n], features=each) for n, each in zip(numbers, features.split(1), strict=True)
            ]
        return fresh

    total = settings.epochs * len(triples) // settings.batch_size
    sources = {"once": lambda drawn: [trainer.slices[number] for number in drawn], "every step": encoded_now}
    step_s = dict.fromkeys(sources, 0.0)
    for step in range(-3, STEPS):  # the first three only warm the kernels up
        drawn = torch.randint(len(triples), [settings.batch_size]).tolist()
        for name, source in sources.items():
            start = time.process_time()
            trainer.step(source(drawn), abs(step) * total // STEPS)
            step_s[name] += (step >= 0) * (time.process_time() - start) / STEPS
    cached_s, fresh_s = once_s + total * step_s["once"], total * step_s["every step"]
    rows = [
        ("Once", f"{1000 * step_s['once']:.0f} ms", f"{cached_s:.0f} s", f"{fresh_s / cached_s:.1f}"),
        ("At every step", f"{1000 * step_s['every step']:.0f} ms", f"{fresh_s:.0f} s", 1),
    ]
    table(("Features are computed", "A step", f"All {total:,} steps, with the encoding", "Ratio"), rows)


if __name__ == "__main__":
    main()
