import pandas as pd
import pytest

from tests.docs.manual import run_page


def test_the_page_gives_least_squares_on_each_persons_mean(tmp_path):
    names = run_page("docs/statistics.md", tmp_path)
    assert names["unadjusted"]["estimate"][0] == pytest.approx(117.05 - 123)
    adjusted, covariates = (
        pd.read_csv(tmp_path / "out" / f"{name}.csv") for name in ("group_differences", "covariate_effects")
    )
    assert adjusted.loc[0, ["contrast", "degrees_of_freedom", "adjusted_for"]].tolist() == [
        "TMD - healthy",
        2,
        "sex, age",
    ]
    assert covariates["contrast"].tolist() == ["male - female", "per unit"] * 2
    assert "healthy (n = 3) and TMD (n = 3)" in (tmp_path / "out" / "methods.txt").read_text("utf-8")
