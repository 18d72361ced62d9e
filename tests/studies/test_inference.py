import numpy as np
import pandas as pd
import pytest
from scipy import stats

from anatomy.model import LENGTHS
from studies.inference.balance import imbalance_warnings
from studies.inference.groups import group_tables
from studies.inference.pca import component_tables
from studies.inference.regressions import regress_on_shape
from studies.inference.settings import StatisticsSettings
from studies.measurements import read_measurements
from tmjlab.errors import InputError


def test_two_measures_with_correlation_r_share_their_variance_as_one_plus_and_minus_r():
    values = np.random.default_rng(0).normal(size=(30, 2)) @ [[1, 40], [0, 30]]
    table = pd.DataFrame(values, columns=["a", "b"]).assign(participant=range(30))
    r = table["a"].corr(table["b"])
    result = component_tables(table, ["a", "b"])
    first = result["pca_loadings"].query("component == 'pc1'")
    assert first["variance_share"].tolist() == pytest.approx([(1 + r) / 2] * 2)
    assert first["loading"].tolist() == pytest.approx([0.5**0.5] * 2)
    assert first["correlation"].iloc[0] == pytest.approx(result["pca_scores"]["pc1"].corr(table["a"]))


def test_a_regression_finds_a_planted_slope_and_counts_people_not_sides():
    rng = np.random.default_rng(1)
    shape = pd.DataFrame(rng.normal(100, 5, (16, 5)), columns=[*LENGTHS, "condyle_flatness"])
    shape = shape.assign(participant=np.repeat(range(8), 2), side=["left", "right"] * 8)
    forces = shape[["participant", "side"]].assign(
        bite_force_n=30.0, joint_force_n=50 - 0.2 * shape["length_3d_mm"], moment_arm_ratio=0.3
    )
    fits = regress_on_shape({"morphometrics": shape, "joint_forces": forces.iloc[::-1]})
    fit = fits.set_index(["outcome", "predictor"]).loc["joint_force_n (30 N)", "length_3d_mm"]
    assert fit[["slope", "intercept", "r_squared", "people"]].tolist() == pytest.approx([-0.2, 50, 1, 8])

    means = shape.groupby("participant")[["length_2d_mm", "condyle_flatness"]].mean()
    peer = stats.linregress(*means.to_numpy().T)
    fit = fits.set_index(["outcome", "predictor"]).loc["condyle_flatness", "length_2d_mm"]
    assert fit[["slope", "r_squared", "p_value"]].tolist() == pytest.approx([peer.slope, peer.rvalue**2, peer.pvalue])

    large = shape.groupby("participant")["length_3d_mm"].transform("mean") > 100
    forces = forces.assign(attachments=np.where(large, "measured", "estimated"))
    forces["joint_force_n"] += 9 * large
    fits = regress_on_shape({"morphometrics": shape, "joint_forces": forces}).set_index(["outcome", "predictor"])
    assert fits["slope"]["joint_force_n (30 N)", "length_3d_mm"] == pytest.approx(-0.2)


def test_groups_that_differ_in_sex_or_age_are_pointed_out():
    people = pd.DataFrame({"participant": range(20), "group": ["control"] * 10 + ["case"] * 10})
    people = people.assign(sex=["female", "male"] * 10, age=list(range(30, 40)) * 2)
    assert imbalance_warnings(people, "control") == []
    people.loc[10:, ["sex", "age"]] = "female", 45
    sex, age = imbalance_warnings(people, "control")
    assert "100% female in case, 50% in control" in sex
    assert "mean 45 in case, 34 in control" in age
    assert "are adjusted for it" in imbalance_warnings(people, "control", ["sex"])[0]
    scanned = people[["participant", "group"]].assign(slice_mm=[0.5] * 10 + [2.5] * 10)
    assert "2.5 mm in case, 0.5 mm in control" in imbalance_warnings(scanned, "control")[0]


def read(tmp_path, text):
    (tmp_path / "table.csv").write_text(text)
    return read_measurements(tmp_path / "table.csv", StatisticsSettings())


@pytest.mark.parametrize("heading", ["site", "Centre", "Scanner ID", "smoking_code"])
def test_numbered_sites_are_categories_and_make_no_difference_between_groups(tmp_path, heading):
    """Site 2 reads 6 more, and scanned most of the cases. A slope over the numbers would blame the groups."""
    counts = {(1, "control"): 8, (1, "tmd"): 2, (2, "control"): 2, (2, "tmd"): 8, (3, "control"): 8, (3, "tmd"): 2}
    people = [(group, site, n % 2) for (site, group), count in counts.items() for n in range(count)]
    rows = [f"{n},{group},{site:.{odd}f},{6 * (site == 2) + odd}" for n, (group, site, odd) in enumerate(people)]
    (path := tmp_path / "table.csv").write_text("\n".join([f"participant,group,{heading},x", *rows, "30,tmd,,99"]))
    settings = StatisticsSettings(covariates=[heading])
    tables = group_tables([(read_measurements(path, settings).table, ["x"])], settings)
    assert tables["group_differences"][["estimate", "people"]].iloc[0].tolist() == pytest.approx([0, 30], abs=1e-6)
    effects = tables["covariate_effects"].set_index("contrast")["estimate"].to_dict()
    assert effects == pytest.approx({"2 - 1": 6, "3 - 1": 0}, abs=1e-6)


def test_a_group_written_on_a_persons_first_row_holds_for_both_sides(tmp_path):
    result = read(tmp_path, "participant,side,group,x,note\nP1,L,Control,1,a\np1,R,,2,b\nP2,L,tmd,3,\nTotal,,,6,\n")
    assert result.table[["participant", "group"]].to_numpy().tolist() == [["P1", "control"]] * 2 + [["P2", "tmd"]]
    assert result.measures == ["x"]
    assert result.left_out == ("Columns with no numbers are left out: note.", "Rows with no group are left out: Total.")


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("1,left,control,1\n1,right,case,2\n", "row 3: '1' has group case here and control above"),
        ("1,left,control,1\n1,L,control,2\n2,left,case,2\n", "row 3: '1' already has a row"),
        ("1,left,control,1\n2,left,case,2\n3,left,case,2O\n", "row 4.*not a number"),
        ("1,left,control,1\n1,R.,control,2\n2,lefy,case,2\n", "side holds .'left', 'right', 'lefy'"),
        ("1,left,control,1\n2,left,case,2\nMean,,case,2\n", "row 4: a total or a mean would count"),
        ("1,left,control,1 mm\n2,left,case,2 mm\n", "'1 mm' is not a number"),
        ("1,left,control,1\n2,left,Control.,2\n", "fewer than two groups"),
    ],
)
def test_a_table_that_would_give_wrong_statistics_is_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, "participant,side,group,x\n" + rows)


def test_a_persons_own_bite_force_is_a_measure_and_a_date_is_not(tmp_path):
    result = read(tmp_path, "participant,group,Bite force (N),seen\n1,control,220,12.03.2020\n2,case,180,1.4.2020\n")
    assert result.measures == ["own_bite_force_n"]


def test_visits_are_not_pooled_as_if_they_were_sides(tmp_path):
    with pytest.raises(InputError, match="'visit' tells apart"):
        read(tmp_path, "participant,group,visit,x\n1,control,pre,1\n1,control,post,2\n2,case,pre,3\n2,case,post,4\n")
