import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from monai import losses, metrics
from scipy import ndimage

from segmentation.metrics import ImageCounts, count_image, score_labelled_slices, score_masks
from segmentation.summaries import assigned_joints, detection_table, paired_tests, summarise

SPACING_MM = (2.5, 0.3, 0.4)


def blob(seed, slices):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).standard_normal((slices, 24, 28)), (1, 3, 3))
    return field > np.quantile(field, 0.75)


def box(rows, columns, slices=(0, 1), shape=(1, 64, 64)):
    mask = np.zeros(shape, bool)
    mask[slice(*slices), slice(*rows), slice(*columns)] = True
    return mask


@pytest.mark.filterwarnings("ignore::FutureWarning")
@given(st.integers(0, 1000), st.sampled_from([1, 2, 7]))
def test_scores_agree_with_monai(seed, slices):
    masks = blob(seed, slices), blob(seed + 1, slices)
    scores = score_masks(*masks, SPACING_MM)
    pair = [torch.from_numpy(each.squeeze())[None, None] for each in masks]
    scale = {"spacing": SPACING_MM[slices == 1 :], "include_background": True}
    assert scores.dice == pytest.approx(metrics.compute_dice(*pair).item(), abs=1e-5)
    assert scores.iou == pytest.approx(metrics.compute_iou(*pair).item(), abs=1e-5)
    hd95 = metrics.compute_hausdorff_distance(*pair, percentile=95, **scale)
    assert scores.hd95_mm == pytest.approx(hd95.item(), abs=1e-4)
    assd = metrics.compute_average_surface_distance(*pair, symmetric=True, **scale)
    assert scores.assd_mm == pytest.approx(assd.item(), abs=1e-4)


def test_a_line_and_its_half():
    """The lost half lies 1 to 10 pixels of 0.4 mm away; the 95th percentile of ten zeros and 1..10 is 9.05."""
    scores = score_masks(box((5, 6), (10, 20)), box((5, 6), (10, 30)), SPACING_MM)
    assert (scores.dice, scores.iou, scores.cldice) == pytest.approx((2 / 3, 1 / 2, 2 / 3))
    assert (scores.hd95_mm, scores.assd_mm) == pytest.approx((0.4 * 9.05, 0.4 * 55 / 30))


def test_cldice_forgives_thickness_and_agrees_with_monai_on_lines():
    scores = score_masks(box((19, 22), (10, 50)), box((17, 24), (10, 50)), SPACING_MM)
    assert scores.dice == pytest.approx(0.6)
    assert scores.cldice > 0.97
    lines = box((5, 6), (10, 26)), box((5, 6), (18, 40))
    loss = losses.SoftclDiceLoss(smooth_nr=1e-9, smooth_dr=1e-9)(*(torch.tensor(each[None] * 1.0) for each in lines))
    assert score_masks(*lines, SPACING_MM).cldice == pytest.approx(1 - loss.item(), abs=1e-3)


@pytest.mark.parametrize("score", [score_masks, score_labelled_slices])
@given(seed=st.integers(0, 1000))
def test_a_miss_is_never_better_than_a_mask(score, seed):
    true = blob(seed, 4)
    corner = box((0, 1), (0, 1), (0, 4), true.shape)
    miss = score(np.zeros_like(true), true, SPACING_MM)
    assert miss.dice == miss.cldice == 0
    for other in (score(each, true, SPACING_MM) for each in (corner, ~true, blob(seed + 1, 4))):
        assert other.hd95_mm <= miss.hd95_mm + 1e-9
        assert other.assd_mm <= miss.assd_mm + 1e-9


def test_unlabelled_slices_can_be_left_out():
    predicted, true = (box((5, 15), (5, 15), slices, (5, 64, 64)) for slices in ((0, 5), (2, 3)))
    assert score_masks(predicted, true, SPACING_MM).dice == pytest.approx(1 / 3)
    assert score_labelled_slices(predicted, true, SPACING_MM).dice == 1
    assert np.isnan(score_masks(predicted, np.zeros_like(true), SPACING_MM).dice)


def test_counts_at_their_limits():
    true = box((0, 20), (0, 50))
    assert count_image(box((0, 20), (0, 35)), true) == ImageCounts(1, 0, 0)
    assert count_image(box((0, 20), (0, 34)), true) == ImageCounts(0, 0, 1)
    hundred, more = box((30, 40), (0, 10)), box((50, 60), (0, 10)) | box((60, 61), (0, 1))
    assert count_image(true | hundred, true) == ImageCounts(1, 0, 0)
    assert count_image(true | hundred | more, true) == ImageCounts(1, 1, 0)


# The two-hospital study's table 4: true positives, false positives, false negatives, recall, precision and F.
TABLE_4 = {
    "disc_position": {
        ("normal", "A"): (103, 12, 5, 95.3, 89.7, 92.3),
        ("normal", "B"): (95, 10, 13, 87.9, 90.7, 89.2),
        ("normal", "all"): (198, 22, 18, 91.6, 90.2, 90.8),
        ("displaced", "A"): (91, 27, 1, 98.9, 77.1, 86.7),
        ("displaced", "B"): (80, 9, 12, 87.0, 89.9, 88.4),
        ("displaced", "all"): (171, 36, 13, 92.9, 82.6, 87.5),
    },
    "condyle_position": {
        ("posterior", "A"): (147, 32, 5, 96.7, 82.1, 88.8),
        ("posterior", "B"): (116, 7, 8, 93.5, 94.3, 93.9),
        ("posterior", "all"): (263, 39, 13, 95.3, 87.0, 91.0),
        ("anterior", "A"): (48, 7, 0, 100.0, 87.2, 93.2),
        ("anterior", "B"): (62, 12, 14, 81.6, 83.8, 82.7),
        ("anterior", "all"): (110, 19, 14, 88.7, 85.3, 87.0),
    },
}


@pytest.mark.parametrize("grouping", TABLE_4)
def test_table_4_follows_from_its_counts(grouping):
    rows = [("net", *key, *row[:3]) for key, row in TABLE_4[grouping].items() if key[1] != "all"]
    columns = ["method", grouping, "site", "true_positive", "false_positive", "false_negative"]
    table = detection_table(pd.DataFrame(rows, columns=columns)).set_index(["group", "site"])
    for key, printed in TABLE_4[grouping].items():
        assert table.loc[key, "true_positive":].tolist() == pytest.approx(printed, abs=0.25)


def test_a_joint_needs_both_positions_right():
    scores = pd.DataFrame(
        {"patient": [*"aabbc"], "mouth": ["closed", "open"] * 2 + ["closed"], "true_positive": [1, 1, 1, 0, 1]}
    ).assign(method="net", side="left", site="A")
    table = assigned_joints(scores).set_index("site")
    assert table.loc["A", ["joints", "assigned", "assigned_pct"]].tolist() == [2, 1, 50]


def test_patients_are_the_unit_of_a_test_and_folds_of_its_spread():
    """Six patients who all gain give an exact P of 2 / 2⁶, however many scans each has."""
    patients = np.repeat(range(6), 5)
    first = pd.DataFrame({"method": "a", "patient": patients, "fold": (patients // 3).astype(str), "dice": 0.8})
    scores = pd.concat([first, first.assign(method="b", dice=0.79 - 0.01 * patients)])
    scores = scores.assign(cldice=1.0, iou=1.0, detected=1.0, hd95_mm=np.nan, assd_mm=1.0, missed=False)
    tests = paired_tests(scores).set_index("measure")
    assert tests.loc["dice", ["patients", "difference", "p_value"]].tolist() == pytest.approx([6, 0.035, 2 / 64])
    assert tests.loc["dice", "p_adjusted"] == pytest.approx(5 * 2 / 64)
    row = summarise(scores).set_index(["method", "measure"]).loc["b", "dice"]
    assert (row["mean"], row["sd_of_folds"]) == pytest.approx((0.765, 0.03 / np.sqrt(2)))
