"""A small generated study with planted differences, which shows every stage in a few minutes."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from anatomy.generated import generate_jaw, random_shape
from anatomy.surfaces import write_surface
from studies.cohort import read_cohort
from studies.folder import open_study_folder
from studies.settings import load_settings
from studies.stages import JOINT_STAGES, STAGES, missing_engines
from studies.study import Study, run_study
from tmjlab.errors import InputError
from tmjlab.progress import progress_bar
from tmjlab.tables import write_table

PEOPLE = 40
PEOPLE_WITH_JOINTS = 8
CASE_SIZE, CASE_EXTRA_FLATNESS = 0.9, 0.25
QUICK_CLASSIFIER = {"voxel_mm": 4.0, "folds": 3, "steps": 200}


def write_generated_cohort(folder: Path, people: int = PEOPLE, seed: int = 0) -> Path:
    """Write jaws and their table, and return the table's path. Every second jaw is a case: smaller, and flatter."""
    rng = np.random.default_rng(seed)
    rows = []
    with progress_bar("Generating jaws", people) as advance:
        for number in range(people):
            shape, name = random_shape(rng), f"generated-{number + 1:02d}"
            if is_case := number % 2:
                flatness = min(1.0, shape.condyle_flatness + CASE_EXTRA_FLATNESS)
                shape = replace(shape, size=shape.size * CASE_SIZE, condyle_flatness=flatness)
            write_surface(generate_jaw(shape).surface, folder / f"{name}.ply")
            rows.append((name, f"{name}.ply", "case" if is_case else "control", "generated"))
            advance()
    write_table(pd.DataFrame(rows, columns=["participant", "mandible", "group", "source"]), folder / "cohort.csv")
    return folder / "cohort.csv"


def run_demo(out: Path, workers: int | None = None) -> Study:
    with open_study_folder(out, STAGES) as folder:
        if folder.earlier.files and not (folder.root / "generated_jaws").is_dir():
            raise InputError(f"{out}: holds a study of yours, which the demo would replace. Choose another folder.")
        cohort = read_cohort(write_generated_cohort(folder.root / "generated_jaws", PEOPLE))
    reason = f"The demo solves the joints of {PEOPLE_WITH_JOINTS} people only."
    cohort = cohort.skipping(JOINT_STAGES, reason, after=PEOPLE_WITH_JOINTS)
    joints = f"solves contact and nutrients for {PEOPLE_WITH_JOINTS} of the {PEOPLE} jaws, and "
    notices = (
        f"The cases were made {1 - CASE_SIZE:.0%} smaller, with flatter condyles. Finding that again tests the "
        "software, and says nothing about patients.",
        f"To be quick, the demo {'' if missing_engines() else joints}gives its classifier "
        + "{voxel_mm:g} mm voxels, {folds} folds and {steps} steps.".format_map(QUICK_CLASSIFIER),
    )
    settings = load_settings(overrides={"classifier": QUICK_CLASSIFIER})
    return run_study(cohort, out, settings=settings, workers=workers, notices=notices)
