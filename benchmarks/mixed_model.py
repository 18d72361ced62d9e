"""The mixed model's false-positive rate on null tables, and its agreement with R's nlme where Rscript is on PATH.

./run python benchmarks/mixed_model.py
"""

import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

from studies.inference.groups import compare_groups
from studies.inference.settings import StatisticsSettings

NLME = """
table <- read.csv(commandArgs(TRUE)[1]); table$group <- relevel(factor(table$group), "control")
fit <- nlme::lme(value ~ group + age + sex + side, random = ~ 1 | participant, data = table, method = "REML")
cat(sprintf("%.12g", summary(fit)$tTable["groupcase", c(1, 2, 5)]))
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


def main() -> None:
    rng = np.random.default_rng(0)
    start = time.process_time()
    tables = [null_table(rng) for _ in range(1000)]
    p_values = np.array([compare_groups([(each, ["value"])], StatisticsSettings())["p_value"][0] for each in tables])
    print(f"1,000 null tables: {np.mean(p_values < 0.05):.1%} rejected at 5%, {np.isnan(p_values).sum()} not fitted")
    print(f"{time.process_time() - start:.0f} ms a table")
    if not shutil.which("Rscript"):
        print("No Rscript on PATH: the comparison with nlme is skipped")
        return
    gaps = []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "fit.R").write_text(NLME)
        for table in tables[:20]:
            table.to_csv(Path(folder, "table.csv"))
            printed = subprocess.check_output(["Rscript", "fit.R", "table.csv"], cwd=folder, text=True)
            estimate, error, p_value = map(float, printed.split())
            ours = compare_groups([(table, ["value"])], StatisticsSettings(covariates=("age", "sex"))).iloc[0]
            gaps.append([(ours.estimate - estimate) / error, ours.standard_error / error - 1, ours.p_value - p_value])
    worst = np.abs(gaps).max(axis=0)
    print("Largest gap to nlme in 20 tables: estimate {:.1e} SE, SE {:.1e} of itself, P {:.1e}".format(*worst))


if __name__ == "__main__":
    main()
