"""Constants."""

from tmjlab.settings import Settings


class SynthesisSettings(Settings):
    pass
