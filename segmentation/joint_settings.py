"""Constants."""

from tmjlab.settings import Settings


class MriJointSettings(Settings):
    pass
