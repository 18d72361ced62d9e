"""What a reader must know before any number. A run that has no page to write imports no more of the report."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Heading:
    stages: tuple[str, ...]
    generated_jaws: bool
    generated_model: bool
    notices: tuple[str, ...]
