"""Whether the groups differ in sex, age or how they were scanned, each of which changes the measures by itself."""

from collections.abc import Collection

import pandas as pd
from scipy import stats

# A confounder does harm long before its imbalance is significant, so size counts as well as P.
SHARE_GAP = 0.2
AGE_GAP_SD = 0.5
SLICE_RATIO = 1.25
P_VALUE = 0.05


def imbalance_warnings(people: pd.DataFrame, reference: str, covariates: Collection[str] = ()) -> list[str]:
    if "group" not in people:
        return []
    people = people.drop_duplicates("participant")
    warnings = []
    for group in people["group"].dropna().unique():
        if group == reference:
            continue
        pair = people[people["group"].isin([group, reference])]
        if "sex" in pair and min((counts := pd.crosstab(pair["group"], pair["sex"])).shape) > 1:
            shares = counts.div(counts.sum(axis=1), axis=0)
            sex = shares.diff().iloc[1].abs().round(9).idxmax()
            ours, theirs = shares[sex][group], shares[sex][reference]
            if abs(ours - theirs) >= SHARE_GAP or stats.chi2_contingency(counts).pvalue < P_VALUE:
                figures = f"{ours:.0%} {sex} in {group}, {theirs:.0%} in {reference}"
                warnings.append(_warning("sex", figures, covariates))
        if "age" in pair:
            ages = [pair["age"][pair["group"] == name].dropna() for name in (group, reference)]
            if min(map(len, ages)) > 1 and (spread := ((ages[0].var() + ages[1].var()) / 2) ** 0.5) > 0:
                ours, theirs = (each.mean() for each in ages)
                if (
                    abs(ours - theirs) >= AGE_GAP_SD * spread
                    or stats.ttest_ind(*ages, equal_var=False).pvalue < P_VALUE
                ):
                    figures = f"mean {ours:.0f} in {group}, {theirs:.0f} in {reference}"
                    warnings.append(_warning("age", figures, covariates))
        if "slice_mm" in pair:
            ours, theirs = (pair["slice_mm"][pair["group"] == name].mean() for name in (group, reference))
            if ours >= SLICE_RATIO * theirs or theirs >= SLICE_RATIO * ours:
                warnings.append(
                    f"The groups were scanned differently (mean slices of {ours:.2g} mm in {group}, {theirs:.2g} mm in "
                    f"{reference}), which by itself changes the condyle's shape, contact and the classifier's score."
                )
    return warnings


def _warning(column: str, figures: str, covariates: Collection[str]) -> str:
    if column in covariates:
        return (
            f"The groups differ in {column} ({figures}). Their differences are adjusted for it; "
            "the plotted points, the regressions and the classifier are not."
        )
    return (
        f"The groups differ in {column} ({figures}), so a difference in shape may be one of {column}. "
        f"--covariates {column} adjusts the group differences for it; nothing adjusts the classifier."
    )
