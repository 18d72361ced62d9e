"""A small cohort with a known truth. It tests the code, and says nothing about patients."""

import numpy as np

from anatomy.generated import generate_jaw, random_shape
from anatomy.meshes import point_areas
from anatomy.regions import label_regions
from mandible_ml.cross_validation import assess, plan_folds, pool_folds
from mandible_ml.evaluation import assign_folds, performance
from mandible_ml.regions import SaliencyMap, region_shares
from mandible_ml.settings import ClassifierSettings
from mandible_ml.voxels import bone_points


def cross_validate(bones, is_case, folds, settings, explain=True):
    fits = plan_folds(bones, is_case, folds, settings, explain=explain)
    return pool_folds((assess(fit, fit.train()) for fit in fits), len(bones))


def shares_on(jaw, saliency):
    points_mm = jaw.surface.points_mm
    return region_shares(saliency, points_mm, point_areas(jaw.surface), label_regions(points_mm, jaw.landmarks))


def test_a_lump_on_the_right_ramus_is_found_on_its_own_side_and_shuffled_labels_are_not():
    settings = ClassifierSettings(voxel_mm=5, steps=150, views=8, folds=2, device="cpu")
    rng = np.random.default_rng(0)
    jaws = [generate_jaw(random_shape(rng)) for _ in range(32)]
    is_case = np.arange(32) % 2 == 1
    ball_mm = 2.5 * np.argwhere(np.linalg.norm(np.indices((11, 11, 11)) - 5, axis=0) <= 5) - 12.5
    bones = [bone_points(jaw.surface, settings) for jaw in jaws]
    for person in np.flatnonzero(is_case):
        at = jaws[person].landmarks.at
        centre_mm = (at("ramus_front", "right") + at("ramus_back", "right")) / 2
        bones[person] = np.unique(np.vstack([bones[person], ball_mm + 2.5 * (centre_mm // 2.5 + 0.5)]), axis=0).astype(
            "f4"
        )

    folds = assign_folds(is_case, settings)
    result = cross_validate(bones, is_case, folds, settings)
    assert performance(result.scores, result.thresholds, is_case, folds).auc > 0.9
    leaders = []
    for person in np.flatnonzero(is_case):
        shares = shares_on(jaws[person], result.explanations[person].grad_cam)
        leader = max(shares, key=lambda each: each.share)
        leaders.append((leader.region, leader.side))
    assert leaders.count(("ramus", "right")) >= 0.8 * len(leaders), leaders

    shuffled = rng.permutation(is_case)
    folds = assign_folds(shuffled, settings)
    control = cross_validate(bones, shuffled, folds, settings, explain=False)
    assert not performance(control.scores, control.thresholds, shuffled, folds).beats_chance


def test_even_saliency_gives_every_region_an_even_share_whatever_its_size():
    jaw = generate_jaw(random_shape(np.random.default_rng(0)))
    even = SaliencyMap(np.ones((2, 2, 2)), np.zeros(3), np.ones(3))
    shares = shares_on(jaw, even)
    np.testing.assert_allclose([each.share for each in shares], 0.1)
    np.testing.assert_allclose([each.raw_share for each in shares], [each.area_share for each in shares])
