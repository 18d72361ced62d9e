"""Refinement and positivity on sheared, uneven and unstructured meshes."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from anatomy.meshes import triangle_areas
from anatomy.model import Surface
from diffusion_metabolism.export import to_grid
from diffusion_metabolism.nutrients import DiscModel, solve_nutrients
from diffusion_metabolism.phantoms import block, pressed
from diffusion_metabolism.refinement import boundary_facets, refine
from diffusion_metabolism.settings import SOLUTES, NutrientSettings, Resolution
from fem.results import DiscMesh

seeds = st.integers(0, 2**32 - 1)


def rough(seed, layered, shear):
    rng = np.random.default_rng(seed)
    disc = block((6, 6, 4), (5, 5, 3), layered=layered)
    points = disc.points_mm.reshape(-1, 4, 3) + rng.uniform(-0.2, 0.2, (36, 1, 3))
    points = points.reshape(-1, 3) @ np.array([[1, 0, 0], [-shear, 1, 0], [shear, 0, 1]])
    disc = replace(disc, points_mm=points)
    state = pressed(disc, lambda p: p[..., 0] > 99, strain=0.3, stress_mpa=1)
    return disc, replace(state, lower_contact_share=rng.uniform(-0.5, 2, 50).clip(0, 1))


def least_mmol_l(result):
    return min(frame.fields[name].min() for load in result.loads for frame in load.frames for name in SOLUTES)


def starved(uptake):
    """Fast uptake on a mesh far too coarse for it."""
    resolution = {"layers": 6, "edge_mm": 9, "patch_edge_mm": 9}
    rates = {"oxygen_max_uptake_mmol_l_h": 1.44 * uptake, "glucose_max_uptake_mmol_l_h": 3.0 * uptake}
    return NutrientSettings(resolution=resolution, **rates)


@settings(max_examples=15)
@given(seeds, st.booleans(), st.floats(-3, 3), st.floats(0, 3))
def test_no_concentration_is_negative_and_no_mass_is_invented(seed, layered, shear, log_uptake):
    disc, state = rough(seed, layered, shear)
    result = solve_nutrients(disc, [state], starved(10**log_uptake), keep_frames=True)
    assert least_mmol_l(result) >= 0
    assert result.loads[0].mass_balance_error < 1e-3


@pytest.mark.parametrize("layered", [True, False])
def test_guards_keep_the_lactate_relation_and_the_steady_state(layered):
    disc, state = rough(0, layered, 3)
    idle = pressed(disc, lambda p: p[..., 0] > 99)
    result = solve_nutrients(disc, [state, idle], starved(30), keep_frames=True)
    assert result.loads[0].guarded_volume_share > 0.05
    assert least_mmol_l(result) >= 0
    fields = result.unloaded.fields
    assert fields["lactate"] - 0.9 == pytest.approx(2 * 1.4 / 2.3 * (4 - fields["glucose"]), abs=1e-4)
    assert list(result.loads[1].change_pct.values()) == pytest.approx([0] * 4, abs=1e-4)


@settings(max_examples=8)
@given(seeds, st.booleans(), st.floats(-1, 1), st.integers(0, 1))
def test_refinement_keeps_the_shape_and_the_contact_area(seed, layered, shear, halvings):
    disc, state = rough(seed, layered, shear)
    resolution = Resolution(layers=3, edge_mm=2.5, patch_edge_mm=1.5, halvings=halvings)
    model = DiscModel(disc, [state], NutrientSettings(resolution=resolution))
    corners = disc.points_mm[disc.tetrahedra]
    assert model.volume_mm3 == pytest.approx(np.abs(np.linalg.det(corners[:, 1:] - corners[:, :1])).sum() / 6)
    contact_mm2 = triangle_areas(Surface(disc.points_mm, disc.lower_triangles)) @ state.lower_contact_share
    assert model.loading(state).covered_mm2.sum() == pytest.approx(contact_mm2)
    # A crack between cells would add to the surface.
    surface_mm2 = triangle_areas(Surface(disc.points_mm, boundary_facets(disc.tetrahedra))).sum()
    assert to_grid(model.fine.mesh).extract_surface(algorithm="dataset_surface").area == pytest.approx(surface_mm2)


@pytest.mark.parametrize("share", [0.0, 0.4, 1.0])
def test_an_even_contact_share_keeps_its_area(share):
    disc = block((2, 2, 1), (3, 3, 1))
    state = replace(pressed(disc, lambda p: p[..., 0] > 99), lower_contact_share=np.full(18, share))
    assert DiscModel(disc, [state], NutrientSettings()).loading(state).covered_mm2.sum() == pytest.approx(4 * share)


def test_halving_splits_every_cell_in_eight():
    disc, state = rough(1, True, 0)
    default, fine = (len(refine(disc, [state], Resolution(halvings=each)).mesh.cells) for each in (0, 1))
    assert fine == 8 * default


def test_the_reference_joints_unstructured_disc_stays_positive(shared_data):
    with np.load(shared_data / "contact-reference" / "left_joint.npz") as arrays:
        used, tetrahedra = np.unique(arrays["tetrahedra"][arrays["part"] == 0], return_inverse=True)
        faces = (np.searchsorted(used, arrays[name]) for name in ("disc_lower", "disc_upper"))
        disc = DiscMesh(arrays["points"][used], tetrahedra, *faces)
    state = pressed(disc, lambda p: np.ones(p.shape[:-1]), strain=0.3, stress_mpa=1)
    result = solve_nutrients(disc, [state], NutrientSettings(resolution={"patch_edge_mm": 2}), keep_frames=True)
    assert least_mmol_l(result) >= 0
    assert result.volume_mm3 == pytest.approx(523, rel=0.02)
    assert result.loads[0].change_pct["glucose"] < -20
