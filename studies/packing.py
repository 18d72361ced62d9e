"""Results to and from files without pickle: a JSON tree that points into NumPy arrays. Reading one runs no code."""

import hashlib
import json
import zipfile
from collections.abc import Mapping
from dataclasses import MISSING, Field, fields, is_dataclass
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from studies.versions import source_of
from tmjlab.errors import InputError
from tmjlab.settings import Settings

TREE = "tree"


def fingerprint(value: object) -> str:
    """The SHA-256 of a value's content."""
    arrays: list[np.ndarray] = []
    digest = hashlib.sha256(json.dumps(_flatten(value, arrays)).encode())
    for array in arrays:
        digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
    return digest.hexdigest()


def pack(value: object, path: Path) -> None:
    """Write an .npz file, whose bytes depend on the value alone."""
    arrays: list[np.ndarray] = []
    tree = np.frombuffer(json.dumps(_flatten(value, arrays)).encode(), np.uint8)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for name, array in [(TREE, tree), *enumerate(arrays)]:
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)


def unpack(path: Path) -> Any:
    try:
        with path.open("rb") as file, np.load(file, allow_pickle=False) as arrays:
            return _rebuild(json.loads(arrays[TREE].tobytes()), arrays)
    except Exception as error:  # damage shows in zip, zlib, NumPy, JSON or the tree, each in its own way
        raise InputError(
            f"{path}: missing, damaged or from another tmjlab ({error}). Run the study's command again."
        ) from error


def _flatten(value: object, arrays: list[np.ndarray]) -> object:
    """A scalar stands for itself. Anything else becomes [kind, content]."""
    match value:
        case np.generic():
            return value.item()
        case None | str() | int() | float():
            return value
        case np.ndarray() if not value.dtype.hasobject:
            arrays.append(value)
            return ["array", len(arrays) - 1]
        case list() | tuple():
            return ["list" if isinstance(value, list) else "tuple", [_flatten(each, arrays) for each in value]]
        case frozenset():
            return ["frozenset", [_flatten(each, arrays) for each in sorted(value)]]
        case Mapping():
            return ["dict", [_flatten(pair, arrays) for pair in value.items()]]
        case Settings():
            return [_class_name(value), _flatten(value.model_dump(mode="json"), arrays)]
        case pd.DataFrame():
            columns = {name: (str(column.dtype), _cells(column)) for name, column in value.items()}
            return ["table", _flatten(columns, arrays)]
        case _ if is_dataclass(value):
            content = {field.name: getattr(value, field.name) for field in fields(value)}
            return [_class_name(value), _flatten(content, arrays)]
    raise TypeError(f"A {type(value).__name__} cannot be stored.")


def _class_name(value: object) -> str:
    return f"{type(value).__module__}:{type(value).__name__}"


def _cells(column: pd.Series) -> object:
    if isinstance(column.dtype, np.dtype) and not column.dtype.hasobject:
        return column.to_numpy()
    return column.to_numpy(object, na_value=None).tolist()


def _rebuild(tree: Any, arrays: Mapping[str, np.ndarray]) -> Any:
    if not isinstance(tree, list):
        return tree
    kind, content = tree
    if kind == "array":
        return arrays[str(content)]
    if container := {"list": list, "tuple": tuple, "frozenset": frozenset, "dict": dict}.get(kind):
        return container(_rebuild(each, arrays) for each in content)
    parts = _rebuild(content, arrays)
    if kind == "table":
        return pd.DataFrame({name: pd.Series(cells, dtype=dtype) for name, (dtype, cells) in parts.items()})
    module, _, name = kind.partition(":")
    built = getattr(import_module(module), name, None) if source_of(module) else None
    if isinstance(built, type) and issubclass(built, Settings):
        return built.model_validate(parts)
    if not (isinstance(built, type) and is_dataclass(built)):
        raise ValueError(f"{kind} is not one of tmjlab's results.")
    result = object.__new__(built)
    vars(result).update(
        {each.name: parts[each.name] if each.name in parts else _default(each) for each in fields(built)}
    )
    return result


def _default(field: Field[Any]) -> object:
    """For a field that is newer than the study."""
    if field.default_factory is not MISSING:
        return field.default_factory()
    if field.default is MISSING:
        raise ValueError(f"{field.name} was not stored.")
    return field.default
