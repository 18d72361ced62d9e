"""Draw cbct_samples.jpg from the folders of docs/cbct.md: python docs/images/cbct_samples.py SLICES SAMPLES..."""

import sys
from pathlib import Path

from cbct_synthesis.folders import GENERATED, read_samples, read_slices, write_sheet
from cbct_synthesis.settings import VIEWS

slices, *samples = map(Path, sys.argv[1:])
held_out = read_slices(slices, 64).where(split="test")
sets = {path.name: (read_samples(path), 1) for path in samples}
rows = [
    (f"{name}, {view}", images.where(view=view).pixels[::step][:8])
    for view in VIEWS
    for name, (images, step) in ({"held-out slices": (held_out, 13)} | sets).items()
]
write_sheet(Path(__file__).with_suffix(".jpg"), rows, GENERATED)
