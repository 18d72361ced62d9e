"""Principal components of z-scored measures, with one row for each person."""

from collections.abc import Sequence

import numpy as np
import pandas as pd


def component_tables(table: pd.DataFrame, measures: Sequence[str]) -> dict[str, pd.DataFrame]:
    """`pca_loadings` and `pca_scores`; or neither, unless two measures vary and more people than measures have all."""
    people = table.groupby("participant", sort=False)[list(measures)].mean().dropna()
    people = people.loc[:, people.std() > 1e-9 * people.abs().max()]
    if not 2 <= people.shape[1] < len(people):
        return {}
    z_scores = (people - people.mean()) / people.std()
    _, singular, axes = np.linalg.svd(z_scores, full_matrices=False)
    axes *= np.where(axes.sum(axis=1) < 0, -1, 1)[:, None]  # so that a size component grows with size
    variances = singular**2 / (len(people) - 1)
    names = [f"pc{number + 1}" for number in range(len(axes))]
    loadings = pd.DataFrame(
        {
            "loading": axes.ravel(),
            "correlation": (axes * np.sqrt(variances)[:, None]).ravel(),
            "variance_share": np.repeat(variances / variances.sum(), len(axes)),
        },
        index=pd.MultiIndex.from_product([names, people.columns], names=["component", "measure"]),
    )
    scores = (z_scores @ axes.T).set_axis(names, axis=1)
    return {"pca_loadings": loadings.reset_index(), "pca_scores": scores.reset_index()}
