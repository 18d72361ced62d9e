"""What the benchmarks share: the public data, Markdown tables, and the cost of a command or a Python call."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import redirect_stdout, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NoReturn

import psutil

SKIPPED = 77
SAMPLE_S = 0.1
TMJLAB = (sys.executable, "-c", "from studies.cli import main; main()")


def skip(reason: str) -> NoReturn:
    """Stop, and leave this benchmark's figures in the docs as they are."""
    print(f"Skipped: {reason}", file=sys.stderr)
    raise SystemExit(SKIPPED)


def public_data() -> Path:
    folder = Path(__file__).resolve().parents[2] / "shared" / "data"
    return folder if folder.is_dir() else skip("the public data is not in ../shared/data")


def require_gpu() -> None:
    import torch

    if not torch.cuda.is_available():
        skip("needs an NVIDIA GPU")


def in_parallel[Task, Result](work: Callable[[Task], Result], tasks: Sequence[Task]) -> list[Result]:
    """One thread each, in order."""
    from studies.workers import Crash, run_jobs

    done = dict(run_jobs(lambda number: work(tasks[number]), range(len(tasks)), None))
    if crashes := [each.cause for each in done.values() if isinstance(each, Crash)]:
        raise SystemExit(crashes[0])
    return [done[number] for number in range(len(tasks))]


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, *rows)]
    print(lines[0], "|---" * len(header) + "|", *lines[1:], "", sep="\n")


@dataclass(frozen=True)
class Cost:
    wall_s: float
    core_s: float  # of the process and all its workers
    peak_mb: float | None = None  # resident, likewise

    def __str__(self) -> str:
        return f"{self.wall_s:.{1 if self.wall_s >= 1 else 2}f} s"


def start(*arguments: object, program: Sequence[str] = TMJLAB) -> subprocess.Popen[bytes]:
    """Start `tmjlab` as a user would. What it prints stays out of the figures."""
    return subprocess.Popen([*program, *map(str, arguments)], stdout=sys.stderr)


def time_command(*arguments: object, program: Sequence[str] = TMJLAB) -> Cost:
    """A command that fails, even for one person, has no time."""
    begun, command = time.perf_counter(), start(*arguments, program=program)
    main, peak_mb = psutil.Process(command.pid), 0.0
    before = _children_s()
    while command.returncode is None:
        with suppress(psutil.Error):
            peak_mb = max(peak_mb, sum(each.memory_info().rss for each in (main, *main.children(True))) / 1e6)
        with suppress(subprocess.TimeoutExpired):
            command.wait(SAMPLE_S)
    if command.returncode:
        raise SystemExit(f"{' '.join(map(str, arguments))} ended with {command.returncode}")
    return Cost(time.perf_counter() - begun, _children_s() - before, peak_mb)


def time_call[T](work: Callable[[], T]) -> tuple[T, Cost]:
    begun, before = time.perf_counter(), time.process_time() + _children_s()
    with redirect_stdout(sys.stderr):
        result = work()
    return result, Cost(time.perf_counter() - begun, time.process_time() + _children_s() - before)


def _children_s() -> float:
    times = os.times()
    return times.children_user + times.children_system


@dataclass(frozen=True)
class Job:
    """One thing that a user does, given the size of its input and a new folder to write to."""

    name: str
    unit: str  # such as "jaws"
    sizes: tuple[int, int]
    command: Callable[[int, Path], Sequence[object]]  # the arguments of `tmjlab`
    call: Callable[[int, Path], object]


def time_jobs(jobs: Iterable[Job]) -> None:
    """Print each job's cost as a command, and as a Python call in this process, which has made the call once before.

    The commands' outputs stay in `output(job.name, size)`, for later jobs to read.
    """
    rows = []
    for job in jobs:
        small, large = job.sizes
        time_call(partial(job.call, small, output(job.name, small, "warm")))
        commands = [time_command(*job.command(size, output(job.name, size))) for size in job.sizes]
        calls = [time_call(partial(job.call, size, output(job.name, size, "call")))[1] for size in job.sizes]
        rows.append(
            (
                f"`{job.name}`",
                f"{small:,} / {large:,} {job.unit}",
                " / ".join(map(str, commands)),
                " / ".join(map(str, calls)),
                " / ".join(f"{each.peak_mb:,.0f}" for each in commands),
            )
        )
        print(*rows[-1], file=sys.stderr)
    table(("Job", "Small / large", "Command", "Python call", "Command's peak memory (MB)"), rows)


def output(name: str, size: int, interface: str = "command") -> Path:
    folder = Path("timed")
    folder.mkdir(exist_ok=True)
    return folder / f"{name}-{size}-{interface}".replace(" ", "-")
