import pytest

from anatomy.generated import JawShape, generate_jaw
from anatomy.mandible import load_mandible
from anatomy.surfaces import write_surface
from studies.settings import load_settings


@pytest.fixture(scope="package")
def jaw_file(tmp_path_factory):
    path = tmp_path_factory.mktemp("jaws") / "jaw.ply"
    write_surface(generate_jaw(JawShape(asymmetry_mm=2)).surface, path)
    return path


@pytest.fixture(scope="package")
def mandible(jaw_file):
    return load_mandible(jaw_file)


@pytest.fixture
def loaded_once(mandible, monkeypatch):
    """Spares each sweep the second that it takes to read the jaw again."""
    monkeypatch.setattr("studies.stages.measure.load", lambda person, settings: mandible)


@pytest.fixture
def in_process(monkeypatch):
    """Runs a cohort's jobs here, where the other fixtures reach them."""
    for module in ("sweep", "uncertainty"):
        monkeypatch.setattr(f"studies.sweeps.{module}.run_jobs", lambda work, jobs, *_: ((j, work(j)) for j in jobs))


@pytest.fixture(scope="package")
def coarse():
    resolution = {"layers": 4, "edge_mm": 2.5, "patch_edge_mm": 1.5}
    overrides = {"contact": {"mesh_size_mm": 1.2}, "nutrients": {"resolution": resolution}}
    return load_settings(overrides=overrides | {"protocol": {"bite_forces_n": [30]}})
