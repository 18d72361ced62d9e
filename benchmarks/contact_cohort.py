"""Solve every public joint with default settings, at a study's five loads and from 1 to 200 N."""

import argparse

import pandas as pd
from public_joints import BEYOND_N, CONSTANT_N, solved, sources
from scipy import stats
from timing import table

OUTCOMES = {"contact_area_mm2": "Contact area (mm²)", "mean_energy_density_mpa": "Energy density (MPa)"}
MAX_IMBALANCE = 0.002


def checks(loads: pd.DataFrame) -> bool:
    study, beyond, valid = loads[loads.case != "beyond"], loads[loads.case == "beyond"], loads[loads.in_range]
    sums = [loads[f"{side}_contact_force_n"] + loads[f"{side}_attachment_force_n"] for side in ("condyle", "fossa")]
    imbalance = max((each / loads.joint_force_n - 1).abs().max() for each in sums)
    growth = valid.sort_values("load_n").groupby(["joint", valid.case == "bite"]).contact_area_mm2.diff().dropna()
    refused = ", ".join(f"{(~beyond.in_range[beyond.load_n == load_n]).sum()} at {load_n} N" for load_n in BEYOND_N)
    heavy = loads[(loads.case == "constant") & (loads.load_n == CONSTANT_N[-1])].set_index("joint")
    first, second = (
        heavy.filter(like=outline, axis=0).rename(lambda name: name.partition(" ")[2])[list(OUTCOMES)]
        for outline in ("oncologist", "radiographer")
    )
    apart = (first / second - 1).abs()
    spreads = OUTCOMES | {"attachment_force_n": "Attachments (N)", "guide_force_n": "Guide (N)"}
    table(
        ("Check", "Result"),
        [
            ("Converged", f"All {len(loads):,} loads on {len(heavy)} joints, in at most {loads.steps.max()} steps"),
            ("Joints out of range at a study's loads", study.joint[~study.in_range].nunique()),
            ("Largest `compressive_strain` at those loads", f"{study.compressive_strain.max():.0%}"),
            ("Joints with a crushed element at those loads", study.joint[study.crushed].nunique()),
            ("Joints out of range at other loads", refused),
            ("Contact and attachments against the load, on either side", f"Within {imbalance:.2%}"),
            ("Contact area grows with load", f"In {(growth > 0).sum()} of {len(growth)} steps in range"),
            *(
                (f"{label} at 60 N: median and range", "{:.3g} ({:.3g} to {:.3g})".format(*quantiles))
                for label, quantiles in zip(
                    spreads.values(), heavy[list(spreads)].quantile([0.5, 0, 1]).T.values, strict=True
                )
            ),
            *(
                (
                    f"{label} between a scan's two outlines, at 60 N",
                    f"Median {each.median():.0%}, at most {each.max():.0%}",
                )
                for label, (_, each) in zip(("Area", "Energy density"), apart.items(), strict=True)
            ),
        ],
    )
    return bool(imbalance < MAX_IMBALANCE and (growth > 0).all() and study.in_range.all())


def flatness(loads: pd.DataFrame) -> None:
    """One outline of each person, and the mean of their two sides, so that the points are independent."""
    one_each = loads[loads.joint.str.match("oncologist") & ~loads.joint.str.contains("0727b")]
    rows = []
    for name, label in OUTCOMES.items():
        for load_n, joints in one_each[one_each.case == "constant"].groupby("load_n"):
            people = joints.groupby(joints.joint.str.split().str[1]).mean(numeric_only=True)
            fit = stats.linregress(people.flatness, people[name])
            rows.append(
                (label, f"{load_n} N", len(people), f"{fit.slope:+.2g}", f"{fit.rvalue**2:.2f}", f"{fit.pvalue:.2f}")
            )
    table(("Regressed on flatness", "Load", "People", "Slope", "R²", "P"), rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default="", help="the joints whose names hold this")
    only = parser.parse_args().only
    loads = pd.DataFrame(row for name in sources() if only in name for row in solved(name).rows)
    passed = checks(loads)
    flatness(loads)
    raise SystemExit(not passed)
