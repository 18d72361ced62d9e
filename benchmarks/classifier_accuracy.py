"""The classifier on cohorts of 104 jaws with a known truth: `planted`, or `null` for ten with nothing planted."""

import sys

import numpy as np
from planted_cohorts import SITES, make_cohort
from timing import in_parallel, public_data, table

from anatomy.meshes import point_areas
from mandible_ml.cross_validation import assess, plan_folds, pool_folds
from mandible_ml.evaluation import Performance, assign_folds, logistic_scores, performance
from mandible_ml.regions import region_shares
from mandible_ml.settings import ClassifierSettings
from studies.demo import QUICK_CLASSIFIER

PLANTED = {
    "chin": "A defect at the left of the chin",
    "ramus": "A defect in the right ramus",
    "condyle": "A defect in the left condyle",
    "size": "Cases 5% smaller",
}


def evaluate(origin: str, planted: str, seed: int, settings: ClassifierSettings) -> tuple[Performance, float, str]:
    """The network's performance, the AUC of size alone, and how often the planted region and side lead."""
    jaws, is_case = make_cohort(origin, planted, seed, settings)
    folds = assign_folds(is_case, settings, np.array([jaw.source for jaw in jaws]))
    fits = plan_folds([jaw.bone_mm for jaw in jaws], is_case, folds, settings, explain=planted in SITES)
    result = pool_folds((assess(fit, fit.train()) for fit in fits), len(jaws))
    size = performance(*logistic_scores(np.array([[jaw.length_mm] for jaw in jaws]), is_case, folds), is_case, folds)
    hits = []
    for person in np.flatnonzero(is_case) if planted in SITES else []:
        jaw, saliency = jaws[person], result.explanations[person].grad_cam
        shares = region_shares(saliency, jaw.surface.points_mm, point_areas(jaw.surface), jaw.regions)
        leader = max(shares, key=lambda each: each.share)
        hits.append(leader.share > 0 and (leader.region, leader.side) == (planted, SITES[planted]))
    led = f"{sum(hits)} of {len(hits)}" if hits else ""
    return performance(result.scores, result.thresholds, is_case, folds), size.auc, led


def planted() -> None:
    public_data()
    cohorts = [(origin, site) for site in SITES for origin in ("generated", "public")] + [("generated", "size")]
    results = in_parallel(lambda cohort: evaluate(*cohort, 0, ClassifierSettings(folds=3)), cohorts)
    table(
        ("Planted", "Jaws", "Out-of-fold AUC (95% CI)", "Size alone", "Cases led by that region and side"),
        (
            (PLANTED[site], origin, f"{ours.auc:.2f} ({ours.ci_low:.2f} to {ours.ci_high:.2f})", f"{size:.2f}", led)
            for (origin, site), (ours, size, led) in zip(cohorts, results, strict=True)
        ),
    )


def null() -> None:
    settings = ClassifierSettings(**QUICK_CLASSIFIER)
    results = in_parallel(lambda seed: evaluate("generated", "nothing", seed, settings)[0], range(10))
    aucs, findings = [each.auc for each in results], sum(each.beats_chance for each in results)
    print(f"The mean AUC is {np.mean(aucs):.2f} ({min(aucs):.2f} to {max(aucs):.2f}). {findings} of 10 give a finding.")


if __name__ == "__main__":
    {"planted": planted, "null": null}[sys.argv[1]]()
