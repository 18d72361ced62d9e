"""The figures of a sweep, an uncertainty analysis and a what-if, from their tables."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from studies.pictures.canvas import FAINT, INK, PALETTE, figure
from studies.report.wording import cell_text, title_of
from studies.sweeps.sweep import keys_of, outcomes_in

SIDE_LINES = {"left": "-", "right": "--"}
SIDE_COLOURS = dict(zip(SIDE_LINES, PALETTE, strict=False))
MAX_IN_LEGEND, MAX_NAMED = 12, 24


@contextmanager
def _panels(
    target: Path, outcomes: Sequence[str], legend: list[Line2D], table: pd.DataFrame
) -> Iterator[dict[str, Axes]]:
    """A panel for each outcome, over one legend and a note of what was not measured."""
    columns = min(3, len(outcomes))
    rows = math.ceil(len(outcomes) / columns)
    with figure(target, max(7.5, 3.4 * columns), 2.5 * rows + 0.9) as canvas:
        panels = {name: canvas.add_subplot(rows, columns, number + 1) for number, name in enumerate(outcomes)}
        for name, axes in panels.items():
            axes.set_title(title_of(name))
        yield panels
        canvas.legend(handles=legend, loc="outside lower center", ncols=min(5, len(legend)))
        canvas.suptitle(_basis(table), color=FAINT, size=8)


def _basis(table: pd.DataFrame) -> str:
    names = [name for name in ("attachments", "joint_geometry", "source") if name in table]
    return " ".join(f"{title_of(name)}: {', '.join(table[name].dropna().unique())}." for name in names)


def _key(label: str, colour: object = INK, line: str = "-", marker: str = "") -> Line2D:
    return Line2D([], [], label=label, color=colour, linestyle=line, marker=marker)  # type: ignore[arg-type]


def draw_curves(table: pd.DataFrame, target: Path) -> None:
    """A line for each joint against the column that has the most values. Colour tells the others, or the groups."""
    keys = keys_of(table)[2:]
    table = table.astype({key: str for key in keys if not pd.api.types.is_any_real_numeric_dtype(table[key])})
    varied = [key for key in keys if table[key].nunique() > 1] or ["bite_force_n"]
    x = max(varied, key=lambda key: (key != "bite_force_n" or table[key].nunique() > 3, table[key].nunique()))
    others = [key for key in varied if key != x]
    families = list(table.groupby(others or table.get("group", table["side"] == ""), sort=False, dropna=False))
    many = len(families) > len(PALETTE)
    colours = list(mpl.colormaps["viridis"](np.linspace(0, 0.9, len(families)))) if many else PALETTE
    legend = [_key(side.capitalize(), line=line) for side, line in SIDE_LINES.items()]
    for (name, _), colour in list(zip(families, colours, strict=False))[:: math.ceil(len(families) / MAX_IN_LEGEND)]:
        if others:
            legend.append(_key("; ".join(map(_named, others, name)), colour))
        elif len(families) > 1:
            legend.append(_key(cell_text(name) or "No group", colour))
    legend += [_key("No result", line="", marker="x")] if (table["status"] != "ok").any() else []
    width = 0.6 if table["participant"].nunique() > 3 else 1.3
    with _panels(target, outcomes_in(table), legend, table) as panels:
        for outcome, axes in panels.items():
            for (_, family), colour in zip(families, colours, strict=False):
                for (_, side), joint in family.groupby(["participant", "side"]):
                    joint = joint.sort_values(x)
                    axes.plot(
                        joint[x], joint[outcome], f".{SIDE_LINES[side]}", color=colour, linewidth=width, markersize=4
                    )
                lost = family.loc[family[outcome].isna(), x].unique()
                if len(lost):
                    foot = axes.get_xaxis_transform()
                    axes.plot(lost, np.zeros(len(lost)), "x", color=colour, transform=foot, clip_on=False)
            axes.set_xlabel(title_of(x.rpartition(".")[2]))
            _never_magnify_rounding(axes)


def _named(key: str, value: object) -> str:
    return f"{title_of(key.rpartition('.')[2])} {cell_text(value)}"


def _never_magnify_rounding(axes: Axes) -> None:
    low, high = axes.get_ylim()
    margin = max(0.0, 0.02 * max(abs(low), abs(high)) - (high - low)) / 2
    axes.set_ylim(low - margin, high + margin)


def draw_intervals(intervals: pd.DataFrame, coverage: float, target: Path) -> None:
    legend = [_key(f"{side.capitalize()}, {coverage:.0%} interval", c, marker="o") for side, c in SIDE_COLOURS.items()]
    if intervals["low"].isna().any():
        legend.append(_key("Too many unsolved: span of the rest", FAINT, ":"))
    with _panels(target, list(intervals["outcome"].unique()), legend, intervals) as panels:
        for outcome, rows in intervals.groupby("outcome"):
            axes, order = panels[outcome], rows.groupby("participant")["value"].mean().sort_values().index
            for (side, own), offset in zip(rows.groupby("side"), (-0.15, 0.15), strict=True):
                places, colour = order.get_indexer(own["participant"]) + offset, SIDE_COLOURS[side]
                axes.vlines(places, own["low"], own["high"], colour, linewidth=1)
                axes.vlines(places, own["least_solved"].where(own["low"].isna()), own["greatest_solved"], colour, ":")
                axes.plot(places, own["value"], "o", color=colour, markersize=3)
            named = len(order) <= MAX_NAMED
            axes.set_xticks(range(len(order) * named), order.str[:16] if named else [], rotation=90, size=7)
            axes.set(xlim=(-0.7, len(order) - 0.3), xlabel="" if named else "People, in order")


def draw_indices(sensitivity: pd.DataFrame, target: Path) -> None:
    totals = sensitivity.pivot_table("total", "setting", "outcome", "median", dropna=False, sort=False)
    with figure(target, 5.5 + 0.5 * totals.shape[1], 2.4 + 0.22 * len(totals)) as canvas:
        axes = canvas.add_subplot()
        axes.pcolormesh(totals, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
        for (row, column), total in np.ndenumerate(totals):
            if np.isfinite(total):
                shade = "white" if total > 0.55 else INK if total >= 0.05 else FAINT
                axes.text(column + 0.5, row + 0.5, f"{total:.2f}", ha="center", va="center", size=7, color=shade)
        axes.set_xticks(np.arange(totals.shape[1]) + 0.5, map(title_of, totals.columns), rotation=40, ha="right")
        axes.set_yticks(np.arange(len(totals)) + 0.5, totals.index, size=8)
        axes.tick_params(length=0, labelcolor=INK)
        axes.invert_yaxis()
        axes.spines[:].set_visible(False)
        canvas.suptitle(f"Total Sobol index, median of the joints that have one\n{_basis(sensitivity)}", size=9)


def draw_changes(compared: pd.DataFrame, target: Path) -> None:
    """Each joint before and after, at the hardest bite."""
    force_n = compared["bite_force_n"].max()
    hardest = compared[compared["bite_force_n"] == force_n]
    legend = [_key(f"{side.capitalize()}, {force_n:g} N bite", c, marker="o") for side, c in SIDE_COLOURS.items()]
    with _panels(target, list(hardest["outcome"].unique()), legend, hardest) as panels:
        for (outcome, side), rows in hardest.groupby(["outcome", "side"]):
            pairs = rows[["before", "after"]].T
            panels[outcome].plot(["Before", "After"], pairs, "o-", color=SIDE_COLOURS[side], markersize=3, linewidth=1)
            panels[outcome].set_xlim(-0.4, 1.4)
        for axes in panels.values():
            axes.axhline(0, color=FAINT, linewidth=0.5)
