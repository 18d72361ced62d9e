from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from musculoskeletal.bite import solve_bite
from musculoskeletal.model import build_model
from studies.cohort import Cohort, Participant
from studies.sweeps.cases import changed
from studies.sweeps.sensitivity import interval, rank_stability, sobol_indices, unit_samples
from studies.sweeps.uncertainty import uncertainty
from tmjlab.errors import InputError

pytestmark = pytest.mark.usefixtures("loaded_once")


def ishigami(shares):
    x, y, z = (2 * np.pi * shares - np.pi).T
    return np.sin(x) + 7 * np.sin(y) ** 2 + 0.1 * z**4 * np.sin(x)


def test_the_indices_of_ishigamis_function():
    shares = unit_samples(256, 3, 0)
    found = sobol_indices(shares, ishigami(shares), 0, 0.1)
    assert found.first_order == pytest.approx([0.3139, 0.4424, 0], abs=0.02)
    assert found.total == pytest.approx([0.5576, 0.4424, 0.2437], abs=0.02)


def test_indices_are_withheld_rather_than_guessed():
    shares = unit_samples(64, 3, 0)
    cases = {
        "surrogate misses": np.random.default_rng(0).normal(size=64),
        "16 of 64 samples have no result": np.where(shares[:, 0] > 0.75, np.nan, shares[:, 0]),
        "None of these": np.full(64, 3.0),
    }
    for message, values in cases.items():
        found = sobol_indices(shares, values, 0.025, 0.1)
        assert message in found.message
        assert np.isnan(found.total).all()


def test_unsolved_samples_widen_an_interval_and_then_remove_it():
    values = np.arange(1.0, 200)
    assert interval(values, 0.95) == (5, 195)
    values[100:103] = np.nan
    assert interval(values, 0.95) == (2, 198)
    values[100:105] = np.nan
    assert np.isnan(interval(values, 0.95)).all()


def test_ranks_that_are_kept_swapped_reversed_and_unknown():
    samples = np.array([[2, 4, 6, 8], [1, 3, 2, 4], [4, 3, 2, 1], [1, 2, 3, np.nan]])
    found = rank_stability(np.arange(4.0), samples)
    assert found["rank_correlation"].tolist() == pytest.approx([1, 0.8, -1, 1])
    assert found["pairs_kept"].tolist() == pytest.approx([1, 5 / 6, 0, 3 / 6])


def test_the_whole_analysis_against_the_lever(jaw_file, mandible, coarse):
    # The moment arm ratio is r L / (L + a) for an advancement a, and a limit on users' tables has no part in it.
    ranges = {"advance_mm": {"low": -5, "high": 10}, "max_insertion_gap_mm": {"low": 5, "high": 20}}
    settings = changed(coarse, {"sweep.ranges": ranges, "sweep.samples": 64, "sweep.coverage": 0.9})
    settings = changed(settings, {"bite.gravity_m_s2": 0})
    found = uncertainty(jaw_file, ["advance", "gap"], settings=settings)
    ratio = solve_bite(build_model(mandible, settings=settings.bite), 30).moment_arm_ratio
    arm_mm = mandible.landmarks.at("incisor")[0]
    row = found.intervals.query("outcome == 'moment_arm_ratio'").iloc[0]
    expected = ratio * arm_mm / (arm_mm + np.array([0, 9.25, -4.25]))
    assert row[["value", "low", "high"]].tolist() == pytest.approx(expected, rel=3e-3)
    assert found.sensitivity["total"].tolist() == pytest.approx([1, 0] * 4, abs=0.01)
    assert found.ranking.empty


@pytest.mark.parametrize("personal", [False, True, None])
@pytest.mark.usefixtures("in_process")
def test_a_ranking_survives_a_shared_error_but_not_personal_ones(jaw_file, mandible, coarse, monkeypatch, personal):
    def load(person, settings):  # jaws whose incisors differ by 0.2 mm
        incisor_mm = mandible.landmarks.at("incisor") + np.array([0.2 * int(person.name), 0, 0])
        points_mm = {**mandible.landmarks.points_mm, "incisor": incisor_mm}
        return replace(mandible, landmarks=replace(mandible.landmarks, points_mm=points_mm))

    monkeypatch.setattr("studies.stages.measure.load", load)
    names = ["0", "1", "2", "3"]
    cohort = Cohort([Participant(name, {"mandible": jaw_file}) for name in names], pd.DataFrame({"participant": names}))
    ranges = {"masseter_origin.forward_mm": {"low": -5, "high": 5, "kind": "plus", "personal": personal}}
    settings = changed(coarse, {"sweep.ranges": ranges, "sweep.samples": 8})
    ranking = uncertainty(cohort, ["masseter_origin.forward"], settings=settings).ranking
    assert ranking["survives"].tolist() == [personal is False] * 2
    assert (ranking["people"] == 4).all()


def test_samples_out_of_range_are_counted_and_leave_no_interval(jaw_file, coarse):
    settings = changed(coarse, {"sweep.bite_force_n": 450, "sweep.samples": 16})
    found = uncertainty(jaw_file, ["max_force_n", "forward"], settings=settings)
    lost = found.samples.query("side == 'left' and sample > 0 and status == 'out_of_range'")
    assert len(found.samples) == 2 * 17
    assert 0 < len(lost) < 16
    assert (found.intervals["unsolved"] == len(lost)).all()
    assert found.intervals["low"].isna().all()
    assert found.sensitivity["total"].isna().all()


@pytest.mark.parametrize(
    ("ranges", "only", "message"),
    [
        ({"disc_poisson": {"low": 0.3, "high": 0.6}}, [], "disc_poisson: Input should be less"),
        ({"openers": {"low": 0, "high": 1}}, [], "real-valued"),
        ({"disc_poisson": {"low": 0.4, "high": 0.3}}, [], "low must be less"),
        ({}, ["nothing"], "No setting with 'nothing'"),
    ],
)
def test_a_faulty_range_is_refused_before_any_solve(jaw_file, coarse, ranges, only, message):
    with pytest.raises(InputError, match=message):
        uncertainty(jaw_file, only, settings=changed(coarse, {"sweep.ranges": ranges}))
