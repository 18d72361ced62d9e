import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from scipy import stats

from studies.inference.groups import group_tables
from studies.inference.settings import StatisticsSettings


def two_sided_table(values, groups):
    return pd.DataFrame(
        {
            "participant": np.repeat([f"p{number}" for number in range(len(groups))], 2),
            "group": np.repeat(groups, 2),
            "value": np.ravel(values),
        }
    )


def random_table(seed, people=20, between=3.0):
    rng = np.random.default_rng(seed)
    values = 120 + between * rng.normal(size=(people, 1)) + rng.normal(size=(people, 2))
    return two_sided_table(values, ["control", "case"] * (people // 2))


def compare(table, **settings):
    return group_tables([(table, ["value"])], StatisticsSettings(**settings))["group_differences"]


def test_with_both_sides_it_is_the_t_test_on_each_persons_mean():
    table = random_table(1)
    means = table.groupby(["group", "participant"])["value"].mean()
    expected = stats.ttest_ind(means["case"], means["control"])
    row = compare(table).iloc[0]
    assert row["contrast"] == "case - control"
    assert row["p_value"] == pytest.approx(expected.pvalue, rel=1e-3)
    assert (row["ci_low"], row["ci_high"]) == pytest.approx(tuple(expected.confidence_interval()), rel=1e-3)


def test_with_missing_sides_and_covariates_it_agrees_with_statsmodels_own_fit():
    table = random_table(2, people=30)
    table["age"] = np.repeat(np.random.default_rng(3).uniform(20, 60, 30), 2)
    table["sex"] = np.repeat(["female", "female", "male"] * 10, 2)
    table = table.drop([0, 7, 12, 21, 40])
    peer = smf.mixedlm("value ~ I(1 * (group == 'case')) + age + sex", table, groups="participant").fit(reml=True)
    name = "I(1 * (group == 'case'))"
    row = compare(table, covariates=("age", "sex")).iloc[0]
    assert row["estimate"] == pytest.approx(peer.params[name], rel=1e-3)
    assert row["standard_error"] == pytest.approx(peer.bse[name], rel=5e-3)
    adjusted = group_tables([(table, ["value"])], StatisticsSettings(covariates=("age", "sex")))["covariate_effects"]
    assert adjusted["contrast"].tolist() == ["per unit", "male - female"]
    assert adjusted["estimate"].tolist() == pytest.approx(peer.params[["age", "sex[T.male]"]].tolist(), rel=1e-3)


def test_a_measured_disc_is_never_set_against_a_generic_one():
    table = random_table(9)
    scanned = (table["group"] == "case") & (table.index < 30)

    def with_measured_discs(where):
        geometry = np.where(where, "measured_disc", "generic")
        return table.assign(joint_geometry=geometry), table.assign(
            joint_geometry=geometry, value=table["value"] + 50 * where
        )

    plain, shifted = (compare(each).iloc[0] for each in with_measured_discs(scanned))
    assert (shifted["estimate"], shifted["p_value"]) == pytest.approx((plain["estimate"], plain["p_value"]), rel=1e-4)
    confounded = compare(with_measured_discs(table["group"] == "case")[1]).iloc[0]
    assert np.isnan(confounded["p_value"])
    assert "cannot be told apart from the group (the basis" in confounded["message"]


def test_no_variance_between_people_still_gives_an_interval():
    spread = np.tile(np.arange(1, 7), 2)[:, None] * [1, -1]
    table = two_sided_table(np.repeat([120, 115], 6)[:, None] + spread, ["control"] * 6 + ["case"] * 6)
    with_sides = compare(table.assign(side=["left", "right"] * 12)).iloc[0]
    assert -8 < with_sides["ci_low"] < with_sides["estimate"] == pytest.approx(-5)
    row = compare(table).iloc[0]
    assert row["estimate"] == pytest.approx(-5)
    # With nothing between people this is least squares on 24 rows: residual variance 4 × 91 / 22, 12 rows a group.
    assert row["standard_error"] == pytest.approx(np.sqrt(4 * 91 / 22 * 2 / 12), rel=1e-3)


def test_copying_one_side_to_the_other_adds_no_evidence():
    one_side = random_table(4).iloc[::2]
    assert compare(pd.concat([one_side, one_side], ignore_index=True))["p_value"][0] == pytest.approx(
        compare(one_side)["p_value"][0], rel=1e-9
    )


def test_loads_are_not_pooled_and_holm_counts_them_all():
    table = pd.concat([random_table(seed).assign(load_n=load) for seed, load in ((5, 30.0), (6, 60.0))])
    result = compare(table.reset_index(drop=True))
    assert result["measure"].tolist() == ["value (30 N)", "value (60 N)"]
    assert result["p_adjusted"].min() == pytest.approx(min(1, 2 * result["p_value"].min()))


@pytest.mark.parametrize(
    ("table", "cause"),
    [
        (random_table(7).assign(value=3.0), "does not vary"),
        (random_table(7).iloc[:6], "at least 2 people"),
    ],
)
def test_a_model_that_cannot_be_fitted_says_why_and_has_no_numbers(table, cause):
    row = compare(table).iloc[0]
    assert cause in row["message"]
    assert row[["estimate", "p_value", "p_adjusted"]].isna().all()


def test_the_gap_between_working_and_balancing_joints_is_not_noise():
    table = random_table(8).assign(side=["left", "right"] * 20).drop([3, 7, 11])
    lopsided = table.assign(value=table["value"] + 22 * (table["side"] == "right"))
    figures = ["estimate", "standard_error"]
    assert compare(lopsided)[figures].to_numpy() == pytest.approx(compare(table)[figures].to_numpy(), rel=1e-3)
