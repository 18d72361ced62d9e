"""Column names and numbers as a reader wants them."""

import math

import pandas as pd

TITLES = {
    "length_3d_mm": "3D length (mm)",
    "length_2d_mm": "2D length (mm)",
    "mean_energy_density_mpa": "Mean energy density (MPa)",
    "atp_change_pct": "ATP change (%)",
    "ci_low": "95% CI from",
    "ci_high": "to",
    "p_value": "P",
    "p_adjusted": "P, Holm",
    "auc": "AUC",
    "mol": "Mouth opening limited",
    "disc_position_open": "Disc position, mouth open",
    "r_squared": "R²",
    "grad_cam_agreement": "Agreement with Grad-CAM++",
}
UNITS = {"_mm": "mm", "_mm2": "mm²", "_mm3": "mm³", "_n": "N", "_mpa": "MPa", "_pct": "%", "_mmol_l": "mM", "_deg": "°"}


def title_of(column: str) -> str:
    """`contact_area_mm2 (bite, 30 N)` becomes `Contact area (mm²), bite, 30 N`."""
    name, _, condition = column.partition(" (")
    suffix = next((suffix for suffix in UNITS if name.endswith(suffix)), "")
    words = name.removesuffix(suffix).replace("_", " ").capitalize()
    title = TITLES.get(name, f"{words} ({UNITS[suffix]})" if suffix else words)
    return f"{title}, {condition.removesuffix(')')}" if condition else title


def cell_text(value: object) -> str:
    """Three significant figures, and a tenth of a millimetre for lengths over 100."""
    if pd.isna(value):
        return ""
    if pd.api.types.is_bool(value):
        return "yes" if value else "no"
    if not isinstance(value, float) or not math.isfinite(value):
        return str(value)
    if value == round(value):
        text = f"{value:.0f}"
    elif abs(value) < 1e-4:
        text = f"{value:.1e}"
    else:
        text = f"{value:.{max(1, 2 - math.floor(math.log10(abs(value))))}f}"
    return text.replace("-", "−")


def p_text(p_value: float) -> str:
    """As journals print a P value."""
    if pd.isna(p_value):
        return ""
    return "< 0.001" if p_value < 0.001 else f"{p_value:.3f}"
