from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from cbct_synthesis.copies import are_copies, calibrate, nearest
from cbct_synthesis.folders import ImageSet, read_slices
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import InputError

SETTINGS = SynthesisSettings(device="cpu", calibration_slices=50)


@pytest.fixture(scope="module")
def cohort(write_slices, tmp_path_factory):
    return read_slices(write_slices(tmp_path_factory.mktemp("copies") / "slices", 50, 20), 64).where(view="sagittal")


@pytest.fixture(scope="module")
def calibration(cohort):
    return calibrate(cohort.where(split="train"), SETTINGS)


@given(st.sampled_from([(), (0,), (1,), (0, 1)]), st.tuples(*[st.integers(-4, 4)] * 2), st.floats(0.5, 1))
def test_flips_shifts_and_contrast_leave_no_distance(cohort, flips, shift, gain):
    copy = ndimage.shift(np.flip(cohort.pixels[0], flips) * gain, shift, order=0, mode="reflect").astype(np.uint8)
    assert nearest(copy[None], cohort.pixels[:1], SETTINGS)[0] < 0.02
    assert nearest(copy[None], cohort.pixels[3:9], SETTINGS)[0] > 0.15


def test_copies_are_withheld_and_unseen_patients_are_not(cohort, calibration):
    training, rng = cohort.where(split="train"), np.random.default_rng(0)
    chosen = np.setdiff1d(np.arange(len(training.rows)), calibration.used)
    planted = [
        ndimage.shift(
            ndimage.rotate(image[:, ::-1], rng.uniform(-5, 5), reshape=False, mode="reflect"),
            rng.uniform(-3, 3, 2),
            mode="reflect",
        )
        for image in training.pixels[chosen].astype(float)
    ]
    copies = ImageSet(rng.normal(planted, 5).clip(0, 255).astype(np.uint8), training.rows.iloc[chosen])
    assert len(chosen) == 40
    assert are_copies(copies, training, calibration, SETTINGS).mean() >= 0.95
    assert are_copies(cohort.where(split="test"), training, calibration, SETTINGS).mean() <= 0.05


def test_one_person_under_two_ids_does_not_switch_the_check_off(cohort, calibration):
    training = cohort.where(split="train")
    pixels = np.concatenate([training.pixels[:9], training.pixels[:-9]])
    twice = calibrate(replace(training, pixels=pixels), SETTINGS)
    assert twice.thresholds["sagittal"] > 0.45 * calibration.thresholds["sagittal"]


def test_patients_who_are_all_one_are_refused(cohort):
    rows = pd.DataFrame({"patient": np.arange(24), "view": "sagittal"})
    with pytest.raises(InputError, match="nearly the same"):
        calibrate(ImageSet(cohort.pixels[[0] * 24], rows), SETTINGS)
