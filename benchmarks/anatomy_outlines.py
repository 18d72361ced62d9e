"""Measure every public mandible, and compare the two outlines of each scan."""

from dataclasses import asdict

import numpy as np
import pandas as pd
import timing

from anatomy import SIDES
from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.meshes import angle_deg

OUTLINES = ("oncologist", "radiographer")
IDENTICAL = ["0522c0014", "0522c0457"]
ONE_PATIENT = ["0522c0727a", "0522c0727b"]
REFERENCE_LENGTHS_MM = {"0522c0017": (123.4, 123.3), "0522c0251": (116.0, 116.0), "0522c0659": (141.6, 140.5)}
REFERENCE_TOLERANCE_MM = 3.0  # the most by which that script's lengths differ between two outlines
WHOLE_JAW = ("intercondylar_width_mm", "length_asymmetry_pct", "ramus_asymmetry_pct", "condyle_asymmetry_pct")


def icc(first: np.ndarray, second: np.ndarray) -> float:
    """ICC(2,1): two-way random effects, absolute agreement, one rating."""
    subjects, residual = np.var(first + second, ddof=1) / 2, np.var(first - second, ddof=1) / 2
    raters = len(first) * np.mean(first - second) ** 2 / 2
    return float((subjects - residual) / (subjects + residual + 2 * (raters - residual) / len(first)))


def agreement(first: pd.Series, second: pd.Series) -> tuple[str, ...]:
    name = str(first.name)
    a, b = (each.to_numpy()[:: 2 if name in WHOLE_JAW else 1] for each in (first, second))
    bias, reach = np.mean(a - b), 1.96 * np.std(a - b, ddof=1)
    digits = 0 if name.endswith(("mm2", "mm3")) else 2 if name.endswith("flatness") else 1
    mean, sd, mid, low, high = (f"{x:z.{digits}f}" for x in (a.mean(), a.std(ddof=1), bias, bias - reach, bias + reach))
    return f"`{name}`", f"{mean} ± {sd}", f"{icc(a, b):.2f}", mid, f"{low} to {high}"


def main() -> None:
    rows, axes, flagged = [], {}, 0
    for outline in OUTLINES:
        for path in sorted((timing.public_data() / "mandibles" / outline).glob("*.nrrd")):
            mandible = load_mandible(path)
            result = measure(mandible)
            axes[outline, path.stem] = mandible.frame.axes[0]
            flagged += len(result.flags) > 1  # all have coarse voxels
            whole = {name: getattr(result, name) for name in WHOLE_JAW}
            rows += [
                {"outline": outline, "scan": path.stem, "side": s} | asdict(result.sides[s]) | whole for s in SIDES
            ]
    table = pd.DataFrame(rows).set_index(["outline", "scan", "side"])
    first, second = (table.loc[outline].drop(index=IDENTICAL, level="scan") for outline in OUTLINES)
    scans = first.index.unique("scan")
    print(
        f"All {len(axes)} outlines were measured, and {flagged} have a flag besides that for their voxels. The table "
        f"covers the {len(scans)} scans whose outlines differ: by side, and in the last four rows by jaw.\n"
    )
    timing.table(
        ("Measure", "Mean ± SD", "ICC", "Bias", "95% limits of agreement"),
        (agreement(first[name], second[name]) for name in table),
    )

    turns = [angle_deg(*(axes[outline, scan] for outline in OUTLINES)) for scan in scans]
    print(f"- The two outlines' x axes differ by {np.median(turns):.1f}° (median) and {max(turns):.1f}° at most.")
    gap_mm = max(np.abs(first.length_3d_mm[scan] - lengths).max() for scan, lengths in REFERENCE_LENGTHS_MM.items())
    print(f"- On three scans, the six 3D lengths are within {gap_mm:.1f} mm of a separate, model-labelled script's.")
    for outline, found in zip(OUTLINES, (first, second), strict=True):
        pairs = (" and ".join(f"{found.condyle_flatness[scan, side]:.1f}" for scan in ONE_PATIENT) for side in SIDES)
        print(
            "- One patient scanned twice, by the {}'s outlines: flatness {} on the left, {} on the right.".format(
                outline, *pairs
            )
        )
    if gap_mm > REFERENCE_TOLERANCE_MM:
        raise SystemExit("The 3D lengths disagree with the separate script's.")


if __name__ == "__main__":
    main()
