"""The look that all figures share, and how they are saved."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import matplotlib as mpl
from matplotlib.figure import Figure

from tmjlab.files import atomic_path

INK, FAINT = "#22303c", "#6b7a88"
# Told apart with any colour vision (Okabe and Ito 2008). The reference group takes the first.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
STYLE: dict[Any, Any] = {
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": FAINT,
    "axes.labelcolor": INK,
    "axes.prop_cycle": f"cycler(color={list(PALETTE)})",
    "text.color": INK,
    "xtick.color": FAINT,
    "ytick.color": FAINT,
    "legend.frameon": False,
    "text.parse_math": False,  # users' names are text
    "svg.hashsalt": "tmjlab",  # the same figure is the same file
}


@contextmanager
def figure(target: Path, width_in: float, height_in: float, *, fit_labels: bool = True) -> Iterator[Figure]:
    """Yield a figure, and save it as PNG or SVG. Fitting labels takes a second drawing pass."""
    with mpl.rc_context(STYLE), atomic_path(target) as partial:
        canvas = Figure(figsize=(width_in, height_in), dpi=120, layout="constrained" if fit_labels else None)
        yield canvas
        options = {"metadata": {"Date": None}} if target.suffix == ".svg" else {"pil_kwargs": {"compress_level": 3}}
        canvas.savefig(partial, **options)
