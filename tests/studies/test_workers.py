import ctypes
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest

from studies.workers import Crash, open_workers, run_jobs
from tmjlab.errors import InputError

ROOT = Path(__file__).resolve().parents[2]


def test_a_crash_or_a_hang_fails_its_own_job_and_a_killed_process_gets_another_try(tmp_path):
    def square(number):
        print("noise", flush=True)
        if number == 1:
            os.abort()
        if number == 2:
            ctypes.PyDLL(None).sleep(600)  # native code that holds the interpreter's lock
        if number == 3 and not (tmp_path / "killed").exists():
            (tmp_path / "killed").touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return number**2

    before = psutil.Process().children()
    results = dict(run_jobs(square, range(6), workers=2, time_limit_s=5))
    assert "Stopped after 5 s" in results.pop(2).cause
    assert results == {0: 0, 1: Crash(), 3: 9, 4: 16, 5: 25}
    assert psutil.Process().children() == before


def test_an_error_reaches_the_caller_and_ends_the_other_jobs():
    def refuse_or_wait(number):
        if number:
            raise InputError("not this one")
        time.sleep(600)

    before = psutil.Process().children()
    with pytest.raises(InputError, match="not this one"):
        list(run_jobs(refuse_or_wait, range(2), workers=2))
    assert psutil.Process().children() == before


def test_neither_a_local_run_nor_its_solvers_listen_on_a_port():
    def ports():
        return {each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"}

    def ports_of_a_solver(_):
        import mpi4py.MPI  # noqa: F401

        return ports()

    before = ports()
    assert [(ports(), in_child) for _, in_child in run_jobs(ports_of_a_solver, range(2), 1)] == [(before, set())] * 2


def test_open_workers_keep_their_processes_and_get_new_ones_after_an_error():
    def process_ids(work=lambda _: os.getpid()):
        return {process for _, process in run_jobs(work, range(2), workers)}

    with open_workers(1) as workers:
        first = process_ids()
        assert process_ids() == first != {os.getpid()}
        with pytest.raises(ZeroDivisionError):
            process_ids(lambda number: 1 / number)
        (second,) = process_ids() - first
    assert not psutil.pid_exists(second)


def test_a_child_that_dies_as_it_is_written_to_spares_a_parent_that_has_imported_petsc():
    code = (
        "import signal, sys; from studies.workers import Crash, run_jobs\n"
        "signal.signal(signal.SIGPIPE, signal.SIG_DFL); sys.executable = 'false'\n"
        "assert [result for _, result in run_jobs(len, [bytes(10**6)] * 2, 1)] == [Crash()] * 2"
    )
    assert subprocess.run([sys.executable, "-c", code], cwd=ROOT).returncode == 0


def test_a_script_needs_no_main_guard_and_its_processes_end_when_it_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(
        "import os, time\n"
        "from studies.workers import run_jobs\n"
        "for _, process in run_jobs(lambda wait_s: time.sleep(wait_s) or os.getpid(), [0, 600], 1):\n"
        "    print(process, flush=True)\n"
    )
    environment = os.environ | {"PYTHONPATH": str(ROOT)}
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, env=environment) as script:
        child = psutil.Process(int(script.stdout.readline()))
        script.kill()
    _, alive = psutil.wait_procs([child], timeout=10)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
