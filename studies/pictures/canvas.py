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
    "pdf.fonttype": 42,  # TrueType, which journals ask for
}
# With no date in it, the same figure is the same file.
SAVE_OPTIONS: dict[str, Any] = {
    ".svg": {"metadata": {"Date": None}},
    ".pdf": {"metadata": {"CreationDate": None}},
    ".png": {"pil_kwargs": {"compress_level": 3}},
}


@contextmanager
def figure(target: Path, width_in: float, height_in: float, *, fit_labels: bool = True) -> Iterator[Figure]:
    """Yield a figure, and save it as PNG, or as SVG with a PDF beside it. Fitting labels takes another drawing pass."""
    with mpl.rc_context(STYLE):
        canvas = Figure(figsize=(width_in, height_in), dpi=120, layout="constrained" if fit_labels else None)
        yield canvas
        for path in [target, target.with_suffix(".pdf")] if target.suffix == ".svg" else [target]:
            with atomic_path(path) as partial:
                canvas.savefig(partial, **SAVE_OPTIONS[path.suffix])
            canvas.set_layout_engine(None)  # the labels stay where they were fitted
