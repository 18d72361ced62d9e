"""Child processes that do the jobs, here or for a Dask worker, so that a native crash or a hang costs one job.

Neither Dask nor multiprocessing can stop a task or tell which one killed a worker, and their processes would run a
user's script again unless it has a `__main__` guard.
"""

import os
import pickle
import queue
import signal
import subprocess
import sys
import threading
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from fem.engines import NO_MPI_PORTS

# The people are the parallel work. Threads inside each process would only fight over the same cores.
ONE_THREAD = dict.fromkeys(
    ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS", "LP_NUM_THREADS"), "1"
)
TRIES = 2  # a process that was killed from outside, or for lack of memory, deserves another
JOBS_PER_CHILD = 100  # which bounds what a native library can leak
IDLE_LIMIT_S = 120  # frees a cluster's memory after a run that was killed


@dataclass(frozen=True)
class Crash:
    """The job gave no answer."""

    cause: str = "The process died, in a solver or for lack of memory."


type Call = Callable[[], object]
type Answer = bytes | Crash  # the bytes are a pickled (result, exception)


class _Child:
    def __init__(self) -> None:
        path = os.pathsep.join(str(Path(each).absolute()) for each in sys.path)
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from studies.isolation import serve; serve()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | ONE_THREAD | NO_MPI_PORTS | {"PYTHONPATH": path},
        )
        self.jobs = 0
        self.overdue = False

    def answer(self, call: bytes, time_limit_s: float | None) -> bytes | None:
        assert self.process.stdin and self.process.stdout  # noqa: PT018
        self.jobs += 1
        alarm = threading.Timer(time_limit_s or threading.TIMEOUT_MAX, self._give_up)
        alarm.daemon = True
        alarm.start()
        try:
            pickle.dump(call, self.process.stdin)
            self.process.stdin.flush()
            return pickle.load(self.process.stdout)
        except (EOFError, OSError, pickle.UnpicklingError):
            return None
        finally:
            alarm.cancel()

    def _give_up(self) -> None:
        self.overdue = True
        self.process.kill()

    def stop(self) -> None:
        with suppress(BrokenPipeError), self.process:
            self.process.kill()


@dataclass
class _Children:
    idle: list[_Child] = field(default_factory=list)
    busy: set[_Child] = field(default_factory=set)
    dismissed: bool = False


_batches: dict[str, _Children] = {}
_lock = threading.Lock()


def run_isolated(batch: str, call: bytes, time_limit_s: float | None) -> Answer:
    """Run a pickled call in one of the batch's children."""
    for _ in range(TRIES):
        with _lock:
            children = _batches.setdefault(batch, _Children())
            if children.dismissed:
                break
            children.idle = [child for child in children.idle if child.process.poll() is None]
            child = children.idle.pop() if children.idle else _Child()
            children.busy.add(child)
        answer = child.answer(call, time_limit_s)
        with _lock:
            children.busy.remove(child)
            if answer and child.jobs < JOBS_PER_CHILD and not children.dismissed:
                children.idle.append(child)
            else:
                child.stop()
        if answer:
            return answer
        if child.overdue:
            return Crash(f"Stopped after {time_limit_s:g} s. If it needs longer, raise the setting run.time_limit_s.")
    return Crash()


def dismiss(batch: str) -> None:
    """End the batch's children, and start no more."""
    with _lock:
        children = _batches.setdefault(batch, _Children())
        children.dismissed = True
        for child in children.busy:
            child.process.kill()
        while children.idle:
            children.idle.pop().stop()


def serve() -> None:
    """The child: answer calls from standard input, and end as soon as the parent does."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    requests, answers = (os.fdopen(os.dup(number), mode) for number, mode in enumerate(("rb", "wb")))
    os.dup2(2, 1)  # what a solver prints must not mix with the answers
    calls: queue.SimpleQueue[bytes] = queue.SimpleQueue()

    def listen() -> None:
        try:
            while True:
                calls.put(pickle.load(requests))
        finally:
            os._exit(0)

    threading.Thread(target=listen, daemon=True).start()
    with suppress(queue.Empty):
        while True:
            pickle.dump(_attempt(calls.get(timeout=IDLE_LIMIT_S)), answers)
            answers.flush()
    os._exit(0)


def _attempt(call: bytes) -> bytes:
    import cloudpickle

    try:
        return cloudpickle.dumps((pickle.loads(call)(), None))
    except Exception as error:
        error.add_note(f"In the worker:\n{traceback.format_exc()}")
        return cloudpickle.dumps((None, error))
