"""Run the benchmarks, and write their figures into the docs.

The docs are the list of benchmarks. What stands between `<!-- benchmark: SCRIPT ARGUMENTS -->` and `<!-- end -->` is
the Markdown that benchmarks/SCRIPT.py printed. One that fails or is skipped keeps its earlier figures, and their date.
"""

import argparse
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
from datetime import date
from pathlib import Path

from filelock import FileLock
from timing import SKIPPED

from tmjlab import __version__
from tmjlab.files import write_text

SCRIPTS = Path(__file__).resolve().parent
DOCS = SCRIPTS.parent / "docs"
BLOCK = re.compile(r"^<!-- benchmark: (?P<name>.+?) -->\n(?P<figures>.*?)^<!-- end -->$", re.MULTILINE | re.DOTALL)


def listed() -> dict[str, Path]:
    """Each benchmark, with its arguments, and its page."""
    pages = sorted(DOCS.glob("*.md"))
    return {block["name"]: page for page in pages for block in BLOCK.finditer(page.read_text("utf-8"))}


def hardware() -> str:
    names = re.findall(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    query = ["nvidia-smi", "--query-gpu=name", "--format=csv,noheader"]
    gpus = subprocess.run(query, capture_output=True, text=True).stdout.splitlines() if shutil.which(query[0]) else []
    return ", ".join([names[0], f"{len(names)} cores", *gpus[:1]])


def record(name: str, figures: str) -> None:
    stamp = f"`./run python benchmarks/rerun.py {shlex.quote(name)}`: {__version__}, {date.today()}, {hardware()}"
    block = f"<!-- benchmark: {name} -->\n\n{figures.strip()}\n\n<sub>{stamp}</sub>\n\n<!-- end -->"
    with FileLock(Path(tempfile.gettempdir(), "tmjlab-benchmarks.lock")):  # several reruns may share a page
        page = listed()[name]
        write_text(page, BLOCK.sub(lambda old: block if old["name"] == name else old[0], page.read_text("utf-8")))


def rerun(name: str, scratch: Path) -> int:
    script, *arguments = shlex.split(name)
    print(f"== {name}", file=sys.stderr, flush=True)
    begun = time.perf_counter()
    done = subprocess.run(
        [sys.executable, SCRIPTS / f"{script}.py", *arguments], cwd=scratch, stdout=subprocess.PIPE, text=True
    )
    outcome = {0: "recorded", SKIPPED: "skipped"}.get(done.returncode, "FAILED")
    print(f"{done.stdout}== {name}: {outcome} after {time.perf_counter() - begun:.0f} s", flush=True)
    if done.returncode == 0:
        record(name, done.stdout)
    return done.returncode


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help="a script, or a script and its arguments in quotes; by default all")
    parser.add_argument("--list", action="store_true", help="name them, and run nothing")
    parser.add_argument("--scratch", type=Path, help="keep the files here; what two benchmarks share is then reused")
    given, pages = parser.parse_args(), listed()
    if unknown := set(given.names) - {each for name in pages for each in (name, name.split()[0])}:
        parser.error(f"no such benchmark: {', '.join(sorted(unknown))}. --list names them.")
    chosen = [name for name in pages if not given.names or {name, name.split()[0]} & set(given.names)]
    if given.list:
        print(*chosen, sep="\n")
        return
    with tempfile.TemporaryDirectory(prefix="tmjlab-benchmarks-") as temporary:
        scratch = given.scratch or Path(temporary)
        scratch.mkdir(parents=True, exist_ok=True)
        if failed := [name for name in chosen if rerun(name, scratch) not in (0, SKIPPED)]:
            raise SystemExit(f"Failed: {', '.join(failed)}")


if __name__ == "__main__":
    main()
