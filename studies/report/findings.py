"""This study's counterpart of each result of Sun et al. 2024. Every fit is read from the study's own tables."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from anatomy.model import LENGTHS
from studies.inference.outcomes import NUTRIENT_CHANGES, basis_of, person_means, split_by_condition
from studies.report.published import GROUP_DIFFERENCES, TRENDS, Finding

type Tables = Mapping[str, pd.DataFrame]

CONDYLE_MEASURES = ("condyle_area_mm2", "condyle_flatness")
# For each table: the outcomes and the measures of shape that the paper plots against each other.
PANELS = {
    "joint_forces": (("joint_force_n",), LENGTHS),
    "nutrients": (NUTRIENT_CHANGES, ("length_3d_mm",)),
    "contact": (("mean_energy_density_mpa", "contact_area_mm2"), CONDYLE_MEASURES),
}
# The measures that describe each region. The report leads from a salient region to them.
MEASURES_OF_REGION = {
    "condyle": CONDYLE_MEASURES,
    "ramus": ("ramus_width_mm", "ramus_height_mm"),
    "chin": ("length_3d_mm", "length_2d_mm"),
    "body": ("length_2d_mm",),
    "coronoid": (),
}
LOADS_SHOWN = 3


@dataclass(frozen=True, eq=False)
class Trend:
    outcome: str
    predictor: str
    load_n: float
    load_kind: str  # such as "incisor bite"
    basis: str
    people: pd.DataFrame  # each person's mean outcome and predictor
    fit: Mapping[str, Any] | None  # the row of regressions.csv
    published: Finding | None

    @property
    def verdict(self) -> str:
        if (
            self.published
            and "generic" in self.basis
            and (self.outcome in NUTRIENT_CHANGES or self.predictor == "condyle_area_mm2")
        ):
            return "not comparable: generic disc"  # we scale it to the condyle, which makes these trends by itself
        return verdict(self.fit["slope"], self.fit["p_value"], self.published) if self.fit else "not fitted"


def trends(tables: Tables, name: str) -> list[Trend]:
    """Of one table in PANELS, at its least, middle and greatest load."""
    table, kind = tables[name], "bite"
    if name == "contact" and (constant := table["load_case"] == "constant").any():
        table, kind = table[constant], "on the joint"
    elif "bite_point" in table:
        kind = f"{table['bite_point'].iloc[0]} bite"
    load = "load_n" if name == "contact" else "bite_force_n"
    loads_n = np.unique(table[load])
    table = table[table[load].isin(loads_n[np.linspace(0, len(loads_n) - 1, LOADS_SHOWN).astype(int)])]
    fits = {(row["outcome"], row["predictor"]): row for row in _rows(tables, "regressions")}
    comparable = name != "contact" or kind == "on the joint"
    outcomes, predictors = PANELS[name]
    found = []
    for predictor in predictors:
        shape = tables["morphometrics"][["participant", "side", predictor]]
        for label, outcome, part in split_by_condition(table, outcomes):
            load_n = float(part[load].iloc[0])
            people = person_means(part[["participant", "side", outcome]].merge(shape).dropna(), [predictor, outcome])
            published = TRENDS.get((outcome, predictor, load_n)) if comparable else None
            fit = fits.get((label, predictor))
            found.append(Trend(outcome, predictor, load_n, kind, basis_of(part), people, fit, published))
    return sorted(found, key=lambda each: (outcomes.index(each.outcome), predictors.index(each.predictor), each.load_n))


def differences(tables: Tables, measures: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Rows of group_differences.csv, each with the paper's finding."""
    for row in _rows(tables, "group_differences"):
        if row["measure"] in measures:
            published = GROUP_DIFFERENCES[row["measure"]]
            yield row | {"published": published, "verdict": verdict(row["estimate"], row["p_value"], published)}


def verdict(estimate: float, p_value: float, published: Finding | None) -> str:
    """By the paper's own rule: P < 0.05, uncorrected."""
    if pd.isna(p_value):
        return "not fitted"
    if published is None:
        return ""
    if p_value >= 0.05:
        return "not seen here" if published.significant else "seen in neither"
    if not published.significant:
        return "seen only here"
    return "same direction" if estimate * published.sign > 0 else "opposite direction"


def salient_counts(tables: Tables) -> pd.DataFrame:
    """For each region: in how many cases, and how many others, it stands out on either side."""
    marked = tables["saliency_regions"].pivot_table("salient", "participant", "region", aggfunc="any")
    is_case = tables["predictions"].set_index("participant")["is_case"].reindex(marked.index).astype(bool)
    return pd.DataFrame({"cases": marked[is_case].sum(), "others": marked[~is_case].sum()}).astype(int)


def saliency_doubt(tables: Tables) -> str:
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


def _rows(tables: Tables, name: str) -> list[dict[Any, Any]]:
    return tables[name].to_dict("records") if name in tables else []
