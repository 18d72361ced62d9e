"""The cost of the report: the cohort's page at 104 and 1,040 people, and one person's page.

Usage: report_speed.py OUT, a finished study with groups. Its people are repeated, with 2% noise.
"""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd

from anatomy.model import LENGTHS
from studies.api import load_study
from studies.inference.groups import compare_groups
from studies.inference.outcomes import OUTCOMES
from studies.inference.pca import component_tables
from studies.inference.regressions import regress_on_shape
from studies.report.page import Heading, write_person_page, write_report
from studies.results import load_results
from studies.settings import StudySettings

SETTINGS = StudySettings()


def cohort_cost(out: str, count: int) -> str:
    study, rng = load_study(out), np.random.default_rng(0)
    people = study.table("morphometrics").drop_duplicates("participant")[["participant", "group"]]
    people = people.iloc[np.arange(count) % len(people)].assign(copy=[f"P{number}" for number in range(count)])
    tables = {}
    for name in {"status", "checks", "muscle_forces", *OUTCOMES} & set(study.table_names):
        table = people[["participant", "copy"]].merge(study.table(name))
        for outcome in OUTCOMES.get(name, ()):
            table[outcome] *= rng.normal(1, 0.02, len(table))
        tables[name] = table.assign(participant=table["copy"])
    shape = tables["morphometrics"]
    tables |= component_tables(shape, LENGTHS) | {"regressions": regress_on_shape(tables)}
    tables["group_differences"] = compare_groups([(shape, OUTCOMES["morphometrics"])], SETTINGS.statistics)
    people = pd.DataFrame({"participant": people["copy"], "group": people["group"]}).reset_index(drop=True)
    with TemporaryDirectory() as folder:
        start = time.process_time()
        write_report(tables, people, Heading(tuple(study.record.stages), True, False, ()), SETTINGS, Path(folder))
        seconds = time.process_time() - start
        page_mb, script_kb = (
            Path(folder, "report.html").stat().st_size / 1e6,
            Path(folder, "cohort.js").stat().st_size / 1e3,
        )
    peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    sizes = f"page {page_mb:.1f} MB, cohort.js {script_kb:.0f} kB"
    return f"{count} people: {seconds:.1f} core-s, peak {peak_mb:.0f} MB, {sizes}"


def person_cost(out: str) -> str:
    study = load_study(out)
    names = study.table("morphometrics")["participant"].unique()[:20]
    tables = [(name, study.table(name)) for name in ("status", "checks", *OUTCOMES) if name in study.table_names]
    heading, seconds, sizes_kb = Heading(tuple(study.record.stages), True, False, ()), [], []
    with TemporaryDirectory() as folder:
        for name in names:
            rows = {key: table[table["participant"] == name].to_dict("records") for key, table in tables}
            results, start = load_results(out, name), time.process_time()
            write_person_page(results, {"participant": name}, rows, heading, SETTINGS, Path(folder))
            seconds.append(time.process_time() - start)
            sizes_kb.append(Path(folder, "report.html").stat().st_size / 1e3)
    return f"A person's page, median of {len(names)}: {np.median(seconds):.3f} core-s, {np.median(sizes_kb):.0f} kB"


if __name__ == "__main__":
    print(person_cost(sys.argv[1]))
    for people in (104, 1040):
        with ProcessPoolExecutor(1) as fresh:  # so that each has its own peak of memory
            print(fresh.submit(cohort_cost, sys.argv[1], people).result())
