"""The cohort's page, with its figures and its methods text."""

from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from anatomy.model import LENGTHS
from diffusion_metabolism.settings import CAVEAT
from studies.pictures import cohort as plots
from studies.report import findings, published
from studies.report.findings import CONDYLE_MEASURES, MEASURES_OF_REGION, PANELS, Tables, Trend
from studies.report.methods import constants_used, methods_text
from studies.report.person import write_person_page
from studies.report.standing import cohort_script, review_people
from studies.report.templating import write_page
from studies.settings import StudySettings
from tmjlab.files import write_text

__all__ = ["Heading", "write_person_page", "write_report"]

MIN_PEOPLE_PLOTTED = 2


@dataclass(frozen=True)
class Heading:
    """What a reader must know before any number."""

    stages: tuple[str, ...]
    generated_jaws: bool
    generated_model: bool
    notices: tuple[str, ...]


def write_report(tables: Tables, people: pd.DataFrame, heading: Heading, settings: StudySettings, out: Path) -> None:
    """Write report.html, methods.txt, figures/ and the cohort.js that the people's pages read."""
    reference = settings.statistics.reference
    groups, reviews, doubt = plots.GroupColours(people, reference), review_people(tables, people), _doubt(tables)
    trends = {name: findings.trends(tables, name) for name in PANELS if name in tables}
    mri_from_generated = "mri" in tables and bool(tables["mri"]["model_trained_on_generated"].any())
    note = "generated jaws" if heading.generated_jaws else "MRI model of generated images" * mri_from_generated
    methods = methods_text(tables, people, heading, settings)
    write_text(out / "methods.txt", methods)
    if reviews:
        write_text(out / "cohort.js", cohort_script(tables, reviews, groups, reference, doubt))
    write_page(
        "cohort.html",
        out / "report.html",
        title="Jaw shape, joint load and disc nutrition",
        generated=heading.generated_jaws,
        mri_from_generated=mri_from_generated,
        heading=heading,
        settings=settings,
        tables=tables,
        headcount=len(people),
        groups=people["group"].value_counts().to_dict() if "group" in people else {},
        warnings=_imbalances(people, reference),
        reviews=reviews,
        status=tables["status"].merge(people[["participant"]]) if reviews else None,  # of those not excluded
        figures=_draw_figures(tables, trends, groups, note, out / "figures"),
        differences=list(findings.differences(tables, LENGTHS + CONDYLE_MEASURES)),
        trends=trends,
        published=published,
        doubt=doubt,
        salient_counts=findings.salient_counts(tables) if "classifier_performance" in tables else None,
        measures_of_region=MEASURES_OF_REGION,
        nutrient_caveat=CAVEAT,
        methods=methods,
        constants=constants_used(tables, heading.stages, settings),
    )


def _imbalances(people: pd.DataFrame, reference: str) -> list[str]:
    if "group" not in people:
        return []
    from studies.inference.balance import imbalance_warnings

    return imbalance_warnings(people, reference)


def _doubt(tables: Tables) -> str:
    """Why the saliency maps are not to be read as risk regions, if they are not."""
    if "classifier_performance" not in tables:
        return ""
    scores = tables["classifier_performance"].set_index("model")
    if not scores["beats_chance"]["network"]:
        return "The network did not beat chance, so neither its scores nor its maps mean anything."
    if scores["auc"]["size alone"] >= scores["ci_low"]["network"]:
        return (
            "The network may see no more than size. Size has no one place on the bone, so do not read its maps as risk "
            "regions."
        )
    return ""


def _draw_figures(
    tables: Tables, trends: dict[str, list[Trend]], groups: plots.GroupColours, note: str, folder: Path
) -> dict[str, Path]:
    figures: dict[str, Path] = {}

    def path(name: str) -> Path:
        return figures.setdefault(name, folder / f"{name}.svg")

    if "classifier_performance" in tables:
        plots.draw_classifier(tables, note, path("classifier"))
    if "morphometrics" in tables and tables["morphometrics"]["participant"].nunique() >= MIN_PEOPLE_PLOTTED:
        plots.draw_groups(tables, LENGTHS, groups, note, path("lengths"))
        plots.draw_groups(tables, CONDYLE_MEASURES, groups, note, path("condyles"))
    if "pca_loadings" in tables:
        plots.draw_components(tables, groups, note, path("biplot"))
    for name, lines in trends.items():
        if len(lines[0].people) >= MIN_PEOPLE_PLOTTED:
            plots.draw_trends(lines, groups, note, path(name))
    return figures
