"""The libraries that pip cannot install: what to say when they are missing, and how to start them."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from tmjlab.errors import InputError

# dolfinx starts Open MPI, which would listen on every network interface although no solve has a second process.
NO_MPI_PORTS = {"OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self"}
SET_BY_MPI_LAUNCHERS = ("OMPI_COMM_WORLD_SIZE", "PMIX_RANK")


class MissingEngineError(InputError, ModuleNotFoundError):
    """Raised by an import, and shown by a command as any other fault of its input."""


def require_engines() -> None:
    if absent := [name for name in ("dolfinx", "sksparse", "gmsh") if not find_spec(name)]:
        raise MissingEngineError(
            f"Contact and nutrients need {', '.join(absent)}. Use ./run, or `micromamba install -c conda-forge "
            "fenics-dolfinx scikit-sparse python-gmsh`."
        )


@contextmanager
def importing_engines() -> Iterator[None]:
    """Import them inside this. Open MPI is left alone if the user chose its transport, or launched this with it."""
    chosen = os.environ.keys() & {*NO_MPI_PORTS, *SET_BY_MPI_LAUNCHERS}
    ours = {} if chosen else NO_MPI_PORTS
    os.environ.update(ours)
    try:
        yield
    except ModuleNotFoundError:
        require_engines()
        raise
    finally:
        for name in ours:  # an MPI program that the user starts later must not inherit them
            del os.environ[name]
