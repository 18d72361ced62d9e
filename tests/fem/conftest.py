import pytest

from anatomy.generated import JawShape, generate_jaw
from anatomy.joint import joint_geometry
from anatomy.mandible import mandible_from_surface
from fem.joint import build_joint
from fem.settings import ContactSettings


@pytest.fixture(scope="package")
def coarse():
    return ContactSettings(mesh_size_mm=1.2)


@pytest.fixture(scope="package")
def mandible():
    return mandible_from_surface(generate_jaw(JawShape()).surface)


@pytest.fixture(scope="package")
def geometry(mandible):
    return joint_geometry(mandible, "left")


@pytest.fixture(scope="package")
def joint(geometry, coarse):
    return build_joint(geometry, coarse)
