"""The demo from an installed copy of the last commit, outside the checkout: a `wheel`, a `git` URL, or `pip` alone."""

import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
from timing import table, time_command

ROOT = Path(__file__).resolve().parents[1]
WAYS = {
    "wheel": "A wheel, in the environment of `environment.yml`",
    "git": "A git URL, in that environment",
    "pip": "A wheel, with pip alone in a new virtual environment",
}


def run(*command: object) -> None:
    subprocess.run([str(word) for word in command], check=True, stdout=sys.stderr)


def install(way: str) -> Path:
    """Returns the folder of its programs."""
    home, source = Path(f"install-{way}").resolve(), f"git+{ROOT.as_uri()}"
    offline = ("--no-deps", "--no-build-isolation")
    run(sys.executable, "-m", "venv", home, *([] if way == "pip" else ["--system-site-packages"]))
    if way != "git":
        run(sys.executable, "-m", "pip", "wheel", "--quiet", *offline, "--wheel-dir", home, source)
        (source,) = home.glob("tmjlab-*.whl")
    options = () if way == "pip" else (*offline, "--ignore-installed")
    run(home / "bin" / "python", "-I", "-m", "pip", "install", "--quiet", *options, source)
    return home / "bin"


def demo(way: str) -> tuple[object, ...]:
    programs, out = install(way), Path(f"demo-{way}")
    shutil.rmtree(out, ignore_errors=True)
    run(programs / "python", "-I", "-c", "import studies, sys; assert studies.__file__.startswith(sys.prefix)")
    cost = time_command("demo", "-o", out, program=("env", "-u", "PYTHONPATH", str(programs / "tmjlab")))
    status = pd.read_csv(out / "status.csv")
    done = status[status["status"] == "ok"]["stage"].unique()
    return WAYS[way], ", ".join(done), f"{cost.wall_s:.0f} s", f"{cost.peak_mb / 1000:.1f} GB"


if __name__ == "__main__":
    table(("Installed from", "Stages that ran", "Time", "Peak memory"), [demo(way) for way in sys.argv[1:]])
