"""Gather a study's tables and pictures, and fill the template."""

import base64
import io
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import jinja2
import pandas as pd
from PIL import Image

from diffusion_metabolism.settings import CAVEAT
from studies.folder import participant_folder
from studies.pictures import cohort as plots
from studies.report.wording import cell_text, title_of
from studies.settings import StudySettings
from tmjlab import __version__
from tmjlab.files import atomic_path
from tmjlab.settings import list_constants

# The measures that describe each region. The report leads from a salient region to them.
MEASURES_OF_REGION = {
    "condyle": ("condyle_area_mm2", "condyle_flatness"),
    "ramus": ("ramus_width_mm", "ramus_height_mm"),
    "chin": ("length_3d_mm", "length_2d_mm"),
    "body": ("length_2d_mm",),
    "coronoid": (),
}
SETTINGS_OF_STAGE = {"measure": "anatomy", "classify": "classifier", "stats": "statistics"}
OWN_TABLES = (
    "status",
    "checks",
    "morphometrics",
    "joint_forces",
    "contact",
    "nutrients",
    "predictions",
    "saliency_regions",
)


@dataclass(frozen=True)
class Heading:
    """What a reader must know before any number."""

    stages: tuple[str, ...]
    generated_jaws: bool
    generated_model: bool
    notices: tuple[str, ...]


@dataclass(frozen=True, eq=False)
class Person:
    name: str
    group: str
    rows: Mapping[str, list[dict[str, object]]]  # by table
    pictures: Mapping[str, Path]


def write_report(
    tables: Mapping[str, pd.DataFrame], people: pd.DataFrame, heading: Heading, settings: StudySettings, out: Path
) -> None:
    """Also writes the cohort's plots to `figures/`."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("studies.report"), autoescape=True, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters.update(title_of=title_of, cell=cell_text, embedded=_data_uri)
    reference = settings.statistics.reference
    sections = {"protocol", "statistics", *(SETTINGS_OF_STAGE.get(stage, stage) for stage in heading.stages)}
    page = environment.get_template("report.html").stream(
        heading=heading,
        version=__version__,
        nutrient_caveat=CAVEAT,
        settings=settings,
        tables=tables,
        groups=people["group"].value_counts().to_dict() if "group" in people else {},
        headcount=len(people),
        warnings=_imbalances(people, reference),
        figures=_draw_figures(tables, plots.GroupColours(people, reference), out / "figures"),
        people=list(_people(tables, people, out)),
        measures_of_region=MEASURES_OF_REGION,
        reference_means=_reference_means(tables, reference),
        constants=[each for each in list_constants(settings) if each.key.split(".")[0] in sections],
    )
    with atomic_path(out / "report.html") as partial:
        page.dump(str(partial), encoding="utf-8")


def _imbalances(people: pd.DataFrame, reference: str) -> list[str]:
    if "group" not in people:
        return []
    from studies.inference.balance import imbalance_warnings

    return imbalance_warnings(people, reference)


def _reference_means(tables: Mapping[str, pd.DataFrame], reference: str) -> Mapping[str, float]:
    shape = tables.get("morphometrics")
    if shape is None or "group" not in shape or not (shape["group"] == reference).any():
        return {}
    return shape[shape["group"] == reference].mean(numeric_only=True).to_dict()


def _draw_figures(tables: Mapping[str, pd.DataFrame], groups: plots.GroupColours, folder: Path) -> dict[str, Path]:
    if len(tables.get("morphometrics", ())) > 2:
        plots.draw_shape(tables["morphometrics"], groups, folder / "shape.svg")
        if "joint_forces" in tables:
            plots.draw_mechanisms(tables, groups, folder / "mechanisms.svg")
    if "pca_loadings" in tables:
        plots.draw_biplot(tables["pca_loadings"], tables["pca_scores"], groups, folder / "biplot.svg")
    if "classifier_performance" in tables:
        plots.draw_classifier(tables, folder / "classifier.svg")
    return {path.stem: path for path in folder.glob("*.svg")}


def _people(tables: Mapping[str, pd.DataFrame], people: pd.DataFrame, out: Path) -> Iterator[Person]:
    if "status" not in tables:
        return
    rows: dict[str, dict[str, list[dict[str, object]]]] = {
        name: {table: [] for table in OWN_TABLES} for name in people["participant"]
    }
    for table in tables.keys() & OWN_TABLES:
        for row in tables[table].to_dict("records"):
            rows[row["participant"]][table].append(row)
    for person in people.to_dict("records"):
        name = person["participant"]
        pictures = {path.stem: path for path in (out / participant_folder(name)).glob("*.png")}
        yield Person(name, cell_text(person.get("group")), rows[name], pictures)


def _data_uri(path: Path) -> str:
    if path.suffix == ".svg":
        return f"data:image/svg+xml;base64,{base64.b64encode(path.read_bytes()).decode()}"
    smaller = io.BytesIO()
    with Image.open(path) as picture:
        picture.convert("RGB").save(smaller, "webp", quality=85, method=1)
    return f"data:image/webp;base64,{base64.b64encode(smaller.getvalue()).decode()}"
