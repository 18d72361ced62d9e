"""The cost of every `tmjlab cbct` command and of its Python call, at a small size and at ten times that."""

import shutil
from pathlib import Path

import cbct_cohort
import numpy as np
import pandas as pd
from timing import Job, output, time_jobs

from cbct_synthesis.evaluation import evaluate_samples
from cbct_synthesis.extraction import extract_slices, write_generated_scans
from cbct_synthesis.folders import SLICES_TABLE, beside
from cbct_synthesis.rating import REGIONS, TOP_GRADE, write_rating_page, write_rating_results
from cbct_synthesis.release import release_samples
from cbct_synthesis.runs import train_model
from cbct_synthesis.settings import SynthesisSettings
from cbct_synthesis.sources import find_sources

SEED = 23  # not the cohort's
PEOPLE, STEPS, SAMPLES, RATERS = (1, 10), (10, 100), (20, 200), (1, 10)
PEOPLE_IN_SPLIT = 10
SETTINGS = SynthesisSettings()


def scans(people: int) -> Path:
    return output("cbct generate", people) / "scans.csv"


def few_slices() -> Path:
    """The middle slices of some of the cohort's people, since encoding them all would hide the steps."""
    if not (folder := output("cbct few slices", PEOPLE_IN_SPLIT)).exists():
        rows = pd.read_csv(cbct_cohort.slices() / SLICES_TABLE).query("offset_mm == 0")
        people = rows.drop_duplicates("patient").groupby("split").head(PEOPLE_IN_SPLIT)["patient"]
        rows[rows["patient"].isin(people)].to_csv(
            shutil.copytree(cbct_cohort.slices(), folder) / SLICES_TABLE, index=False
        )
    return folder


def model() -> Path:
    return output("cbct train", STEPS[1])


def samples(count: int) -> Path:
    return output("cbct sample", count)


def key() -> Path:
    return beside(output("cbct rating-page", SAMPLES[1]), ".key.csv")


def ratings(raters: int) -> list[Path]:
    """Random grades."""
    images, rng = pd.read_csv(key())[["image"]], np.random.default_rng(SEED)
    paths = [output("cbct rater", number).with_suffix(".csv") for number in range(raters)]
    for path in paths:
        grades = {region: rng.integers(TOP_GRADE + 1, size=len(images)) for region in REGIONS}
        images.assign(rater=path.stem, **grades).to_csv(path, index=False)
    return paths


JOBS = (
    Job(
        "cbct generate",
        "people",
        PEOPLE,
        lambda n, out: ("cbct", "generate", "-n", n, "--seed", SEED, "-o", out),
        lambda n, out: write_generated_scans(n, out, SEED),
    ),
    Job(
        "cbct slices",
        "scans",
        PEOPLE,
        lambda n, out: ("cbct", "slices", scans(n), "-o", out),
        lambda n, out: extract_slices(find_sources([scans(n)]), out, SETTINGS),
    ),
    Job(
        "cbct train",
        "steps",
        STEPS,
        lambda n, out: ("cbct", "train", few_slices(), "--preset", "small", "--steps", n, "-o", out),
        lambda n, out: train_model(few_slices(), out, SynthesisSettings(preset="small", steps=n)),
    ),
    Job(
        "cbct sample",
        "samples",
        SAMPLES,
        lambda n, out: ("cbct", "sample", model(), "-n", n, "-o", out),
        lambda n, out: release_samples(model(), n, out, SETTINGS),
    ),
    Job(
        "cbct evaluate",
        "samples",
        SAMPLES,
        lambda n, out: ("cbct", "evaluate", few_slices(), samples(n), "-o", out),
        lambda n, out: evaluate_samples(few_slices(), [samples(n)], out, SETTINGS),
    ),
    Job(
        "cbct rating-page",
        "samples",
        SAMPLES,
        lambda n, out: ("cbct", "rating-page", few_slices(), samples(n), "-o", out),
        lambda n, out: write_rating_page(few_slices(), samples(n), out, SETTINGS),
    ),
    Job(
        "cbct rating-results",
        "raters",
        RATERS,
        lambda n, out: ("cbct", "rating-results", key(), *ratings(n), "-o", out),
        lambda n, out: write_rating_results(key(), ratings(n), out, SETTINGS),
    ),
)

if __name__ == "__main__":
    time_jobs(JOBS)
