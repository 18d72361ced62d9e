"""Which code made a result."""

import ast
import hashlib
import platform
from contextlib import suppress
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from tmjlab.errors import InputError

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = (
    *("tmjlab", "anatomy", "mandible_ml", "musculoskeletal", "fem", "diffusion_metabolism"),
    *("segmentation", "cbct_synthesis", "studies"),
)
# The libraries that can change a result, as they are imported and as they are installed.
LIBRARIES = {
    **{name: (name,) for name in ("numpy", "scipy", "pandas", "numba", "statsmodels", "matplotlib", "SimpleITK")},
    **{name: (name,) for name in ("opensim", "gmsh", "torch", "captum", "monai", "transformers", "timm")},
    **{name: (name,) for name in ("sympy", "ezc3d", "pydicom")},
    **{name: (f"fenics-{name}",) for name in ("dolfinx", "ufl", "basix")},
    "pyvista": ("pyvista", "vtk"),
    "vtkmodules": ("vtk",),
    "stl": ("numpy-stl",),
    "sksparse": ("scikit-sparse",),
    "sklearn": ("scikit-learn",),
    "skimage": ("scikit-image",),
}


@cache
def library_versions() -> dict[str, str]:
    """Of Python, and of each library that is installed."""
    found = {"python": platform.python_version()}
    for names in LIBRARIES.values():
        with suppress(PackageNotFoundError):
            found |= {name: version(name) for name in names}
    return found


@cache
def code_version(*modules: str) -> str:
    """A hash of the modules, all of tmjlab that they import, and their libraries' versions. It imports nothing."""
    return _version_on_disk(modules)


def require_code(expected: str, *modules: str) -> None:
    """A result must not be kept under the version of code that did not make it."""
    if not expected == code_version(*modules) == _version_on_disk(modules):
        raise InputError(
            "tmjlab's code changed after this process started, or a worker has other versions of it or its libraries. "
            "Restart Python and any Dask workers, from one environment, and repeat the command."
        )


def _version_on_disk(modules: tuple[str, ...]) -> str:
    reached, waiting = set(modules), list(modules)
    while waiting:
        new = _imports(waiting.pop()) - reached
        reached |= new
        waiting += new
    sources = [(name, _digest(name)) for name in sorted(reached) if source_of(name)]
    libraries = sorted({name for module in reached for name in LIBRARIES.get(module.partition(".")[0], ())})
    return hashlib.sha256(repr((sources, [library_versions().get(name) for name in libraries])).encode()).hexdigest()


@cache
def source_of(module: str) -> Path | None:
    """None for anything but a module of tmjlab."""
    parts = module.split(".")
    if parts[0] not in PACKAGES or not all(part.isidentifier() for part in parts):
        return None
    path = ROOT.joinpath(*parts)
    return next((each for each in (path / "__init__.py", path.with_suffix(".py")) if each.is_file()), None)


@cache
def _imports(module: str) -> set[str]:
    """Including those inside functions, but not those for annotations alone. tmjlab has no relative imports."""
    names: set[str] = set()
    waiting: list[ast.AST] = [ast.parse(source.read_bytes())] if (source := source_of(module)) else []
    while waiting:
        match node := waiting.pop():
            case ast.Import():
                names |= {alias.name for alias in node.names}
            case ast.ImportFrom(module=str(package)):
                inner = (f"{package}.{alias.name}" for alias in node.names)
                names |= {name if source_of(name) else package for name in inner}
            case ast.If(test=ast.Name(id="TYPE_CHECKING")) | ast.expr():
                pass
            case _:
                waiting += ast.iter_child_nodes(node)
    return names


def _digest(module: str) -> str:
    """The templates beside a module count as its code."""
    source = source_of(module)
    files = [source, *sorted(source.parent.glob("templates/**/*.*"))] if source else []
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()
