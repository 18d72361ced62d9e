"""Run the `tmjlab` command as a user would, and take its time and memory."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

SAMPLE_S = 0.25


@dataclass(frozen=True)
class Cost:
    wall_s: float
    core_s: float  # of the command and all its workers
    main_mb: float  # peaks of resident memory
    largest_mb: float
    together_mb: float

    def __str__(self) -> str:
        return (
            f"{self.wall_s:.1f} s, {self.core_s:.1f} core-s; peak memory {self.together_mb:.0f} MB in all, "
            f"{self.main_mb:.0f} MB in the main process, {self.largest_mb:.0f} MB in the largest"
        )


def start(*arguments: object) -> subprocess.Popen:
    return subprocess.Popen([sys.executable, "-c", "from studies.cli import main; main()", *map(str, arguments)])


def timed(*arguments: object) -> Cost:
    begun, command = time.perf_counter(), start(*arguments)
    main, peaks_mb = psutil.Process(command.pid), [0.0, 0.0, 0.0]
    while not (ended := os.wait4(command.pid, os.WNOHANG))[0]:
        with suppress(psutil.NoSuchProcess):
            sizes_mb = [each.memory_info().rss / 1e6 for each in (main, *main.children())]
            peaks_mb = list(map(max, peaks_mb, (sizes_mb[0], max(sizes_mb), sum(sizes_mb))))
        time.sleep(SAMPLE_S)
    _, status, usage = ended
    command.returncode = os.waitstatus_to_exitcode(status)
    if command.returncode not in (0, 1):
        raise SystemExit(f"tmjlab ended with {command.returncode}")
    return Cost(time.perf_counter() - begun, usage.ru_utime + usage.ru_stime, *peaks_mb)
