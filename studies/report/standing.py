"""Where each person stands in the cohort, and whom to check first."""

import json
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from studies.inference.outcomes import OUTCOMES, SHAPE_MEASURES, person_means
from studies.pictures.cohort import GroupColours
from studies.report.findings import Tables
from studies.report.templating import folder_url
from studies.report.wording import cell_text, title_of

MIN_PEOPLE_FOR_SPREAD = 8
MAD_TO_SD = 1.4826  # of a normal distribution


@dataclass
class Review:
    """What there is to check in one person."""

    name: str
    group: str
    failures: list[dict[str, Any]] = field(default_factory=list)  # rows of status.csv
    flags: list[str] = field(default_factory=list)
    oddest_measure: str = ""
    oddest_sd: float = 0.0  # from the cohort's median


def review_people(tables: Tables, people: pd.DataFrame) -> list[Review]:
    """Worst first: failures, then the most flags, then the shape that lies farthest from the cohort's."""
    if "status" not in tables:
        return []
    reviews = {
        row["participant"]: Review(row["participant"], cell_text(row.get("group"))) for row in people.to_dict("records")
    }
    for row in tables["status"].query("status == 'failed'").to_dict("records"):
        reviews[row["participant"]].failures.append(row)
    if "checks" in tables:
        for row in tables["checks"].query("kind == 'flag'").to_dict("records"):
            reviews[row["participant"]].flags.append(row["message"])
    if "morphometrics" in tables and tables["morphometrics"]["participant"].nunique() >= MIN_PEOPLE_FOR_SPREAD:
        # Median and MAD, so that a misplaced landmark cannot hide by widening the spread.
        shape = tables["morphometrics"].set_index("participant")[list(SHAPE_MEASURES)]
        gaps = shape - shape.median()
        spreads = MAD_TO_SD * gaps.abs().median()
        for (name, measure), gap_sd in (gaps / spreads[spreads > 1e-9]).stack().dropna().items():
            if abs(gap_sd) > abs(reviews[name].oddest_sd):
                reviews[name].oddest_measure, reviews[name].oddest_sd = measure, gap_sd
    return sorted(reviews.values(), key=lambda each: (not each.failures, -len(each.flags), -abs(each.oddest_sd)))


def cohort_script(tables: Tables, reviews: list[Review], groups: GroupColours, reference: str, doubt: str) -> str:
    """cohort.js, which every person's page reads. So a change in one person leaves the others' pages as they are."""
    names = [each.name for each in reviews]
    group_of = groups.group_of[names]
    measures = []
    for name, outcomes in OUTCOMES.items():
        if name not in tables:
            continue
        table, condition = tables[name], ""
        if name == "contact":
            table = table[table["load_case"] == "bite"].rename(columns={"load_n": "bite_force_n"})
        if name != "morphometrics":
            strongest_n = table["bite_force_n"].max()
            table, condition = table[table["bite_force_n"] == strongest_n], f", {strongest_n:g} N bite"
        for measure, values in person_means(table, list(outcomes)).reindex(names).items():
            measures.append(
                {
                    "key": measure,
                    "title": title_of(str(measure)) + condition,
                    "values": [None if pd.isna(value) else float(f"{value:.6g}") for value in values],
                    "reference_mean": cell_text(float(values[group_of == reference].mean())),
                }
            )
    cohort = {
        "names": names,
        "folders": [folder_url(name) for name in names],
        "groups": list(groups.colours.items()),
        "group_of": group_of.tolist(),
        "reference": reference,
        "measures": measures,
        "classifier_doubt": doubt,
    }
    return f"showCohort({json.dumps(cohort, separators=(',', ':'))});\n"
