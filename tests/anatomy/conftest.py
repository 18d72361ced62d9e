from dataclasses import astuple

import numpy as np
import pytest

from anatomy.generated import JawShape, generate_jaw
from anatomy.mandible import mandible_from_surface
from anatomy.measures import measure


@pytest.fixture(scope="session")
def jaw():
    """Its left ramus is 4 mm short, so that a swap of sides shows."""
    return generate_jaw(JawShape(asymmetry_mm=4))


@pytest.fixture(scope="session")
def mandible(jaw):
    return mandible_from_surface(jaw.surface)


@pytest.fixture(scope="session")
def table():
    """Rows left and right; columns the four lengths, then condyle area and flatness."""
    return lambda found: np.array([astuple(side)[:6] for side in measure(found).sides.values()])


@pytest.fixture(scope="session")
def assert_same_jaw(mandible, table):
    def check(found, mm=0.2, share=0.02):
        actual, expected = table(found), table(mandible)
        np.testing.assert_allclose(actual[:, :4], expected[:, :4], atol=mm)
        np.testing.assert_allclose(actual[:, 4:], expected[:, 4:], rtol=share)

    return check
