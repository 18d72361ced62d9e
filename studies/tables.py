"""From each person's rows to the study's tables."""

from collections.abc import Mapping, Sequence

import pandas as pd

from anatomy.model import LENGTHS
from diffusion_metabolism.results import cohort_normaliser, normalised_change_pct
from diffusion_metabolism.settings import SPECIES
from studies.inference.outcomes import CONDITIONS, OUTCOMES
from studies.inference.settings import StatisticsSettings
from studies.stages import STAGES
from studies.stages.job import Outcome

# The tables that a reader would analyse, and so wants the cohort's own columns in.
WITH_PEOPLE = (
    "morphometrics",
    "joint_forces",
    "muscle_forces",
    "contact",
    "nutrients",
    "predictions",
    "saliency_regions",
)


def gather_tables(outcomes: Sequence[Outcome]) -> dict[str, pd.DataFrame]:
    rows: dict[str, list[dict[str, object]]] = {}
    for outcome in outcomes:
        outcome.rows["status"].sort(key=lambda row: STAGES.index(str(row["stage"])))
        for name, own in outcome.rows.items():
            rows.setdefault(name, []).extend(own)
    tables = {name: pd.DataFrame(each) for name, each in rows.items()}
    if "nutrients" in tables:
        tables["nutrients"] = _with_normalised_changes(tables["nutrients"])
    return tables


def _with_normalised_changes(nutrients: pd.DataFrame) -> pd.DataFrame:
    """One normaliser for all people and loads, so that the normalised changes can be compared across both."""

    def by_species(suffix: str) -> list[dict[str, float]]:
        return nutrients[[name + suffix for name in SPECIES]].set_axis(SPECIES, axis=1).to_dict("records")

    normaliser = cohort_normaliser(by_species("_loaded_mass_share"))
    normalised = pd.DataFrame([normalised_change_pct(row, normaliser) for row in by_species("_change_pct")])
    return nutrients.join(normalised.add_suffix("_change_normalised_pct"))


def with_people(table: pd.DataFrame, people: pd.DataFrame) -> pd.DataFrame:
    """Carry the cohort's columns along. One that has the name of a result becomes `NAME_cohort`."""
    carried = people.drop(columns=["group"] if "group" in table else [])
    taken = {*table, *CONDITIONS, "joint_geometry"} - {"participant"}
    return table.merge(carried.rename(columns={name: f"{name}_cohort" for name in taken}), on="participant")


def cohort_statistics(tables: Mapping[str, pd.DataFrame], settings: StatisticsSettings) -> dict[str, pd.DataFrame]:
    if "morphometrics" not in tables or len(tables["morphometrics"]) <= 2:
        return {}
    from studies.inference.groups import compare_groups  # statsmodels takes a second to load
    from studies.inference.pca import component_tables
    from studies.inference.regressions import regress_on_shape

    shape = tables["morphometrics"]
    results = component_tables(shape, LENGTHS) | {"regressions": regress_on_shape(tables)}
    if "group" in shape and shape["group"].nunique() > 1:
        tested = [(tables[name], outcomes) for name, outcomes in OUTCOMES.items() if name in tables]
        results["group_differences"] = compare_groups(tested, settings)
    return {name: table for name, table in results.items() if not table.empty}
