import pandas as pd
import pytest

from studies.api import load_study
from studies.cohort import read_cohort
from studies.demo import write_generated_cohort
from studies.stages import JOINT_STAGES
from studies.study import run_study


@pytest.fixture(scope="session")
def awkward_names():
    return ["007", "<script>", "=1+1", "../x", "NA", "Müller 1"]


@pytest.fixture(scope="session")
def study(tmp_path_factory, awkward_names):
    """Six jaws through the bite and a broken one, with default settings. Only 007's joints are solved."""
    folder = tmp_path_factory.getbasetemp() / "report-study"
    if not folder.exists():  # the manual's test has this fixture too
        table = pd.read_csv(write_generated_cohort(folder, people=6)).assign(participant=awkward_names, site="01")
        (folder / "broken.stl").write_text("solid nothing\n")
        table.loc[6] = {**table.loc[1], "participant": '</script><img src=x onerror="f()">', "mandible": "broken.stl"}
        table.to_csv(folder / "cohort.csv", index=False)
        cohort = read_cohort(folder / "cohort.csv").skipping(JOINT_STAGES, "To be quick.", after=1)
        run_study(cohort, folder / "out", stages=["nutrients"], workers=1)
    return load_study(folder / "out")
