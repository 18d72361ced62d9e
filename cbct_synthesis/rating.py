"""The visual Turing test: a blinded page with its key beside it, and the analysis of the raters' files."""

import base64
import secrets
from collections.abc import Sequence
from importlib.resources import files
from pathlib import Path

import numpy as np
import pandas as pd
from jinja2 import Template
from scipy import stats

from anatomy.model import Floats, Indices
from cbct_synthesis import folders
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import InputError
from tmjlab.files import write_text
from tmjlab.tables import read_table, write_table

PAGE = "rating.html"
REGIONS = ("condyle", "joint")
TOP_GRADE = 10
ID_LETTERS, ID_LENGTH = "bcdfghjkmnpqrstvwxz", 10  # a spreadsheet takes these for no number, date or word
EVERYONE = "(mean of raters)"
LEAST_IMAGES = 5  # of each kind
UPPER_QUANTILE = 0.975
KEY_COLUMNS = ["image", "kind", "view", "patient"]
SHOWN = ("image_px", "data")  # columns of the key that say what the raters saw


def write_rating_page(
    slices: Path, samples: Path, folder: Path, settings: SynthesisSettings, key: Path | None = None
) -> Path:
    """Equal numbers of samples and of held-out slices for each view. Returns the key's path.

    Both kinds get one size, random mirroring, and PNGs of one length with no metadata. No seed can replay the order.
    """
    folders.require_unused(folder)
    key = folders.key_path(folder, key)
    synthetic = folders.read_samples(samples)
    real = folders.read_slices(slices, synthetic.pixels.shape[-1])
    folders.require_same_split(real, slices, samples)
    rng = np.random.default_rng(secrets.randbits(128))
    shown, listed = [], []
    for view in synthetic.rows["view"].unique():
        kinds = {"real": real.where(split="test", view=view), "synthetic": synthetic.where(view=view)}
        count = min(settings.rated_images, *(len(each.rows) for each in kinds.values()))
        if count < LEAST_IMAGES or kinds["real"].rows["patient"].nunique() < folders.LEAST_TEST_PATIENTS:
            raise InputError(
                f"{slices} and {samples}: need {LEAST_IMAGES} {view} test slices of {folders.LEAST_TEST_PATIENTS} "
                "patients, and as many samples. Add more."
            )
        picked = [(kind, each, index) for kind, each in kinds.items() for index in _spread(each.rows, rng)[:count]]
        for position in rng.permutation(len(picked)):
            kind, images, index = picked[position]
            name = "".join(secrets.choice(ID_LETTERS) for _ in range(ID_LENGTH))
            png = folders.png(images.pixels[index][:, :: rng.choice([1, -1])], compress=False)
            shown.append({"id": name, "view": view, "png": base64.b64encode(png).decode()})
            row = images.rows.loc[index]
            listed.append(
                {"image": name, "kind": kind, "view": view, "file": row["file"], "patient": row.get("patient")}
            )
    data = "generated" if real.generated or synthetic.generated else "scans"
    folders.write_key(pd.DataFrame(listed).assign(image_px=real.pixels.shape[-1], data=data), key)
    template = Template(files("cbct_synthesis").joinpath(PAGE).read_text(encoding="utf-8"), autoescape=True)
    write_text(folder / PAGE, template.render(images=shown, regions=REGIONS, top_grade=TOP_GRADE))
    return key


def _spread(rows: pd.DataFrame, rng: np.random.Generator) -> pd.Index:
    """A random order in which no patient comes twice before all came once: raters would notice a repeated joint."""
    shuffled = rows.sample(frac=1, random_state=rng)
    return shuffled.groupby("patient" if "patient" in rows else "file").cumcount().sort_values(kind="stable").index


def read_ratings(key: Path, paths: Sequence[Path]) -> pd.DataFrame:
    """A row for each rater and image, with the key's columns. Every rater must have rated every image."""
    cells = read_table(key, KEY_COLUMNS).cells.filter([*KEY_COLUMNS, *SHOWN])
    cells[["kind", "view"]] = cells[["kind", "view"]].map(str.casefold)
    counts, answers = pd.crosstab(cells["view"], cells["kind"]), cells.set_index("image")
    spoilt = cells["image"].duplicated() | ((cells["kind"] == "real") & (cells["patient"] == ""))
    if list(counts) != ["real", "synthetic"] or counts.min(axis=None) < LEAST_IMAGES or spoilt.any():
        raise InputError(f"{key.name}: not a whole key. Give the file that `tmjlab cbct rating-page` wrote.")
    parts: dict[str, pd.DataFrame] = {}
    for path in paths:
        table = read_table(path, ["rater", "image", *REGIONS])
        rows = table.cells[["rater", "image"]].assign(**{region: table.numbers(region) for region in REGIONS})
        grades = rows[list(REGIONS)]
        for bad, cause in (
            (~rows["image"].isin(answers.index), f"the image is not in {key.name}. Give the key of the rated page"),
            (
                ~((grades >= 0) & (grades <= TOP_GRADE)).all(axis=1),
                f"needs two grades from 0 to {TOP_GRADE}. Fill them in",
            ),
            (rows["rater"] == "", "the rater is empty. Fill it in"),
            (rows.duplicated(["rater", "image"]), "the image is rated twice. Keep one row"),
        ):
            if bad.any():
                raise InputError(f"{path.name}, row {bad.idxmax()}: {cause}.")
        if rows.empty:
            raise InputError(f"{path.name}: holds no ratings. Save it again from the page.")
        for rater, own in rows.groupby("rater"):
            if rater in parts or rater == EVERYONE:
                raise InputError(f"{path.name}: the rater {rater!r} came before. Give each rater one file and name.")
            if len(own) < len(answers):
                raise InputError(
                    f"{path.name}: {rater!r} rated {len(own)} of {len(answers)} images. Finish the page under one name."
                )
            parts[str(rater)] = own
    return pd.concat(parts.values()).join(answers, on="image")


def analyse_ratings(ratings: pd.DataFrame, settings: SynthesisSettings) -> pd.DataFrame:
    """For each view and region: the raters together, then each alone. An image counts once, however many rated it."""
    means = ratings.groupby(KEY_COLUMNS, as_index=False)[list(REGIONS)].mean().assign(rater=EVERYONE)
    everything = pd.concat([means, ratings.sort_values(["rater", "image"])])
    rows = []
    for (rater, view), own in everything.groupby(["rater", "view"], sort=False):
        synthetic, real = (own[own["kind"] == kind] for kind in ("synthetic", "real"))
        patients = pd.factorize(real["patient"])[0]
        for region in REGIONS:
            found = compare_grades(synthetic[region].to_numpy(), real[region].to_numpy(), settings, patients)
            rows.append({"rater": rater, "view": view, "region": region} | found)
    return pd.DataFrame(rows).assign(**ratings.filter(SHOWN).iloc[0])


def compare_grades(
    synthetic: Floats, real: Floats, settings: SynthesisSettings, patients: Indices | None = None
) -> dict[str, float]:
    """Synthetic minus real. It is non-inferior if the 95% interval lies wholly above minus the margin.

    `patients` numbers each real image's patient, from 0. By default each image has its own.
    """
    rng, draws = np.random.default_rng(settings.seed), settings.bootstrap_draws
    patients = np.arange(len(real)) if patients is None else patients
    errors = _errors(synthetic, np.arange(len(synthetic)), draws, rng) - _errors(real, patients, draws, rng)
    difference = synthetic.mean() - real.mean()
    low, high = difference + np.quantile(errors, [1 - UPPER_QUANTILE, UPPER_QUANTILE])
    test = stats.mannwhitneyu(synthetic, real)
    return {
        "n_real": len(real),
        "real_patients": patients.max() + 1,
        "n_synthetic": len(synthetic),
        "mean_real": real.mean(),
        "mean_synthetic": synthetic.mean(),
        "difference": difference,
        "ci_low": low,
        "ci_high": high,
        "mann_whitney_u": test.statistic,
        "p_value": test.pvalue if np.ptp(np.r_[synthetic, real]) else 1.0,  # SciPy gives NaN where all grades tie
        "margin": settings.margin_grades,
        "non_inferior": low > -settings.margin_grades,
    }


def _errors(grades: Floats, patients: Indices, draws: int, rng: np.random.Generator) -> Floats:
    """Bootstrap errors of the mean. One patient's slices get like grades, so whole patients are drawn.

    A bootstrap of a few is too narrow, so it is widened to Student's interval. One patient gives NaN.
    """
    sums, counts = np.bincount(patients, grades), np.bincount(patients)
    drawn = rng.integers(len(sums), size=(draws, len(sums)))
    freedom = len(sums) - 1 or np.nan
    widening = (len(sums) / freedom) ** 0.5 * stats.t.ppf(UPPER_QUANTILE, freedom) / stats.norm.ppf(UPPER_QUANTILE)
    return widening * (sums[drawn].sum(axis=1) / counts[drawn].sum(axis=1) - grades.mean())


def write_rating_results(key: Path, paths: Sequence[Path], folder: Path, settings: SynthesisSettings) -> pd.DataFrame:
    folders.require_unused(folder)
    write_table(table := analyse_ratings(read_ratings(key, paths), settings), folder / "turing_test.csv")
    return table
