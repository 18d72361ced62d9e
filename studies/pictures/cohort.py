"""Plots of a whole cohort, at the width of a journal's page. Each point is a person: the mean of their two sides."""

import textwrap
from collections.abc import Mapping, Sequence
from itertools import cycle, groupby
from pathlib import Path

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from anatomy.model import REGIONS
from studies.pictures.canvas import FAINT, INK, PALETTE, figure
from studies.report.findings import Tables, Trend
from studies.report.wording import p_text, title_of

PAGE_IN = 7.2
DASHED = (0, (4, 3))
LOAD_COLOURS = ("#56b4e9", "#3b6fb6", "#1b1f5e")  # darker with load
MARKERS = "o^sDvP"


class GroupColours:
    def __init__(self, people: pd.DataFrame, reference: str) -> None:
        groups = people.get("group", pd.Series(index=people.index, dtype=str)).fillna(
            "no group" if "group" in people else "all"
        )
        self.group_of = groups.set_axis(people["participant"])
        names = sorted(groups.unique(), key=lambda name: name != reference)
        self.colours = dict(zip(names, cycle(PALETTE)))
        self.markers = dict(zip(names, cycle(MARKERS)))

    def scatter(self, axes: Axes, x: pd.Series, y: pd.Series, colour: str | None = None) -> None:
        """Both are indexed by participant. With a `colour`, only the markers tell the groups apart."""
        size_pt = float(np.interp(len(x), (20, 100, 1000), (4.5, 3.2, 1.6)))
        group_of = self.group_of[x.index]
        for group, marker in self.markers.items():
            own = group_of == group
            axes.plot(x[own], y[own], marker, ms=size_pt, color=colour or self.colours[group], alpha=0.75, mew=0)

    def keys(self, colour: str | None = None) -> dict[str, Line2D]:
        return {
            group: Line2D([], [], ls="", marker=marker, ms=5, mew=0, color=colour or self.colours[group])
            for group, marker in self.markers.items()
            if len(self.markers) > 1
        }


def draw_groups(tables: Tables, measures: Sequence[str], groups: GroupColours, note: str, target: Path) -> None:
    people = tables["morphometrics"].groupby("participant")[list(measures)].mean()
    place = groups.group_of[people.index].map({name: number for number, name in enumerate(groups.colours)})
    jitter = np.random.default_rng(0).uniform(-0.22, 0.22, len(people))
    count = len(groups.colours)
    named = count <= 2 and sum(map(len, groups.colours)) <= 16  # otherwise the names go into a legend
    tests = tables.get("group_differences")
    with figure(target, PAGE_IN * (len(measures) + 1) / 5, 2.7 if named else 3.2) as canvas:
        for axes, measure in zip(canvas.subplots(1, len(measures)), measures, strict=True):
            groups.scatter(axes, place + jitter, people[measure])
            by_group = people[measure].groupby(place)
            means = by_group.mean()
            axes.errorbar(
                means.index, means, by_group.std(), fmt="_", ms=48 / max(count, 2), mew=1.4, lw=0.9, color=INK, zorder=3
            )
            axes.set_xticks(range(count), [name if named else "" for name in groups.colours])
            axes.set(xlim=(-0.6, count - 0.4), ylabel=title_of(measure))
            if (
                tests is not None
                and len(own := tests["p_value"][tests["measure"] == measure].dropna()) == 1 == count - 1
            ):
                axes.set_title(f"P = {p_text(own.iloc[0])}".replace("= <", "<"))
        if tests is not None and "adjusted_for" in tests and count == 2:
            note = "; ".join(filter(None, (note, f"P adjusted for {tests['adjusted_for'].iloc[0]}")))
        _finish(canvas, {} if named else groups.keys(), note)


def draw_components(tables: Tables, groups: GroupColours, note: str, target: Path) -> None:
    loadings, scores = tables["pca_loadings"], tables["pca_scores"].set_index("participant")
    arrows = loadings.pivot(index="measure", columns="component", values="correlation")[["pc1", "pc2"]]
    shares = loadings.groupby("component", sort=False)["variance_share"].first().head(6)
    reach = 0.85 * scores["pc1"].abs().max()
    with figure(target, PAGE_IN, 3.2) as canvas:
        scree, axes = canvas.subplots(1, 2, width_ratios=(1, 2.4))
        scree.bar_label(scree.bar(shares.index.str.upper(), 100 * shares, 0.65, color=FAINT), fmt="%.1f", padding=2)
        scree.set(ylabel="Share of the variance (%)", ylim=(0, 105))
        groups.scatter(axes, scores["pc1"], scores["pc2"])
        above = -np.inf
        for measure, (x, y) in (reach * arrows).sort_values("pc2").iterrows():
            axes.annotate("", (x, y), (0, 0), arrowprops={"arrowstyle": "->", "color": INK, "shrinkA": 0})
            above = max(y, above + 0.13 * reach)  # so that labels of parallel arrows do not overlap
            axes.text(x, above, f" {title_of(measure).split(' (')[0]} ", ha="left" if x > 0 else "right", va="center")
            axes.update_datalim([(1.9 * x, 1.1 * above)])
        axes.set_aspect("equal", "datalim")
        axes.set(xlabel="PC1", ylabel="PC2")
        _finish(canvas, groups.keys(), note)


def draw_trends(trends: Sequence[Trend], groups: GroupColours, note: str, target: Path) -> None:
    """Four panels, with a colour for each load. A line is solid where P < 0.05, as in Sun et al. 2024."""
    colours = dict(zip(sorted({each.load_n for each in trends}, reverse=True), LOAD_COLOURS[::-1], strict=False))
    with figure(target, PAGE_IN, 5.6) as canvas:
        panels = groupby(trends, lambda each: (each.predictor, each.outcome))
        for axes, ((predictor, outcome), lines) in zip(canvas.subplots(2, 2).flat, panels, strict=True):
            for each in lines:
                x, colour = each.people[predictor], colours[each.load_n]
                groups.scatter(axes, x, each.people[outcome], colour)
                if each.fit:
                    ends = np.array([x.min(), x.max()])
                    style = "-" if each.fit["p_value"] < 0.05 else DASHED
                    axes.plot(ends, each.fit["intercept"] + each.fit["slope"] * ends, color=colour, lw=1.2, ls=style)
            axes.set(xlabel=title_of(predictor), ylabel=title_of(outcome))
            axes.locator_params(nbins=6, steps=(1, 2, 5, 10))
        loads = {
            f"{load_n:g} N {trends[0].load_kind}": Line2D([], [], color=colours[load_n]) for load_n in sorted(colours)
        }
        _finish(canvas, loads | groups.keys(FAINT), "; ".join(filter(None, (note, trends[0].basis))))


def draw_classifier(tables: Tables, note: str, target: Path) -> None:
    from sklearn.calibration import calibration_curve
    from sklearn.metrics import roc_curve

    predictions, regions = tables["predictions"], tables["saliency_regions"]
    is_case, auc = predictions["is_case"], tables["classifier_performance"].set_index("model")["auc"]
    with figure(target, PAGE_IN * 1.15, 2.9) as canvas:
        roc, calibration, shares = canvas.subplots(1, 3)
        models = {"network": "score", "size alone": "score_size_alone", "six measures": "score_six_measures"}
        for (name, column), colour in zip(models.items(), (INK, *PALETTE[2:]), strict=False):
            roc.plot(*roc_curve(is_case, predictions[column])[:2], color=colour, label=f"{name}, {auc[name]:.2f}")
        roc.set(xlabel="1 − specificity", ylabel="Sensitivity", title="ROC and AUC, out of fold")
        roc.legend(loc="lower right", fontsize=8, handlelength=1, borderaxespad=0)
        observed, scored = calibration_curve(is_case, predictions["score"], n_bins=5, strategy="quantile")
        calibration.plot(scored, observed, "o-", color=INK, ms=4)
        calibration.set(xlabel="Mean score, by fifths", ylabel="Share who are cases", title="Calibration")
        for axes in (roc, calibration):
            axes.plot([0, 1], [0, 1], color=FAINT, lw=0.7, ls=DASHED)

        cases = regions[regions["participant"].isin(predictions["participant"][is_case])]
        means = cases.pivot_table("share", "region", "side").reindex(index=REGIONS, columns=["left", "right"])
        for offset, side, colour in ((-0.2, "left", PALETTE[1]), (0.2, "right", PALETTE[4])):
            shares.barh(np.arange(len(REGIONS)) + offset, 100 * means[side], 0.38, color=colour, label=side)
        shares.axvline(100 / means.size, color=FAINT, lw=0.7, ls=DASHED)
        shares.set_yticks(range(len(REGIONS)), REGIONS)
        shares.set(xlabel="Mean share (%)", title="Saliency among the cases", ylim=(4.6, -1.3))
        shares.legend(loc="upper right", ncols=2, fontsize=8, handlelength=1, borderaxespad=0, columnspacing=1)
        _finish(canvas, {}, note)


def _finish(canvas: Figure, keys: Mapping[str, Line2D], note: str) -> None:
    """Letter the panels, and say what was generated or generic: a figure will travel without its page."""
    canvas.get_layout_engine().set(wspace=0.05)  # type: ignore[union-attr, call-arg]
    for letter, axes in zip("ABCD", canvas.axes, strict=False):
        axes.annotate(letter, (0, 1), (-32, 9), "axes fraction", "offset points", weight="bold", size=11)
    if keys:
        labels = [textwrap.fill(label, 20, max_lines=3) for label in keys]
        columns = len(keys) if sum(min(len(label), 20) + 8 for label in keys) < 15 * canvas.get_figwidth() else 3
        canvas.legend(keys.values(), labels, loc="outside lower center", ncols=columns, columnspacing=1.4)
    if note:
        canvas.suptitle(note[0].upper() + note[1:], x=0.995, ha="right", size=8, color=FAINT)
