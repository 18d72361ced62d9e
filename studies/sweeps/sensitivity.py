"""Intervals, Sobol indices and the stability of a ranking, from samples in which NaN is a solve with no result."""

import warnings
from dataclasses import dataclass

import numpy as np
import pandas as pd
from SALib.analyze import sobol
from SALib.sample.sobol import sample as saltelli_design
from scipy.stats import ConstantInputWarning, qmc
from sklearn.exceptions import ConvergenceWarning
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, WhiteKernel

from anatomy.model import Floats

HELD_OUT_SHARE = 0.25
MAX_TRAINING = 512  # fitting costs the cube of this
MIN_SAMPLES_A_FACTOR = 2
SURROGATE_SAMPLES = 1024  # rows of Saltelli's design


def unit_samples(count: int, factors: int, seed: int) -> Floats:
    """Points spread evenly over the unit cube. More samples extend the same sequence."""
    return qmc.Sobol(factors, rng=seed).random_base2(int(np.ceil(np.log2(count))))[:count]


def interval(values: Floats, coverage: float) -> tuple[float, float]:
    """Bounds that hold whatever the unsolved samples' values are. NaN if those are too many to bound."""
    tail = (1 - coverage) / 2
    # The same order statistic from either end.
    low, high = (
        sign * np.quantile(np.nan_to_num(sign * values, nan=-np.inf), tail, method="inverted_cdf") for sign in (1, -1)
    )
    return (float(low), float(high)) if np.isfinite([low, high]).all() else (np.nan, np.nan)


@dataclass(frozen=True, eq=False)
class Indices:
    """Shares of an outcome's variance: of each factor alone, and with all its interactions."""

    first_order: Floats
    total: Floats
    unexplained: float  # share of the variance that the surrogate missed, in samples that it had not seen
    message: str = ""  # why the indices are NaN, if they are


def sobol_indices(shares: Floats, values: Floats, max_unsolved: float, max_unexplained: float) -> Indices:
    """SALib's indices of a Gaussian process through the samples (n, factors), which lie in the unit cube.

    Saltelli's design takes thousands of solves. The process stands in for the model, if it passes a test on samples
    that were held out of its fit.
    """
    solved, factors = np.isfinite(values), shares.shape[1]

    def none(message: str, unexplained: float = np.nan) -> Indices:
        return Indices(np.full(factors, np.nan), np.full(factors, np.nan), unexplained, message)

    if (~solved).mean() > max_unsolved:
        return none(f"{(~solved).sum()} of {len(values)} samples have no result. Narrow the ranges, or bite less hard.")
    shares, values = shares[solved], values[solved]
    if len(values) < MIN_SAMPLES_A_FACTOR * factors:
        return none(f"{factors} settings need at least {MIN_SAMPLES_A_FACTOR * factors} samples.")
    if np.ptp(values) <= 1e-9 * np.abs(values).max():
        return none("None of these settings changes it.")

    seen = min(round((1 - HELD_OUT_SHARE) * len(values)), MAX_TRAINING)
    kernel = ConstantKernel(10.0) * RBF(np.full(factors, 3.0), (0.05, 1e3)) + WhiteKernel(1e-2, (1e-6, 1))
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # idle factors end at their bound
        fitted = GaussianProcessRegressor(kernel, normalize_y=True).fit(shares[:seen], values[:seen])
    unexplained = float(np.mean((fitted.predict(shares[seen:]) - values[seen:]) ** 2) / values.var())
    if unexplained > max_unexplained:
        return none(f"The surrogate misses {unexplained:.0%} of the variance. Take more samples.", unexplained)

    problem = {"num_vars": factors, "names": list(map(str, range(factors))), "bounds": [[0, 1]] * factors}
    design = saltelli_design(problem, SURROGATE_SAMPLES, calc_second_order=False, seed=0)
    found = sobol.analyze(problem, fitted.predict(design), calc_second_order=False, num_resamples=2, seed=1)
    return Indices(found["S1"], found["ST"], unexplained)


def rank_stability(nominal: Floats, samples: Floats) -> pd.DataFrame:
    """For each row of samples (n, people), how its order of the people agrees with the nominal one.

    The correlation is Spearman's, over those who were solved. A pair with an unsolved member has not kept its order.
    """
    order = np.sign(nominal[:, None] - nominal)
    pairs = np.triu_indices(len(nominal), 1)
    kept = [(np.sign(row[:, None] - row) == order)[pairs].mean() for row in samples]
    with warnings.catch_warnings(action="ignore", category=ConstantInputWarning):  # equal people give NaN
        correlation = pd.DataFrame(samples.T).corrwith(pd.Series(nominal), method="spearman")
    return pd.DataFrame({"rank_correlation": correlation, "pairs_kept": kept})
