"""Time and memory from file to measures on large inputs, each in a fresh process. Linux only."""

import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from anatomy.generated import JawShape, generate_jaw
from anatomy.label_maps import write_label_map
from anatomy.mandible import load_mandible, mandible_from_surface
from anatomy.measures import measure
from anatomy.meshes import to_polydata


def measure_one(path: Path) -> None:
    imports, start = time.process_time(), time.perf_counter()
    length_mm = measure(load_mandible(path)).sides["left"].length_3d_mm
    peak_kb = int(re.findall(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[0])
    print(
        f"{path.name} ({path.stat().st_size / 1e6:.0f} MB): {time.process_time() - imports:.1f} s CPU and "
        f"{time.perf_counter() - start:.1f} s wall after {imports:.1f} s of imports, {peak_kb / 1e6:.2f} GB; "
        f"length {length_mm:.2f} mm"
    )


def main(folder: Path) -> None:
    surface = generate_jaw().surface
    start = time.process_time()
    generate_jaw(JawShape(size=1.1))
    print(f"Generating a jaw: {time.process_time() - start:.2f} s CPU", flush=True)
    mandible_from_surface(surface)  # compiles, once for an installation
    coarse = to_polydata(surface)
    large = coarse.decimate(1 - 2_020_000 / 64 / coarse.n_cells).subdivide(3)
    print(f"{coarse.n_cells:,} and {large.n_cells:,} triangles", flush=True)
    writers = {
        "ordinary.stl": coarse.save,
        "large.stl": large.save,
        "large-text.stl": lambda path: large.save(path, binary=False),
        "large.obj": large.save,
        "large.ply": large.save,
        "voxels-0.25mm.nii.gz": lambda path: write_label_map(surface, path, (0.25, 0.25, 0.25)),
    }
    for name, write in writers.items():
        write(folder / name)
        subprocess.run([sys.executable, __file__, folder / name], check=True)
        (folder / name).unlink()


if __name__ == "__main__":
    if len(sys.argv) > 1:
        measure_one(Path(sys.argv[1]))
    else:
        with tempfile.TemporaryDirectory() as scratch:
            main(Path(scratch))
