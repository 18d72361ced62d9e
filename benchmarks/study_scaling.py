"""`measure`, `bite` and the report for ten times as many jaws: python benchmarks/study_scaling.py SCRATCH [PEOPLE]

With the default of 104 people, and so 1,040, it takes half an hour of one core and 14 GB in SCRATCH.
"""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from study_runs import timed

from anatomy.surfaces import read_surface, write_surface
from studies.demo import write_generated_cohort

COPIES = 10
STRETCH = 0.01


def write_larger_cohort(table: Path) -> Path:
    """Each jaw, and nine copies that are stretched a little along each axis."""
    rng, rows = np.random.default_rng(1), []
    for row in pd.read_csv(table).to_dict("records"):
        rows.append(row)
        surface = read_surface(table.parent / row["mandible"])
        for copy in range(1, COPIES):
            name = f"{row['participant']}-{copy}"
            stretched = replace(surface, points_mm=surface.points_mm * rng.normal(1, STRETCH, 3))
            write_surface(stretched, table.parent / f"{name}.ply")
            rows.append(row | {"participant": name, "mandible": f"{name}.ply"})
    pd.DataFrame(rows).to_csv(larger := table.with_name("larger.csv"), index=False)
    return larger


if __name__ == "__main__":
    scratch, people = Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 104
    scratch.mkdir(parents=True)
    small = write_generated_cohort(scratch / "jaws", people)
    costs = []
    for count, table in ((people, small), (COPIES * people, write_larger_cohort(small))):
        command = "bite", table, "-o", scratch / str(count), "--workers", 2
        costs.append(timed(*command))
        failed = (pd.read_csv(scratch / str(count) / "status.csv")["status"] != "ok").sum()
        print(f"{count} jaws, {failed} stages not ok: {costs[-1]}\n  unchanged rerun: {timed(*command)}", flush=True)
    print({name: round(value / vars(costs[0])[name], 2) for name, value in vars(costs[1]).items()})
