"""Choices of the statistics."""

from tmjlab.settings import Settings, constant


class StatisticsSettings(Settings):
    reference: str = constant("control", "assumed", "The group that the others are compared with")
    covariates: tuple[str, ...] = constant((), "assumed", "Columns that the mixed model adjusts for, such as sex, age")
