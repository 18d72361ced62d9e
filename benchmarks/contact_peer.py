"""Time the contact solver and CalculiX, one after the other, on the reference joint and on altered copies of it.

contact_peer.py [original] [mirrored] [warped] [warped-mirrored]     (about a minute each; the default is the first)
"""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from timing import public_data, skip, table

OURS = Path(__file__).resolve().with_name("contact.py")
MAX_GAPS = {"travel_mm": 0.04, "energy_mj": 0.1}


def altered(arrays: dict[str, np.ndarray], name: str) -> dict[str, np.ndarray]:
    points = arrays["points"] - arrays["points"].mean(axis=0)
    arrays = dict(arrays)
    if "warped" in name:
        random = np.random.default_rng(len(name))
        points = points @ (np.eye(3) + random.uniform(-0.1, 0.1, (3, 3)))
        points += 0.4 * np.sin(points @ random.normal(0, 0.15, (3, 3)) + random.uniform(0, 2 * np.pi, 3))
    if "mirrored" in name:
        points[:, 0] *= -1
        arrays["tetrahedra"] = arrays["tetrahedra"][:, [1, 0, 2, 3]]
    return arrays | {"points": points}


def last_line(*command: object) -> dict[str, np.ndarray]:
    printed = subprocess.run([sys.executable, *command], check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: np.array(value) for name, value in json.loads(printed.splitlines()[-1]).items()}


if __name__ == "__main__":
    data, joint = public_data(), Path("reference-joint.npz")
    if not shutil.which("ccx"):
        skip("CalculiX is not installed")
    reference, rows, agree = dict(np.load(data / "contact-reference/left_joint.npz")), [], True
    for name in sys.argv[1:] or ["original"]:
        np.savez(joint, allow_pickle=False, **altered(reference, name))
        ours, means = (last_line(OURS, joint, "--gap-at", gap_at) for gap_at in ("points", "nodes"))
        peer = last_line(data.parent / "tools/calculix_peer.py", joint)
        gaps = {key: ours[key] / peer[key] - 1 for key in MAX_GAPS}
        agree &= all(np.abs(gaps[key]).max() <= limit for key, limit in MAX_GAPS.items())
        shown = [*gaps.values(), means["travel_mm"] / peer["travel_mm"] - 1]
        times = f"{ours['seconds']:.2f} s", f"{peer['seconds']:.0f} s", f"{peer['seconds'] / ours['seconds']:.0f}"
        rows.append((name.capitalize(), *times, *(f"{each.min():+.1%} to {each.max():+.1%}" for each in shown)))
    against = ("Travel against CalculiX", "Disc energy", "Travel with mean gaps")
    table(("Joint", "tmjlab", "CalculiX", "Ratio", *against), rows)
    raise SystemExit(not agree)
