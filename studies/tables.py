"""From each person's rows to the study's tables."""

from collections.abc import Iterable, Mapping
from importlib import import_module
from itertools import batched

import pandas as pd

from anatomy.model import LENGTHS
from diffusion_metabolism.results import cohort_normaliser, normalised_change_pct
from diffusion_metabolism.settings import SPECIES
from studies.inference.outcomes import BASES, CONDITIONS, OUTCOMES
from studies.inference.settings import StatisticsSettings
from studies.stages import JOINT_STAGES
from studies.store import Kept, Rows, Store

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
BATCH_PEOPLE = 50


def gather_tables(people: Iterable[Rows]) -> dict[str, pd.DataFrame]:
    """A few people at a time, since a row takes ten times the memory of its place in a table."""
    parts: dict[str, list[pd.DataFrame]] = {}
    for batch in batched(people, BATCH_PEOPLE):
        for name, rows in joined(batch).items():
            parts.setdefault(name, []).append(pd.DataFrame(rows))
    tables = {name: pd.concat(each, ignore_index=True).infer_objects() for name, each in parts.items()}
    for name in tables.keys() & JOINT_STAGES:
        tables[name] = _with_basis_of_bite(tables[name], tables["joint_forces"])
    if "nutrients" in tables:
        tables["nutrients"] = _with_normalised_changes(tables["nutrients"])
    return tables


def joined(parts: Iterable[Rows]) -> Rows:
    rows: Rows = {}
    for part in parts:
        for name, own in part.items():
            rows.setdefault(name, []).extend(own)
    return rows


def _with_basis_of_bite(joints: pd.DataFrame, forces: pd.DataFrame) -> pd.DataFrame:
    """A joint under its own force rests on all that the force does. Under a constant load it does not."""
    of_person = forces.drop_duplicates("participant").set_index("participant")
    bitten = (
        joints["participant"].mask(joints["load_case"] == "constant")
        if "load_case" in joints
        else joints["participant"]
    )
    return joints.assign(**{column: bitten.map(of_person[column]) for column in BASES if column in of_person})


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
    taken = {*table, *CONDITIONS, *BASES} - {"participant"}
    return table.merge(carried.rename(columns={name: f"{name}_cohort" for name in taken}), on="participant")


def cohort_statistics(
    tables: Mapping[str, pd.DataFrame], settings: StatisticsSettings, store: Store
) -> dict[str, Kept]:
    """Each result is kept by the rows and columns that it is given."""
    if len(shape := tables.get("morphometrics", pd.DataFrame())) <= 2:
        return {}
    tested = {name: tables[name] for name in OUTCOMES if name in tables}
    results = {
        "pca": _kept(store, "pca.component_tables", shape[["participant", *LENGTHS]], LENGTHS),
        "regressions": _kept(store, "regressions.regress_on_shape", tested),
    }
    if "group" in shape and shape["group"].nunique() > 1:
        grouped = [(table.dropna(subset="group"), OUTCOMES[name]) for name, table in tested.items()]
        results["group_differences"] = _kept(store, "groups.group_tables", grouped, settings)
    return results


def _kept(store: Store, function: str, *arguments: object) -> Kept:
    """The function is imported only if it has to run, since statsmodels takes a second to load."""
    module, _, name = f"studies.inference.{function}".rpartition(".")
    return store.keep([module], (name, arguments), lambda _: getattr(import_module(module), name)(*arguments))


def tables_of(results: Mapping[str, Kept]) -> dict[str, pd.DataFrame]:
    """A result is one table, which takes its name, or several."""
    tables: dict[str, pd.DataFrame] = {}
    for name, kept in results.items():
        tables |= result if isinstance(result := kept.result(), dict) else {name: result}
    return {name: table for name, table in tables.items() if not table.empty}
