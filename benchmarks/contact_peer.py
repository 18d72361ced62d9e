"""Time the contact solver and CalculiX, one after the other, on the reference joint and on altered copies of it.

contact_peer.py [original] [mirrored] [warped] [warped-mirrored]     (about a minute each; the default is the first)
"""

import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

HERE = Path(__file__).resolve().parent
SHARED = HERE.parents[1] / "shared"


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


def last_line(script: Path, joint: Path) -> dict[str, np.ndarray]:
    printed = subprocess.run([sys.executable, script, joint], check=True, stdout=subprocess.PIPE, text=True).stdout
    return {name: np.array(value) for name, value in json.loads(printed.splitlines()[-1]).items()}


if __name__ == "__main__":
    if not SHARED.is_dir():
        sys.exit("Skipped: the reference joint is not in ../shared")
    reference = dict(np.load(SHARED / "data/contact-reference/left_joint.npz"))
    for name in sys.argv[1:] or ["original"]:
        with tempfile.TemporaryDirectory() as folder:
            joint = Path(folder, "joint.npz")
            np.savez(joint, allow_pickle=False, **altered(reference, name))
            ours, peer = last_line(HERE / "contact.py", joint), last_line(SHARED / "tools/calculix_peer.py", joint)
        print(f"{name}: {ours['seconds']:.2f} s against {peer['seconds']:.1f} s,", end=" ")
        print(f"{peer['seconds'] / ours['seconds']:.1f} times as fast")
        for key in ("travel_mm", "energy_mj"):
            print(f"  {key} {ours[key].round(3)} against {peer[key].round(3)}:", end=" ")
            print(f"{(100 * (ours[key] / peer[key] - 1)).round(1)} %", flush=True)
