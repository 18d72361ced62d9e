"""What the CBCT benchmarks share, each made in the working folder on first use: 50 generated people, and models."""

import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from cbct_synthesis.settings import SynthesisSettings

PEOPLE = 50


def slices() -> Path:
    if not (folder := Path("slices")).exists():
        # These need VTK and SimpleITK, which a GPU server may lack.
        from cbct_synthesis.extraction import extract_slices, write_generated_scans
        from cbct_synthesis.sources import find_sources

        with TemporaryDirectory(dir=".") as work:
            sources = find_sources([write_generated_scans(PEOPLE, Path(work, "scans"))], ["degeneration"])
            if failures := extract_slices(sources, folder, SynthesisSettings(), key=Path(work, "key.csv")).failures:
                sys.exit("\n".join(failures))
    return folder


def model(settings: SynthesisSettings) -> Path:
    """A run that was cut short is resumed."""
    from cbct_synthesis.runs import train_model

    if not (folder := Path(f"{settings.preset}-{settings.model}")).exists():
        train_model(slices(), folder, settings)
    return folder
