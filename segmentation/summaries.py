"""From a table with a row for each method and case to means, paired tests and the tables of Nozawa et al. 2022."""

from itertools import combinations

import numpy as np
import pandas as pd

MEASURES = ["dice", "cldice", "iou", "detected", "hd95_mm", "assd_mm"]
COUNTS = ["true_positive", "false_positive", "false_negative"]
GROUPINGS = ("disc_position", "condyle_position", "mouth")
ALL, UNKNOWN = "all", "unknown"


def summarise(scores: pd.DataFrame) -> pd.DataFrame:
    """Means over cases, with the spread between cases and, as TISC gives it, between the means of the folds."""
    long = scores.melt([each for each in ("method", "fold", "missed") if each in scores], MEASURES, "measure")
    groups = long.dropna(subset="value").groupby(["method", "measure"], sort=False)
    table = groups["value"].agg(mean="mean", sd="std", median="median", cases="count")
    table["missed"] = groups["missed"].sum()
    if "fold" in scores:
        folds = long[long["fold"] != ""].groupby(["method", "measure", "fold"])["value"].mean()
        table = table.join(folds.groupby(["method", "measure"]).agg(mean_of_folds="mean", sd_of_folds="std"))
    return table.reset_index()


def summarise_sites(scores: pd.DataFrame) -> pd.DataFrame:
    """Each site by itself, as Nozawa et al. 2022 set their own hospital beside another."""
    sites = scores.groupby(scores["site"].replace("", UNKNOWN))
    return pd.concat({site: summarise(rows) for site, rows in sites}, names=["site"]).reset_index("site")


def paired_tests(scores: pd.DataFrame) -> pd.DataFrame:
    """Wilcoxon's signed-rank test on patients' means, as one patient's scans are alike. Holm's method adjusts P."""
    from scipy import stats  # these take longer to import than one method takes to score
    from statsmodels.stats.multitest import multipletests

    means = scores.groupby(["method", "patient"])[MEASURES].mean()
    rows = []
    for first, second in combinations(scores["method"].unique(), 2):
        for measure, column in (means.loc[first] - means.loc[second]).items():
            differences = column.dropna().round(12)
            if (count := len(differences)) < 2:
                continue
            mean, margin = differences.mean(), stats.t.ppf(0.975, count - 1) * differences.sem()
            p_value = stats.wilcoxon(differences).pvalue if differences.any() else 1.0
            rows.append((first, second, measure, count, mean, mean - margin, mean + margin, p_value))
    columns = ["method", "against", "measure", "patients", "difference", "ci_low", "ci_high", "p_value"]
    tests = pd.DataFrame(rows, columns=columns)
    return tests.assign(p_adjusted=multipletests(tests["p_value"], method="holm")[1] if rows else np.nan)


def detection_table(scores: pd.DataFrame) -> pd.DataFrame:
    """Recall, precision and F in percent, for all images and for each position, at each site and at all together."""
    scores = _with_totals(scores, "site")
    parts = [scores.assign(grouping=ALL, group=ALL)]
    parts += [
        scores.assign(grouping=each, group=scores[each].replace("", UNKNOWN)) for each in GROUPINGS if each in scores
    ]
    table = pd.concat(parts).groupby(["method", "grouping", "group", "site"], sort=False)[COUNTS].sum()
    right, stray, missed = (table[each] for each in COUNTS)
    table["recall_pct"] = 100 * right / (right + missed)
    table["precision_pct"] = 100 * right / (right + stray)
    table["f_measure_pct"] = 200 * right / (2 * right + stray + missed)
    return table.reset_index()


def assigned_joints(scores: pd.DataFrame) -> pd.DataFrame:
    """A joint is rightly assigned if it is a true positive with the mouth closed and open. Both must be listed."""
    scores = scores[(scores["side"] != "") & (scores["mouth"] != "")]
    described = {each: (each, "max") for each in ("site", "joint_class") if each in scores}
    joints = scores.groupby(["method", "patient", "side"], sort=False).agg(
        positions=("mouth", "nunique"), right=("true_positive", "min"), **described
    )
    joints = _with_totals(_with_totals(joints[joints["positions"] == 2].reset_index(), "site"), "joint_class")
    table = joints.groupby(["method", "joint_class", "site"], sort=False)["right"].agg(joints="size", assigned="sum")
    return table.assign(assigned_pct=100 * table["assigned"] / table["joints"]).reset_index()


def _with_totals(table: pd.DataFrame, column: str) -> pd.DataFrame:
    """Every row once under `all`, and once more under its own value."""
    own = [table.replace({column: {"": UNKNOWN, ALL: f"{ALL} (as given)"}})] if column in table else []
    return pd.concat([table.assign(**{column: ALL}), *own], ignore_index=True)
