"""Procedural mandibles with known landmarks. They are drawn from textbook proportions, and are no one's jaw."""

from anatomy.generated.jaw import GeneratedJaw, generate_jaw
from anatomy.generated.shape import JawShape, random_shape

__all__ = ["GeneratedJaw", "JawShape", "generate_jaw", "random_shape"]
