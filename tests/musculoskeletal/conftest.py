import numpy as np
import pytest

from anatomy.generated import JawShape, generate_jaw
from anatomy.model import JawFrame, Mandible
from musculoskeletal.model import build_model
from musculoskeletal.settings import BiteSettings


def as_mandible(generated):
    regions = np.zeros(len(generated.surface.points_mm), dtype=int)
    return Mandible(generated.surface, JawFrame(np.eye(3), np.zeros(3)), generated.landmarks, regions, {})


@pytest.fixture(scope="session")
def make_jaw():
    return lambda **shape: as_mandible(generate_jaw(JawShape(**shape)))


@pytest.fixture(scope="session")
def jaw(make_jaw):
    return make_jaw()


@pytest.fixture(scope="session")
def lopsided_jaw(make_jaw):
    return make_jaw(asymmetry_mm=4.0)


@pytest.fixture(scope="session")
def model(lopsided_jaw):
    return build_model(lopsided_jaw)


@pytest.fixture(scope="session")
def weightless(jaw):
    return build_model(jaw, settings=BiteSettings(gravity_m_s2=0))


@pytest.fixture
def write_csv(tmp_path):
    def write(name, separator=",", preamble="", **columns):
        rows = np.column_stack(list(columns.values()))
        lines = [separator.join(columns), *(separator.join(map(repr, row)) for row in rows.tolist())]
        (tmp_path / name).write_text(preamble + "\n".join(lines) + "\n")
        return tmp_path / name

    return write
