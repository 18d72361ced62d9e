"""`tmjlab mri displacement train` with its defaults and the true masks, on generated joints."""

import tempfile
from pathlib import Path

import pandas as pd
from timing import require_gpu, table, time_command

PATIENTS = 16

if __name__ == "__main__":
    require_gpu()
    with tempfile.TemporaryDirectory(dir=".") as work:
        data, out = Path(work, "data"), Path(work, "out")
        time_command("mri", "generate", "-n", PATIENTS, "--seed", 2, "-o", data)
        time_command("mri", "displacement", "train", data, "--masks", data / "labels", "-o", out)
        scores, joints = pd.read_csv(out / "auroc.csv"), pd.read_csv(out / "displacement.csv").drop_duplicates("joint")
    print(f"{len(joints)} joints of {PATIENTS} patients, of which {joints['displaced'].sum()} are displaced.\n")
    rows = (
        (f"`{row.inputs}`", f"{row.auroc:.2f} ({row.ci_low:.2f} to {row.ci_high:.2f})") for row in scores.itertuples()
    )
    table(("Inputs", "Out-of-fold AUROC (95% CI)"), rows)
