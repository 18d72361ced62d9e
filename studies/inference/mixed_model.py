"""A linear model with a random intercept for each person, by REML."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import optimize, stats
from statsmodels.regression.linear_model import OLS

from anatomy.model import Floats, Indices
from tmjlab.errors import SolverError

# Between-person over within-person variance. At the ends the fit equals least squares on rows, or on persons' means.
LOG_RATIOS = np.linspace(-14, 20, 35)


@dataclass(frozen=True)
class Effect:
    estimate: float
    standard_error: float
    ci_low: float
    ci_high: float
    p_value: float
    degrees_of_freedom: int
    effect_size: float  # the estimate over the standard deviation of one measurement, between and within people


def fit_mixed_model(
    values: Floats, predictors: pd.DataFrame, people: pd.Series, sides: pd.Series | None = None
) -> dict[str, Effect]:
    """Each predictor's effect, with a 95% t interval whose degrees of freedom count people and not rows.

    Sides get a fixed effect: in a molar bite one joint carries far more than the other, and that is not noise.
    """
    person = pd.factorize(people)[0]
    rows_of_person = np.bincount(person)[person]
    of_people = np.column_stack([np.ones(len(values)), predictors.to_numpy(float)])
    of_sides = np.empty((len(values), 0))
    if sides is not None and rows_of_person.max() > 1:
        of_sides = pd.get_dummies(sides, drop_first=True).to_numpy(float)
    design = np.column_stack([of_people, of_sides])
    freedom = int(person.max()) + 1 - of_people.shape[1]
    if freedom < 1:
        raise SolverError("too few people for this model")
    if np.linalg.matrix_rank(design) < design.shape[1]:
        raise SolverError("a covariate is constant, or cannot be told apart from the group")
    unexplained = _residual_spread(values, design)
    if unexplained <= 1e-9 * np.abs(values).max():
        raise SolverError("the measure does not vary within the groups")

    rows = np.column_stack([values - values.mean(), design])
    means = np.column_stack([np.bincount(person, column)[person] for column in rows.T]) / rows_of_person[:, None]
    within, within_sides = (rows - means)[:, 0], (rows - means)[:, 1 + of_people.shape[1] :]
    if rows_of_person.max() > 1 and _residual_spread(within, within_sides) < 1e-3 * unexplained:
        # One value written on both sides has no within-person variance, and REML would count it twice.
        levelled = values - of_sides @ np.linalg.lstsq(within_sides, within)[0]
        once = predictors.astype(float).groupby(person).mean()
        return fit_mixed_model(pd.Series(levelled).groupby(person).mean().to_numpy(), once, once.index.to_series())
    ratio = _variance_ratio(rows, means, rows_of_person) if rows_of_person.max() > 1 else 0.0
    whitened = _whitened(rows, means, rows_of_person, ratio)
    fit = OLS(whitened[:, 0], whitened[:, 1:]).fit()
    spread = np.sqrt(fit.scale * (1 + ratio))
    reach = stats.t.ppf(0.975, freedom)
    return {
        name: Effect(
            estimate=float(estimate),
            standard_error=float(error),
            ci_low=float(estimate - reach * error),
            ci_high=float(estimate + reach * error),
            p_value=float(2 * stats.t.sf(abs(estimate) / error, freedom)),
            degrees_of_freedom=freedom,
            effect_size=float(estimate / spread),
        )
        for name, estimate, error in zip(predictors.columns, fit.params[1:], fit.bse[1:], strict=False)
    }


def _residual_spread(values: Floats, design: Floats) -> float:
    return float(np.std(values - design @ np.linalg.lstsq(design, values)[0]))


def _whitened(rows: Floats, means: Floats, rows_of_person: Indices, ratio: float) -> Floats:
    """Taking this share of each person's mean off their rows leaves the errors independent."""
    return rows - (1 - 1 / np.sqrt(1 + rows_of_person * ratio))[:, None] * means


def _variance_ratio(rows: Floats, means: Floats, rows_of_person: Indices) -> float:
    """The one free parameter, by a direct search: MixedLM's own optimisers crash or stop short when it is near zero.

    `rows` hold the values and then the design X. With V = I + ratio ZZᵀ, n rows and p effects, the REML deviance is
    (n − p) log(rᵀV⁻¹r) + log|XᵀV⁻¹X| + log|V|. The QR of the whitened rows has the first two on its diagonal.
    """

    def deviance(log_ratio: float) -> float:
        ratio = np.exp(log_ratio)
        values_last = np.roll(_whitened(rows, means, rows_of_person, ratio), -1, axis=1)
        *of_design, of_residual = 2 * np.log(np.abs(np.linalg.qr(values_last, mode="r").diagonal()))
        of_people = np.log1p(rows_of_person * ratio) / rows_of_person
        return float((len(rows) - len(of_design)) * of_residual + sum(of_design) + of_people.sum())

    # With sides missing there can be two minima, so a grid finds the deeper one first.
    nearest = int(np.argmin([deviance(each) for each in LOG_RATIOS]))
    bounds = LOG_RATIOS[np.clip([nearest - 1, nearest + 1], 0, len(LOG_RATIOS) - 1)]
    best = optimize.minimize_scalar(deviance, bounds=bounds, method="bounded", options={"xatol": 1e-5})
    if not (best.success and np.isfinite(best.fun)):
        raise SolverError("the mixed model did not converge")
    return float(np.exp(best.x))
