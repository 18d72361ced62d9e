"""What a study tests, and under which conditions."""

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


def basis_of(rows: pd.DataFrame) -> str:
    """Which anatomy behind these rows was measured, and which was generic or estimated."""
    for column, noun in (("joint_geometry", "joint"), ("attachments", "attachments")):
        if column in rows:
            return f"{' or '.join(rows[column].unique())} {noun}".replace("measured_disc", "measured-disc")
    return ""


def person_means(rows: pd.DataFrame, columns: list[str]) -> pd.DataFrame:
    """The mean of both sides. A person with only one is left out, since the sides differ widely in a molar bite."""
    by_person = rows.groupby("participant")
    return by_person[columns].mean()[by_person.size() == 2]
