import importlib
import os
import subprocess
import sys

import pytest

from fem.engines import NO_MPI_PORTS, SET_BY_MPI_LAUNCHERS, importing_engines
from tmjlab.errors import InputError


@pytest.fixture
def plain_environment(monkeypatch):
    for name in (*NO_MPI_PORTS, *SET_BY_MPI_LAUNCHERS):
        monkeypatch.delenv(name, raising=False)


def forget(*packages):
    return {name: sys.modules.pop(name) for name in list(sys.modules) if name.split(".")[0] in packages}


@pytest.fixture
def _without(engine):
    """Hide an engine, and import our packages anew."""
    packages = engine, "fem", "diffusion_metabolism"
    imported = forget(*packages)
    sys.modules[engine] = None
    yield
    forget(*packages)
    sys.modules.update(imported)


@pytest.mark.parametrize(
    ("module", "engine"),
    [("fem.contact", "dolfinx"), ("fem.contact", "sksparse"), ("diffusion_metabolism.nutrients", "dolfinx")],
)
@pytest.mark.usefixtures("_without")
def test_an_import_says_what_to_install(module, engine):
    with pytest.raises(ModuleNotFoundError, match=f"need {engine}. Use ./run") as raised:
        importlib.import_module(module)
    assert isinstance(raised.value, InputError)


@pytest.mark.parametrize("engine", ["dolfinx", "sksparse", "gmsh"])
@pytest.mark.usefixtures("_without")
def test_stored_joints_and_their_files_need_no_engine(engine):
    assert importlib.import_module("fem.export").Joint
    assert importlib.import_module("diffusion_metabolism.export").NutrientMesh


@pytest.mark.usefixtures("plain_environment")
def test_importing_a_solver_opens_no_port_and_leaves_no_setting():
    code = "import os, psutil, fem.contact; print(psutil.Process().net_connections(), os.getenv('OMPI_MCA_btl'))"
    assert subprocess.run([sys.executable, "-c", code], check=True, capture_output=True).stdout == b"[] None\n"


@pytest.mark.usefixtures("plain_environment")
@pytest.mark.parametrize("name", ["OMPI_MCA_btl", "OMPI_COMM_WORLD_SIZE"])
def test_a_users_own_mpi_is_left_alone(monkeypatch, name):
    monkeypatch.setenv(name, "2")
    before = dict(os.environ)
    with importing_engines():
        assert os.environ == before
    assert os.environ == before
