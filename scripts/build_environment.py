"""Build the environment of environment.yml for `./run`, with nothing but the machine's own Python 3."""

from __future__ import annotations

import asyncio
import fcntl
import io
import json
import os
import platform
import re
import shutil
import subprocess
import sys
import tempfile
import urllib.request
import zipfile
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
CHANNEL = "conda-forge"
RATTLER = "py-rattler>=0.20,<0.31"
# The last pip that runs on Python 3.8.
PIP_RELEASE = "https://pypi.org/pypi/pip/25.0.1/json"


def requirements(text: str, *, cuda: bool) -> tuple[list[str], list[str]]:
    """The conda and the pip requirements. The machine's Python has no YAML reader."""
    sections = text.split("dependencies:")[1].split("- pip:")
    conda, pip = (re.findall(r"^ +- (.+?) *(?:#.*)?$", section, re.M) for section in sections)
    return [spec.replace(" cpu*", " cuda*") if cuda else spec for spec in conda], pip


def has_nvidia_gpu() -> bool:
    tool = shutil.which("nvidia-smi")
    return tool is not None and b"GPU" in subprocess.run([tool, "-L"], capture_output=True, check=False).stdout


def install_with_conda(tool: str, prefix: Path, specs: list[str]) -> None:
    command = [tool, "create", "--yes", "--prefix", str(prefix), "--override-channels", "--channel", CHANNEL]
    subprocess.run(command + specs, check=True)


def install_with_rattler(prefix: Path, specs: list[str]) -> None:
    with tempfile.TemporaryDirectory() as folder:
        environment = dict(os.environ, PYTHONPATH=folder)
        if find_spec("pip") is None:  # Debian's and Ubuntu's Python come without it
            files = json.load(urllib.request.urlopen(PIP_RELEASE))["urls"]
            wheel = next(file["url"] for file in files if file["filename"].endswith(".whl"))
            zipfile.ZipFile(io.BytesIO(urllib.request.urlopen(wheel).read())).extractall(folder)
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--only-binary=:all:", "--target", folder, RATTLER]
        subprocess.run(pip, check=True, env=environment)
        subprocess.run([sys.executable, __file__, "--rattler", str(prefix), *specs], check=True, env=environment)


async def solve_and_link(prefix: str, specs: list[str]) -> None:
    import rattler

    records = await rattler.solve([CHANNEL], specs, virtual_packages=rattler.VirtualPackage.detect())
    print(f"Installing {len(records)} packages", flush=True)
    await rattler.install(records, target_prefix=prefix)
    os._exit(0)  # py-rattler can crash in the interpreter's own shutdown


def build(prefix: Path, stamp: str) -> None:
    cuda = has_nvidia_gpu()
    conda, pip = requirements((ROOT / "environment.yml").read_text(encoding="utf-8"), cuda=cuda)
    shutil.rmtree(prefix, ignore_errors=True)
    tool = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    print(f"Setting up tmjlab in {prefix}. This happens once, and takes a few minutes and about 8 GB.", flush=True)
    print(f"[1/2] Engines from {CHANNEL}, with PyTorch for {'CUDA' if cuda else 'the CPU'}", flush=True)
    if tool:
        install_with_conda(tool, prefix, conda)
    else:
        install_with_rattler(prefix, conda)
    print("[2/2] OpenSim, the networks' libraries and tmjlab itself", flush=True)
    install = [str(prefix / "bin" / "python"), "-I", "-m", "pip", "install", "--quiet", "--root-user-action=ignore"]
    subprocess.run([*install, *pip], check=True)
    subprocess.run([*install, "--no-deps", "--no-build-isolation", "--editable", str(ROOT)], check=True)
    (prefix / "stamp").write_text(stamp)


def main(prefix: Path, stamp: str) -> None:
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        sys.exit("./run needs Linux on x86-64. On Windows, use it inside WSL 2.")
    with Path(__file__).open() as lock:  # two first starts at once must not build over each other
        fcntl.flock(lock, fcntl.LOCK_EX)
        if (prefix / "stamp").is_file() and (prefix / "stamp").read_text() == stamp:
            return
        try:
            build(prefix, stamp)
        except (subprocess.CalledProcessError, OSError) as error:
            cause = error if isinstance(error, OSError) else "see the message above"
            sys.exit(f"Set-up failed ({cause}). Check the network and the free disk space, then start ./run again.")


if __name__ == "__main__":
    if sys.argv[1] == "--rattler":
        asyncio.run(solve_and_link(sys.argv[2], sys.argv[3:]))
    else:
        main(Path(sys.argv[1]), sys.argv[2])
