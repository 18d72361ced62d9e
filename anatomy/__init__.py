"""Files to a mandible in the jaw frame, with its landmarks, regions and measures; and generated jaws.

Importing this package loads the data types alone, and no VTK.
"""

from anatomy.model import (
    REGIONS,
    SIDES,
    JawFrame,
    JointGeometry,
    JointLoad,
    Landmarks,
    Mandible,
    Side,
    Surface,
)

__all__ = ["REGIONS", "SIDES", "JawFrame", "JointGeometry", "JointLoad", "Landmarks", "Mandible", "Side", "Surface"]
