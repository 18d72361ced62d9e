"""The base of every package's typed settings: frozen, closed to misspelt keys, and with a source for each constant."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_core import to_jsonable_python

Basis = Literal["published", "derived", "assumed", "fitted", "numerical"]


class Settings(BaseModel):
    """A group of constants. Field names carry the unit."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, validate_default=True)


def constant[T](default: T, basis: Basis, source: str, **limits: Any) -> T:
    """Declare a setting. `source` says what it is and where it comes from; `limits` are pydantic's (`gt=0`)."""
    return Field(default=default, description=source, json_schema_extra={"basis": basis}, **limits)


@dataclass(frozen=True)
class Constant:
    key: str
    value: object
    basis: str
    source: str

    @property
    def toml(self) -> str:
        """As a line of a settings file, which has no way to say None."""
        return f"# {self.key} is not set" if self.value is None else f"{self.key} = {_toml(self.value)}"


def _toml(value: object) -> str:
    match plain := to_jsonable_python(value):
        case dict():
            return "{" + ", ".join(f"{_toml(key)} = {_toml(each)}" for key, each in plain.items()) + "}"
        case list():
            return f"[{', '.join(map(_toml, plain))}]"
    return json.dumps(plain, ensure_ascii=False)


def list_constants(settings: Settings, defaults: Settings | None = None, prefix: str = "") -> Iterator[Constant]:
    """Flatten settings under their dotted keys. A value that differs from its default loses the default's basis."""
    defaults = defaults or type(settings)()
    for name, field in type(settings).model_fields.items():
        value, default = getattr(settings, name), getattr(defaults, name)
        if isinstance(value, Settings):
            yield from list_constants(value, default, f"{prefix}{name}.")
            continue
        extra = field.json_schema_extra
        basis = str(extra["basis"]) if isinstance(extra, dict) else ""
        yield Constant(prefix + name, value, basis if value == default else "changed", field.description or "")
