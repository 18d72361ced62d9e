"""What must hold in any finished study at the incisors, read from its tables.

./run tmjlab run ../shared/data/mandibles/oncologist -o out && ./run python benchmarks/study_checks.py out
"""

import sys
from pathlib import Path

import pandas as pd

# Condylion to gnathion, left and right, from a separate script on the outlines of Nikolov et al. 2018 (model-labelled).
LENGTHS_MM = {"0522c0017": (123.4, 123.3), "0522c0251": (116.0, 116.0), "0522c0659": (141.6, 140.5)}


def main(out: Path) -> None:
    status, shape, forces, contact, nutrients = (
        pd.read_csv(out / f"{name}.csv") for name in ("status", "morphometrics", "joint_forces", "contact", "nutrients")
    )
    print(pd.crosstab(status["stage"], status["status"]).join(status.groupby("stage")["seconds"].mean().round(1)))
    lengths_mm = shape.pivot(index="participant", columns="side", values="length_3d_mm")
    gaps_mm = lengths_mm - pd.DataFrame(LENGTHS_MM, index=["left", "right"]).T
    print(f"Largest gap to the reference lengths: {gaps_mm.abs().max(axis=None):.1f} mm")
    ratio = forces["joint_force_n"] / forces["bite_force_n"]
    print(f"Joint force ÷ bite force: {ratio.min():.2f} to {ratio.max():.2f}")
    for bone in ("condyle", "fossa"):
        carried_n = contact[f"{bone}_contact_force_n"] + contact[f"{bone}_attachment_force_n"]
        print(f"Largest imbalance at the {bone}: {(carried_n / contact['joint_force_n'] - 1).abs().max():.2%}")
    growth_mm2 = contact.groupby(["participant", "side", "load_case"])["contact_area_mm2"].diff().dropna()
    print(f"Contact area grows in {(growth_mm2 > 0).sum()} of {len(growth_mm2)} steps of load")
    print(f"Least concentration: {nutrients[['min_oxygen_mmol_l', 'min_glucose_mmol_l']].min(axis=None):.1e} mM")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
