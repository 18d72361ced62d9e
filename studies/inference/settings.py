"""Choices of the statistics."""

from pydantic import field_validator

from tmjlab.settings import Settings, constant
from tmjlab.text import column_key


class StatisticsSettings(Settings):
    reference: str = constant("control", "assumed", "The group that the others are compared with")
    covariates: tuple[str, ...] = constant((), "assumed", "Columns that the mixed model adjusts for, such as sex, age")

    @field_validator("covariates")
    @classmethod
    def _as_column_keys(cls, names: tuple[str, ...]) -> tuple[str, ...]:
        keys = tuple(dict.fromkeys(map(column_key, names)))
        if {"participant", "group", "side"} & set(keys):
            raise ValueError("a covariate describes a person, such as sex or age; group and sides are in the model")
        return keys
