"""Meshing, search and linear algebra, each against a known answer."""

import mmap
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from anatomy.generic_joint import GenericJoint, rounded_grid
from anatomy.joint_settings import GenericJointSettings
from anatomy.meshes import area_vectors
from anatomy.model import Surface
from fem.blocks import block, press
from fem.cholesky import Cholesky
from fem.interface import Interface, quadrature
from fem.layers import Columns, stack, volumes_mm3
from fem.problem import Material, read_reference
from fem.settings import SolverSettings
from fem.triangles import positive_share
from tmjlab.errors import InputError

seeds = st.integers(0, 2**31)
TISSUE = Material("tissue", 1, 0.3)


@given(seeds, st.integers(1, 4))
def test_stacked_prisms_fill_the_slab_and_share_their_faces(seed, layers):
    sheets, triangles = block(4, np.linspace(0, 2, layers + 1))
    order = np.random.default_rng(seed).permutation(sheets.shape[1])
    points, cells = stack(sheets[:, order], np.argsort(order)[triangles])
    volumes = volumes_mm3(points, cells)
    assert volumes.min() > 0
    assert volumes.sum() == pytest.approx(2)
    faces = np.sort(cells[:, [[0, 1, 2], [0, 1, 3], [0, 2, 3], [1, 2, 3]]].reshape(-1, 3))
    uses = np.unique(faces, axis=0, return_counts=True)[1]
    assert (uses == 1).sum() == 2 * len(triangles) + 2 * 16 * layers


@given(st.floats(3, 30), st.floats(3, 30), st.floats(0, 0.9))
def test_rounded_grids_never_fold(length, width, rounding):
    points, triangles, _ = rounded_grid(length, width, 1.0, rounding)
    assert area_vectors(Surface(np.c_[points, np.zeros(len(points))], triangles))[:, 2].min() > 0


@given(st.floats(0, 4), st.floats(0, 0.6))
def test_a_displaced_or_thinned_disc_keeps_its_thicknesses(displacement_mm, thinning):
    settings = GenericJointSettings(disc_displacement_mm=displacement_mm, disc_thinning=thinning)
    lower, upper, triangles = GenericJoint(settings).disc(0.5)
    thickness = np.linalg.norm(upper - lower, axis=1)
    midline = thickness[np.abs(lower[:, 1]) < 0.01] / (1 - thinning)
    assert midline.max() == pytest.approx(3, rel=0.05)
    assert midline[4:-4].min() == pytest.approx(1, rel=0.02)
    assert volumes_mm3(*stack(np.linspace(lower, upper, 5), triangles)).min() > 0


@pytest.mark.parametrize("scale", [0.8, 1.3])
def test_displacement_slides_the_disc_forward_by_true_millimetres(scale):
    healthy, displaced = (
        Columns(*GenericJoint(GenericJointSettings(disc_displacement_mm=mm), scale).disc(0.5)) for mm in (0, 1)
    )
    moves = scale * (displaced.upper_mm - healthy.upper_mm)[np.abs(healthy.upper_mm[:, 1]) < 0.01]
    assert moves[:, 0].min() > 0
    assert np.linalg.norm(moves[3:-3], axis=1) == pytest.approx(1, rel=0.05)


@given(st.lists(st.integers(-5, 5), min_size=3, max_size=3).filter(any))
def test_positive_share_matches_counting(values):
    counted = (quadrature(40) @ values > 0).mean()
    assert positive_share(np.array([values], dtype=float))[0] == pytest.approx(counted, abs=0.02)


@pytest.mark.parametrize("divisions", [1, 2, 3])
def test_quadrature_integrates_quadratics(divisions):
    points = quadrature(divisions)
    assert points.T @ points / len(points) == pytest.approx((1 + np.eye(3)) / 12)


@given(st.floats(-0.2, 0.2), st.floats(-1, 1), st.floats(-1, 1))
def test_contact_points_follow_a_slide(gap_mm, x_mm, y_mm):
    upper = block(4, np.arange(2), lambda share: 4 * share + 3)
    problem = press(upper, block(14, np.arange(-1, 1), lambda share: 10 * share), (TISSUE, TISSUE), confined=True)
    interface = Interface(problem.points_mm, problem.pairs[0], 1, SolverSettings())
    interface.locate()
    displacement = np.zeros_like(problem.points_mm)
    displacement[: upper[0][..., 0].size] = 2 * x_mm, 2 * y_mm, gap_mm
    interface.slide(displacement, 1)
    interface.measure(problem.points_mm + displacement)
    assert interface.gap_mm == pytest.approx(gap_mm, abs=1e-9)
    forces = np.zeros_like(displacement)
    interface.add_forces(np.ones_like(interface.gap_mm), forces)
    pressed = forces[:, 2].clip(max=0)
    assert pressed.sum() == pytest.approx(-16)
    assert pressed @ problem.points_mm[:, :2] / -16 == pytest.approx([5 + 2 * x_mm, 5 + 2 * y_mm])


@given(seeds, st.integers(2, 120))
def test_cholesky_solves(seed, size):
    random = np.random.default_rng(seed)
    root = sparse.random_array((size, size), density=0.05, rng=random)
    matrix = (root @ root.T + sparse.eye_array(size)).toarray()
    lower, right_side = sparse.csc_array(np.tril(matrix)), random.normal(size=size)
    factor = Cholesky(lower)
    for scale in (1, 3):
        factor.factorise(scale * lower.data)
        assert scale * matrix @ factor.solve(right_side) == pytest.approx(right_side, abs=1e-4)


@pytest.mark.parametrize("content", [None, b"", b"not an archive", "arrays"])
def test_a_file_that_is_no_joint_is_refused(tmp_path, content):
    path = tmp_path / "joint.npz"
    if content == "arrays":
        np.savez(path, points=np.zeros((4, 3)))
    elif content is not None:
        path.write_bytes(content)
    with pytest.raises(InputError, match=r"joint\.npz: not a meshed joint"):
        read_reference(path)


def meshed(problem):
    """With a spare point, and two surfaces wound inward."""
    condyle, fossa = problem.pairs
    nodes = {
        "tetrahedra": problem.tetrahedra,
        "disc_lower": condyle.follower[:, ::-1],
        "condyle_surface": condyle.target,
        "disc_upper": fossa.follower,
        "fossa_surface": fossa.target[:, ::-1],
        "fixed_nodes": np.flatnonzero(problem.fixed[:, 0]),
        "condyle_nodes": problem.condyle_nodes,
    }
    points = np.vstack([[0, 0, 0], problem.points_mm])
    return {"points": points, "part": problem.part} | {key: 1 + nodes[key] for key in nodes}


@pytest.mark.parametrize(
    ("name", "damage", "cause"),
    [
        ("condyle_surface", lambda rows: rows[:0], "n above 0"),
        ("disc_lower", lambda rows: np.r_[rows, rows[:1]], "repeats a row"),
        ("tetrahedra", lambda rows: rows - 2, "from 0 to"),
        ("fixed_nodes", lambda rows: rows > 0, "integers"),
        ("part", lambda rows: rows[:, None], "for each tetrahedron"),
        ("points", np.zeros_like, "no volume"),
    ],
)
def test_a_meshed_joint_that_would_crash_or_mislead_is_refused(joint, tmp_path, name, damage, cause):
    arrays = meshed(joint.problem)
    np.savez(tmp_path / "joint.npz", **arrays | {name: damage(arrays[name])})
    with pytest.raises(InputError, match=cause):
        read_reference(tmp_path / "joint.npz")


def test_a_meshed_joint_is_read_whatever_its_winding_and_spare_points(joint, tmp_path):
    problem = joint.problem
    np.savez(tmp_path / "joint.npz", **meshed(problem))
    read = read_reference(tmp_path / "joint.npz")
    for name in ("points_mm", "tetrahedra", "fixed", "condyle_nodes"):
        assert np.array_equal(getattr(read, name), getattr(problem, name))
    for ours, theirs in zip(problem.pairs, read.pairs, strict=True):
        assert np.array_equal(ours.follower, theirs.follower)
        assert np.array_equal(ours.target, theirs.target)


def test_factorising_again_frees_the_last_factor():
    def resident_mb():
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE / 2**20

    lower = sparse.csc_array(np.tril(np.ones((800, 800)) + 800 * np.eye(800)))  # its factor takes 2.5 MB
    factor, sizes = Cholesky(lower), []
    for _ in range(40):
        factor.factorise(lower.data)
        sizes.append(resident_mb())
    assert sizes[-1] - sizes[5] < 30
