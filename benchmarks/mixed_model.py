"""The mixed model's false-positive rate on null tables, and its agreement with R's nlme."""

import io
import shutil
import subprocess

import numpy as np
import pandas as pd
import timing

from studies.inference.groups import group_tables
from studies.inference.settings import StatisticsSettings

TABLES, COMPARED = 1000, 100
NLME = """
tables <- read.csv(file("stdin")); tables$group <- relevel(factor(tables$group), "control")
for (table in split(tables, tables$table)) {
  fit <- nlme::lme(value ~ group + age + sex + side, random = ~ 1 | participant, data = table, method = "REML")
  cat(sprintf("%.12g", summary(fit)$tTable["groupcase", c(1, 2, 5)]), "\\n")
}
"""


def null_table(rng: np.random.Generator) -> pd.DataFrame:
    """12 to 104 people; the spread between people is 0 to 5 times that between sides; one side in ten is missing."""
    people = 2 * int(rng.choice([6, 10, 20, 52]))
    between = rng.choice([0, 0.3, 1, 3, 5]) * rng.normal(size=people)
    table = pd.DataFrame(
        {
            "participant": range(people),
            "group": ["control", "case"] * (people // 2),
            "age": rng.uniform(18, 70, people),
            "sex": ["female", "female", "male", "male"] * (people // 4),
            "value": 120 + between,
        }
    )
    right = table[rng.random(people) > 0.1].assign(side="right")
    table = pd.concat([table.assign(side="left"), right], ignore_index=True)
    return table.assign(value=table["value"] + rng.normal(size=len(table)))


def fitted(tables: list[pd.DataFrame], *covariates: str) -> pd.DataFrame:
    settings = StatisticsSettings(covariates=covariates)
    return group_tables([(each, ["value"]) for each in tables], settings)["group_differences"]


def main() -> None:
    if not shutil.which("Rscript"):
        timing.skip("Rscript is not on PATH")
    rng = np.random.default_rng(0)
    tables = [null_table(rng) for _ in range(TABLES)]
    p_values = fitted(tables)["p_value"]
    rejected = (p_values < 0.05).mean()

    stacked = pd.concat(each.assign(table=number) for number, each in enumerate(tables[:COMPARED]))
    script = ["Rscript", *(part for line in NLME.strip().splitlines() for part in ("-e", line))]
    estimate, error, p_value = np.loadtxt(
        io.BytesIO(subprocess.check_output(script, input=stacked.to_csv().encode()))
    ).T
    ours = fitted(tables[:COMPARED], "age", "sex")
    gaps = (ours["estimate"] - estimate) / error, ours["standard_error"] / error - 1, ours["p_value"] - p_value
    worst = np.abs(gaps).max(axis=1)
    timing.table(
        ("Check", "Result"),
        [
            (f"{TABLES:,} null tables", f"{rejected:.1%} rejected at 5%; {p_values.notna().sum():,} fitted"),
            (
                f"{COMPARED} of them, adjusted for sex and age, against R's nlme",
                "Largest gaps: estimate {:.0e} of a standard error, standard error {:.0e} of itself, P {:.0e}".format(
                    *worst
                ),
            ),
        ],
    )
    too_many = 0.05 + 2 * np.sqrt(0.05 * 0.95 / TABLES)
    if p_values.isna().any() or rejected > too_many or not worst.max() < 1e-3:
        raise SystemExit("The mixed model fails its check.")


if __name__ == "__main__":
    main()
