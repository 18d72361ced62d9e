"""Train the three generative models on generated people, and score their samples.

./run python benchmarks/cbct_models.py [small|paper] [--steps N] [--samples N]

It leaves the models in PRESET-MODEL, and a sheet of samples in cbct_PRESET.jpg. A run of the preset as it stands also
puts that sheet in docs/images.
"""

import argparse
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory

import cbct_cohort
import torch
from timing import require_gpu, table

from cbct_synthesis.evaluation import REAL, evaluate_samples
from cbct_synthesis.folders import GENERATED, read_samples, read_slices, write_sheet
from cbct_synthesis.release import release_samples
from cbct_synthesis.settings import VIEWS, SynthesisSettings

MODELS = {"diffusion": "Diffusion", "cvae": "cVAE", "cdcgan": "cDCGAN"}
ON_SHEET = 8
IMAGES = Path(__file__).resolve().parents[1] / "docs" / "images"


def draw_sheet(slices: Path, samples: list[Path], path: Path) -> None:
    """Slices of different held-out people, and each model's first samples."""
    sets = {folder.name: read_samples(folder) for folder in samples}
    held_out = read_slices(slices, sets[samples[0].name].pixels.shape[-1]).where(split="test")
    rows = []
    for view in VIEWS:
        real = held_out.where(view=view).pixels
        rows.append((f"Held-out slices, {view}", real[:: len(real) // ON_SHEET][:ON_SHEET]))
        rows += [(f"{name}, {view}", images.where(view=view).pixels[:ON_SHEET]) for name, images in sets.items()]
    write_sheet(path, rows, GENERATED)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("preset", nargs="?", default="small", choices=["small", "paper"])
    parser.add_argument("--steps", type=int, help="by default the preset's")
    parser.add_argument("--samples", type=int, default=240)
    given, on_gpu = parser.parse_args(), torch.cuda.is_available()
    if given.preset == "paper":
        require_gpu()
    chosen = {"preset": given.preset} | ({"steps": given.steps} if given.steps else {})
    slices, sheet, withheld = cbct_cohort.slices(), Path(f"cbct_{given.preset}.jpg"), []
    with TemporaryDirectory(dir=".") as work:
        samples = [Path(work, name) for name in MODELS.values()]
        for kind, folder in zip(MODELS, samples, strict=True):
            model = cbct_cohort.model(SynthesisSettings.model_validate(chosen | {"model": kind}))
            withheld.append(
                f"{folder.name} {release_samples(model, given.samples, folder, SynthesisSettings()).withheld}"
            )
        scores = evaluate_samples(slices, samples, Path(work, "scores"), SynthesisSettings())
        draw_sheet(slices, samples, sheet)
    if not given.steps:
        shutil.copy(sheet, IMAGES)

    table(
        ("View", "Model", "FID", "KID ± SE", "Precision", "Recall", "View agreement", "Samples / held-out slices"),
        (
            (
                row.view.capitalize(),
                "Training slices" if row.samples == REAL else row.samples,
                f"{row.fid:,.0f}",
                f"{row.kid:.1f} ± {row.kid_se:.1f}",
                *(f"{share:.2f}" for share in (row.precision, row.recall, row.view_agreement)),
                f"{row.n_samples} / {row.n_test}",
            )
            for view in VIEWS
            for row in scores[scores["view"] == view].itertuples()
        ),
    )
    print(
        f"The `{given.preset}` preset{f', for {given.steps:,} steps' if given.steps else ''}, on "
        f"{torch.cuda.get_device_name() if on_gpu else 'the CPU'}. Encoder: {scores['encoder'][0]}. "
        f"Withheld as near-copies, of {given.samples} samples each: {', '.join(withheld)}."
    )


if __name__ == "__main__":
    main()
