"""The results of Sun et al. 2024 (JCI Insight, doi:10.1172/jci.insight.178578), from its text and figure legends."""

from dataclasses import dataclass

from anatomy.model import LENGTHS


@dataclass(frozen=True)
class Finding:
    sign: int  # of cases minus controls, or of a slope; 0 where the paper gives none
    p_value: str  # as printed, and not corrected for the number of tests
    r_squared: float | None = None

    @property
    def significant(self) -> bool:
        return float(self.p_value.lstrip("< ")) < 0.05


# Figure 2: 52 people with disc displacement and 52 controls.
CLASSIFIER = {"auc": 0.952, "sensitivity": 0.942, "specificity": 0.981, "people": 104}

# Figures 3C and 4C: mixed models of the same people's 208 sides.
GROUP_DIFFERENCES = {
    "length_3d_mm": Finding(-1, "0.007"),
    "length_2d_mm": Finding(-1, "0.022"),
    "ramus_width_mm": Finding(-1, "0.001"),
    "ramus_height_mm": Finding(-1, "0.047"),
    "condyle_area_mm2": Finding(-1, "< 0.001"),
    "condyle_flatness": Finding(1, "0.046"),
}

# Figure 3D: the first principal component of the four lengths.
PC1_VARIANCE_SHARE = 0.7145
PC1_LOADINGS = dict(zip(LENGTHS, (0.5413, 0.5202, 0.4426, 0.4905), strict=True))
PC1_CORRELATIONS = dict(zip(LENGTHS, (0.9150, 0.8799, 0.7477, 0.8293), strict=True))

# Figures 5B, 6B and 7B: 16 cadavers without TMJ disorder. By outcome and predictor: the sign, and P and R² by load.
# Loads are bite forces, but in figure 7 constant joint forces. A rising change of a nutrient is a smaller loss.
_BITES_N = (11, 30, 60)
_LINES: dict[tuple[str, str], tuple[int, dict[int, tuple[str, float]]]] = {
    ("joint_force_n", "length_3d_mm"): (-1, dict.fromkeys(_BITES_N, ("0.001", 0.5340))),
    ("joint_force_n", "length_2d_mm"): (-1, dict.fromkeys(_BITES_N, ("0.014", 0.3627))),
    ("joint_force_n", "ramus_width_mm"): (-1, dict.fromkeys(_BITES_N, ("0.005", 0.4382))),
    ("joint_force_n", "ramus_height_mm"): (-1, dict.fromkeys(_BITES_N, ("0.003", 0.4719))),
    ("oxygen_change_pct", "length_3d_mm"): (1, {11: ("0.052", 0.2441), 30: ("0.002", 0.4991), 60: ("0.001", 0.5906)}),
    ("glucose_change_pct", "length_3d_mm"): (1, {11: ("0.004", 0.4507), 30: ("0.002", 0.5246), 60: ("0.006", 0.4347)}),
    ("lactate_change_pct", "length_3d_mm"): (-1, {11: ("0.004", 0.4628), 30: ("0.001", 0.5753), 60: ("0.004", 0.4520)}),
    ("atp_change_pct", "length_3d_mm"): (1, {11: ("0.029", 0.2960), 30: ("0.002", 0.5042), 60: ("0.002", 0.4951)}),
    ("mean_energy_density_mpa", "condyle_area_mm2"): (0, {30: ("0.816", 0.0040), 60: ("0.671", 0.0133)}),
    ("mean_energy_density_mpa", "condyle_flatness"): (1, {30: ("0.192", 0.1182), 60: ("0.041", 0.2668)}),
    ("contact_area_mm2", "condyle_area_mm2"): (0, {30: ("0.753", 0.0073), 60: ("0.615", 0.0186)}),
    ("contact_area_mm2", "condyle_flatness"): (-1, {30: ("0.048", 0.2509), 60: ("0.101", 0.1800)}),
}
TRENDS: dict[tuple[str, str, float], Finding] = {
    (*pair, load_n): Finding(sign, *figures)
    for pair, (sign, by_load) in _LINES.items()
    for load_n, figures in by_load.items()
}
