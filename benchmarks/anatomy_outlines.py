"""Measure every public mandible, and compare the two outlines of each scan. Needs ../shared/data."""

import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import pandas as pd

from anatomy import SIDES
from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.meshes import angle_deg
from tmjlab.errors import InputError

DATA = Path(__file__).resolve().parents[2] / "shared" / "data"
OUTLINES = ("oncologist", "radiographer")
IDENTICAL = ("0522c0014", "0522c0457")
REFERENCE_LENGTHS_MM = {"0522c0017": (123.4, 123.3), "0522c0251": (116.0, 116.0), "0522c0659": (141.6, 140.5)}
WHOLE_JAW = ("intercondylar_width_mm", "length_asymmetry_pct", "ramus_asymmetry_pct", "condyle_asymmetry_pct")


def icc(first: np.ndarray, second: np.ndarray) -> float:
    """ICC(2,1): two-way random effects, absolute agreement, one rating."""
    subjects, residual = np.var(first + second, ddof=1) / 2, np.var(first - second, ddof=1) / 2
    raters = len(first) * np.mean(first - second) ** 2 / 2
    return float((subjects - residual) / (subjects + residual + 2 * (raters - residual) / len(first)))


def main() -> None:
    load_mandible(DATA / "artisynth-jaw/mandible.obj")  # compiles
    rows, seconds, axes, flagged = [], [], {}, 0
    for outline in OUTLINES:
        for path in sorted((DATA / "mandibles" / outline).glob("*.nrrd")):
            start = time.process_time()
            mandible = load_mandible(path)
            result = measure(mandible)
            seconds.append(time.process_time() - start)
            axes[outline, path.stem] = mandible.frame.axes[0]
            flagged += len(result.flags) > 1  # all have coarse voxels
            whole = {name: getattr(result, name) for name in WHOLE_JAW}
            rows += [
                {"outline": outline, "scan": path.stem, "side": s} | asdict(result.sides[s]) | whole for s in SIDES
            ]
    table = pd.DataFrame(rows).set_index(["outline", "scan", "side"])
    print(f"{len(seconds)} label maps measured; {flagged} have a flag besides that for their voxels")
    print(f"CPU seconds from file to measures: median {np.median(seconds):.2f}, most {max(seconds):.2f}")
    for scan, lengths in REFERENCE_LENGTHS_MM.items():
        print(scan, "length_3d_mm", table.length_3d_mm["oncologist"][scan].round(1).tolist(), "reference", lengths)
    print(
        "One patient, scanned twice:", table.loc["oncologist"].loc[["0522c0727a", "0522c0727b"]].iloc[:, :6], sep="\n"
    )

    first, second = (table.loc[outline].drop(index=list(IDENTICAL), level="scan") for outline in OUTLINES)
    print("\n| Measure | Mean ± SD | ICC | Bias | 95% limits of agreement |\n|---|---|---|---|---|")
    for name in table:
        a, b = (each[name].to_numpy()[:: 2 if name in WHOLE_JAW else 1] for each in (first, second))
        bias, reach = np.mean(a - b), 1.96 * np.std(a - b, ddof=1)
        digits = 0 if name.endswith(("mm2", "mm3")) else 2 if name.endswith("flatness") else 1
        mean, sd, mid, low, high = (
            f"{x:.{digits}f}" for x in (a.mean(), a.std(ddof=1), bias, bias - reach, bias + reach)
        )
        print(f"| `{name}` | {mean} ± {sd} | {icc(a, b):.2f} | {mid} | {low} to {high} |")
    turns = [angle_deg(*(axes[outline, scan] for outline in OUTLINES)) for scan in first.index.unique("scan")]
    print(f"The two outlines' x axes differ by {np.median(turns):.1f}° (median) and {max(turns):.1f}° at most\n")

    others = [DATA / "artisynth-jaw/mandible.obj", DATA / "whole-joint/mandible.stl", *sorted(DATA.glob("awkward/*/*"))]
    for path in others:
        try:
            left = asdict(measure(load_mandible(path)).sides["left"])
            print(path.relative_to(DATA), "left:", np.round(list(left.values())[:6], 1).tolist())
        except InputError as error:
            print("Refused", error)


if __name__ == "__main__":
    pd.set_option("display.width", 200, "display.max_columns", 20, "display.precision", 1)
    main()
