"""What a study tests, and under which conditions."""

from collections.abc import Iterator, Sequence

import pandas as pd

from anatomy.model import LENGTHS

SHAPE_MEASURES = (*LENGTHS, "condyle_area_mm2", "condyle_flatness")
NUTRIENT_CHANGES = tuple(f"{name}_change_pct" for name in ("oxygen", "glucose", "lactate", "atp"))
# What a study tests in each of its tables: the outcomes of Sun et al. 2024.
OUTCOMES = {
    "morphometrics": SHAPE_MEASURES,
    "joint_forces": ("joint_force_n", "moment_arm_ratio"),
    "contact": ("contact_area_mm2", "mean_energy_density_mpa"),
    "nutrients": NUTRIENT_CHANGES,
}
# Rows that differ in one of these describe different experiments, and are never pooled.
CONDITIONS = ("bite_point", "bite_force_n", "load_case", "load_n")
# What a row's numbers rest on, where that may be measured in one person and generic in the next. Each has its noun.
BASES = {"joint_geometry": "joint", "attachments": "attachments", "activation": "activation"}


def basis_of(rows: pd.DataFrame) -> str:
    """Which anatomy behind these rows was measured, and which was generic or estimated."""
    kinds = {noun: " or ".join(rows[column].dropna().unique()) for column, noun in _bases_in(rows).items()}
    named = (f"{kind} {noun}" for noun, kind in kinds.items() if kind not in ("", "least squares"))
    return "; ".join(named).replace("measured_disc", "measured-disc").replace("from EMG", "recorded")


def basis_terms(rows: pd.DataFrame) -> pd.DataFrame:
    """A column of the design for each basis but the first, so that no generic disc is set against a measured one."""
    basis = sum((rows[column].fillna("") + " " for column in _bases_in(rows)), pd.Series("", rows.index))
    return pd.get_dummies(basis, prefix="basis", drop_first=True, dtype=float)


def _bases_in(rows: pd.DataFrame) -> dict[str, str]:
    """A numeric column of such a name is one of the user's measures."""
    return {
        name: noun for name, noun in BASES.items() if name in rows and not pd.api.types.is_numeric_dtype(rows[name])
    }


def split_by_condition(table: pd.DataFrame, measures: Sequence[str]) -> Iterator[tuple[str, str, pd.DataFrame]]:
    """Each measure at each load: its label, its column and its rows."""
    conditions = [name for name in CONDITIONS if name in table]
    for measure in measures:
        if not conditions:
            yield measure, measure, table
            continue
        for values, part in table.groupby(conditions, sort=False, dropna=False):
            words = (f"{value:g} N" if isinstance(value, float | int) else str(value) for value in values)
            yield f"{measure} ({', '.join(words)})", measure, part


def person_means(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The mean of both sides. A person with only one is left out, since the sides differ widely in a molar bite."""
    by_person = rows.groupby("participant")
    return by_person[columns].mean()[by_person.size() == 2]
