"""Constants."""

from tmjlab.settings import Settings


class SegmentationSettings(Settings):
    pass
