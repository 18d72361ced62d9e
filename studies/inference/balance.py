"""Whether the groups differ in sex or age, either of which changes a jaw's size by itself."""

import pandas as pd
from scipy import stats

# A confounder does harm long before its imbalance is significant, so size counts as well as P.
SHARE_GAP = 0.2
AGE_GAP_SD = 0.5
P_VALUE = 0.05


def imbalance_warnings(people: pd.DataFrame, reference: str) -> list[str]:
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
                warnings.append(_warning("sex", f"{ours:.0%} {sex} in {group}, {theirs:.0%} in {reference}"))
        if "age" in pair:
            ages = [pair["age"][pair["group"] == name].dropna() for name in (group, reference)]
            if min(map(len, ages)) > 1 and (spread := ((ages[0].var() + ages[1].var()) / 2) ** 0.5) > 0:
                ours, theirs = (each.mean() for each in ages)
                if (
                    abs(ours - theirs) >= AGE_GAP_SD * spread
                    or stats.ttest_ind(*ages, equal_var=False).pvalue < P_VALUE
                ):
                    warnings.append(_warning("age", f"mean {ours:.0f} in {group}, {theirs:.0f} in {reference}"))
    return warnings


def _warning(column: str, figures: str) -> str:
    return (
        f"The groups differ in {column} ({figures}), so a difference in shape may be one of {column}. "
        f"--covariates {column} adjusts the group differences for it; nothing adjusts the classifier."
    )
