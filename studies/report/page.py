"""The cohort's page, with its figures and its methods text."""

from pathlib import Path

import pandas as pd

from anatomy.model import LENGTHS
from diffusion_metabolism.settings import CAVEAT
from studies.inference.settings import StatisticsSettings
from studies.pictures import cohort as plots
from studies.report import findings, published
from studies.report.findings import CONDYLE_MEASURES, MEASURES_OF_REGION, PANELS, Tables, Trend
from studies.report.heading import Heading
from studies.report.methods import constants_used, methods_text
from studies.report.standing import cohort_script, review_people
from studies.report.templating import write_page
from studies.settings import StudySettings
from tmjlab.files import write_text

MIN_PEOPLE_PLOTTED = 2


def write_report(tables: Tables, people: pd.DataFrame, heading: Heading, settings: StudySettings, out: Path) -> None:
    """Write report.html, methods.txt, figures/ and the cohort.js that the people's pages read."""
    reference = settings.statistics.reference
    groups, reviews = plots.GroupColours(people, reference), review_people(tables, people)
    doubt = findings.saliency_doubt(tables)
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
        warnings=_warnings(tables, people, settings.statistics),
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


def _warnings(tables: Tables, people: pd.DataFrame, statistics: StatisticsSettings) -> list[str]:
    """Who is missing from the comparison of the groups, and how else the groups differ."""
    if "group" not in people:
        return []
    from studies.inference.balance import imbalance_warnings

    if "slice_mm" in (shape := tables.get("morphometrics", pd.DataFrame())):
        people = people.assign(slice_mm=people["participant"].map(shape.groupby("participant")["slice_mm"].first()))
    unknown = people.filter(["group", *statistics.covariates]).isna().sum()
    return [
        f"{count} of {len(people)} people have no {column}, and are left out of the group differences."
        for column, count in unknown[unknown > 0].items()
    ] + imbalance_warnings(people, statistics.reference, statistics.covariates)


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
