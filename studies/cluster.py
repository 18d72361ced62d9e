"""Jobs on the workers of a Dask scheduler."""

import uuid
import warnings
from collections.abc import Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from itertools import islice

import cloudpickle
from distributed import Client, Future, KilledWorker, as_completed
from distributed.comm import CommClosedError

from studies.isolation import Answer, Call, Crash, dismiss, run_isolated
from tmjlab.errors import InputError, SolverError
from tmjlab.progress import console

CONNECT_LIMIT_S = 10


class Cluster:
    """Each thread of each worker takes one job at a time, and runs it in a child process."""

    def __init__(self, address: str) -> None:
        self.address = address

    def answers(self, calls: Sequence[Call], time_limit_s: float | None) -> Generator[tuple[int, Answer]]:
        """Each call's number and its answer, as they finish."""
        batch = uuid.uuid4().hex
        with _client(self.address, batch) as client:
            waiting, finished = enumerate(calls), as_completed(loop=client.loop)
            running: dict[Future, int] = {}
            while True:
                # Only a few jobs wait at the scheduler, whose workers may come and go.
                room = 2 * max(1, sum(client.nthreads().values())) - len(running)
                for number, call in islice(waiting, max(0, room)):
                    arguments = batch, cloudpickle.dumps(call), time_limit_s
                    with warnings.catch_warnings():
                        warnings.filterwarnings("ignore", "Sending large graph")  # a classifier's fold holds every jaw
                        future = client.submit(
                            run_isolated, *arguments, key=f"tmjlab-{batch}-{number}", priority=-number
                        )
                    finished.add(future)
                    running[future] = number
                if not running:
                    return
                yield running.pop(future := next(finished)), _answer(future)

    def stop(self) -> None:
        """Nothing is held between lists of jobs, since others may want the cluster."""


def _answer(future: Future) -> Answer:
    try:
        return future.result()
    except KilledWorker:
        return Crash("Several Dask workers died while they held this job. Give them more memory or time.")
    except ImportError as error:
        raise InputError(f"A Dask worker lacks tmjlab ({error}). Start it with ./run dask worker.") from error


@contextmanager
def _client(address: str, batch: str) -> Iterator[Client]:
    try:
        client = Client(address, timeout=CONNECT_LIMIT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"{address}: no Dask scheduler answers there. Give the address that `dask scheduler` printed."
        ) from error
    with client:
        if not client.nthreads():
            console.print(f"Waiting for a worker to join {address}")
        try:
            yield client
        except Exception as error:
            if client.status == "running" and not isinstance(error, CommClosedError | CancelledError):
                raise
            raise SolverError("The Dask scheduler was lost. Start it again, and repeat the command.") from error
        finally:
            with suppress(OSError):  # a worker that cannot be reached ends its idle children by itself
                if client.status == "running":
                    client.run(dismiss, batch, on_error="ignore")
