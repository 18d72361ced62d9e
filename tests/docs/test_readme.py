import pandas as pd

from studies import demo
from tests.docs.manual import run_page


def test_the_demo_and_a_folder_of_mandibles_run_through_every_stage(tmp_path, monkeypatch):
    monkeypatch.setattr(demo, "PEOPLE", 1)
    demo.write_generated_cohort(tmp_path / "scans", people=1, seed=1).unlink()
    smaller = {"./run demo": "./run tmjlab demo", "./run test": "true"}  # as ./run reads it; this is that test
    run_page("README.md", tmp_path, quick="contact.mesh_size_mm = 1.2", smaller=smaller)
    for out in ("demo", "out"):
        status = pd.read_csv(tmp_path / out / "status.csv").set_index("stage")["status"]
        assert (status[["measure", "bite", "contact", "nutrients"]] == "ok").all()
        assert (tmp_path / out / "report.html").exists()
