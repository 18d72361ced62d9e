"""Plots of a whole cohort. Each point is a person: the mean of their two sides."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from anatomy.model import REGIONS
from studies.inference.outcomes import SHAPE_MEASURES, basis_of, person_means
from studies.pictures.canvas import FAINT, INK, PALETTE, figure
from studies.report.wording import title_of

# The table, the outcome, the measure of shape and the column of loads.
MECHANISMS = (
    ("joint_forces", "joint_force_n", "length_3d_mm", "bite_force_n"),
    ("contact", "contact_area_mm2", "condyle_flatness", "load_n"),
    ("contact", "mean_energy_density_mpa", "condyle_flatness", "load_n"),
    ("nutrients", "glucose_change_pct", "length_3d_mm", "bite_force_n"),
)


class GroupColours:
    def __init__(self, people: pd.DataFrame, reference: str) -> None:
        groups = people.get("group", pd.Series(index=people.index, dtype=str)).fillna(
            "no group" if "group" in people else "all"
        )
        self.group_of = groups.set_axis(people["participant"])
        names = sorted(groups.unique(), key=lambda name: name != reference)
        self.colours = {name: PALETTE[number % len(PALETTE)] for number, name in enumerate(names)}

    def scatter(self, axes: Axes, x: pd.Series, y: pd.Series) -> None:
        """Both are indexed by participant."""
        for group, colour in self.colours.items():
            own = self.group_of[x.index] == group
            axes.scatter(x[own], y[own], 20, colour, alpha=0.8, lw=0, label=group)

    def legend(self, axes: Axes) -> None:
        if len(self.colours) > 1:
            axes.figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=6)


def draw_shape(morphometrics: pd.DataFrame, groups: GroupColours, target: Path) -> None:
    people = morphometrics.groupby("participant")[list(SHAPE_MEASURES)].mean()
    place = groups.group_of[people.index].map({name: number for number, name in enumerate(groups.colours)})
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(people))
    with figure(target, 10, 2.7) as canvas:
        for axes, measure in zip(canvas.subplots(1, len(SHAPE_MEASURES)), SHAPE_MEASURES, strict=True):
            groups.scatter(axes, place + jitter, people[measure])
            means = people[measure].groupby(place).mean()
            axes.hlines(means, means.index - 0.32, means.index + 0.32, INK, lw=1.5)
            axes.set_xticks(range(len(groups.colours)), list(groups.colours), rotation=45 * (len(groups.colours) > 2))
            axes.set(xlim=(-0.6, len(groups.colours) - 0.4), ylabel=title_of(measure))


def draw_biplot(loadings: pd.DataFrame, scores: pd.DataFrame, groups: GroupColours, target: Path) -> None:
    scores = scores.set_index("participant")
    arrows = loadings.pivot(index="measure", columns="component", values="correlation")[["pc1", "pc2"]]
    shares = loadings.groupby("component")["variance_share"].first()
    reach = 0.85 * scores["pc1"].abs().max()
    with figure(target, 6.4, 3.8) as canvas:
        axes = canvas.subplots()
        groups.scatter(axes, scores["pc1"], scores["pc2"])
        above = -np.inf
        for measure, (x, y) in (reach * arrows).sort_values("pc2").iterrows():
            axes.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": INK})
            above = max(y, above + 0.09 * reach)  # so that labels of parallel arrows do not overlap
            axes.text(x, above, f" {title_of(measure).split(' (')[0]} ", ha="left" if x > 0 else "right", va="center")
            axes.update_datalim([(1.8 * x, 1.1 * above)])
        axes.set_aspect("equal", "datalim")
        axes.set(xlabel=f"PC1, {shares['pc1']:.0%} of the variance", ylabel=f"PC2, {shares['pc2']:.0%}")
        groups.legend(axes)


def draw_mechanisms(tables: Mapping[str, pd.DataFrame], groups: GroupColours, target: Path) -> None:
    shape = tables["morphometrics"][["participant", "side", *SHAPE_MEASURES]]
    shown = [each for each in MECHANISMS if each[0] in tables]
    with figure(target, max(2.5 * len(shown), 3.6), 3.1) as canvas:
        panels = canvas.subplots(1, len(shown), squeeze=False)[0]
        for axes, (name, outcome, predictor, load) in zip(panels, shown, strict=True):
            table, kind = tables[name], "bite"
            if "load_case" in table and (constant := table["load_case"] == "constant").any():
                table, kind = table[constant], "on the joint"
            table = table[table[load] == table[load].max()]
            pairs = table[["participant", "side", outcome]].merge(shape)
            people = person_means(pairs, [predictor, outcome])
            groups.scatter(axes, people[predictor], people[outcome])
            title = f"{table[load].max():g} N {kind}\n{basis_of(table)}"
            axes.set(xlabel=title_of(predictor), ylabel=title_of(outcome), title=title)
        groups.legend(panels[0])


def draw_classifier(tables: Mapping[str, pd.DataFrame], target: Path) -> None:
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import roc_curve

    predictions, regions = tables["predictions"], tables["saliency_regions"]
    is_case = predictions["is_case"]
    with figure(target, 10, 3.1) as canvas:
        roc, calibration, shares = canvas.subplots(1, 3)
        models = {"network": "score", "size alone": "score_size_alone", "six measures": "score_six_measures"}
        for (name, column), colour in zip(models.items(), (INK, *PALETTE[2:]), strict=False):
            roc.plot(*roc_curve(is_case, predictions[column])[:2], color=colour, label=name, lw=1.5)
        roc.set(xlabel="1 − specificity", ylabel="Sensitivity", title="ROC, out of fold")
        roc.legend(loc="lower right")
        observed, scored = calibration_curve(is_case, predictions["score"], n_bins=5, strategy="quantile")
        calibration.plot(scored, observed, "o-", color=INK)
        calibration.set(xlabel="Mean score, in fifths of the people", ylabel="Share who are cases", title="Calibration")
        for axes in (roc, calibration):
            axes.plot([0, 1], [0, 1], color=FAINT, lw=0.7, ls=(0, (4, 3)))

        cases = regions[regions["participant"].isin(predictions["participant"][is_case])]
        means = cases.pivot_table("share", "region", "side").reindex(index=REGIONS, columns=["left", "right"])
        for offset, side, colour in ((-0.2, "left", PALETTE[1]), (0.2, "right", PALETTE[4])):
            shares.barh(np.arange(len(REGIONS)) + offset, 100 * means[side], 0.38, color=colour, label=side)
        shares.axvline(100 / means.size, color=FAINT, lw=0.7, ls=(0, (4, 3)))
        shares.set_yticks(range(len(REGIONS)), REGIONS)
        shares.set(xlabel="Mean share, allowing for size (%)", title="Saliency among the cases", ylim=(4.6, -0.6))
        shares.legend()
