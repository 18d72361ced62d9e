"""Constants."""

from tmjlab.settings import Settings


class SweepSettings(Settings):
    pass
