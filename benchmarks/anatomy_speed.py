"""Time and memory from a file to its measures, in each format, at an ordinary size and a large one."""

import sys
from functools import partial
from pathlib import Path

import numpy as np
import timing

from anatomy.generated import generate_jaw, random_shape
from anatomy.label_maps import write_label_map
from anatomy.mandible import load_mandible
from anatomy.measures import measure
from anatomy.meshes import to_polydata

SCRIPT = """
import sys
from anatomy.mandible import load_mandible
from anatomy.measures import measure
measure(load_mandible(sys.argv[1]))
"""
LARGE_TRIANGLES = 2_000_000
LENGTH_TOLERANCE_MM = 2.5  # the thickest slice


def length_mm(path: Path) -> float:
    return measure(load_mandible(path)).sides["left"].length_3d_mm


def main(large_triangles: int = LARGE_TRIANGLES) -> None:
    generate_jaw()
    jaw, generating = timing.time_call(lambda: generate_jaw(random_shape(np.random.default_rng(31))))
    true_mm = np.linalg.norm(jaw.landmarks.at("condylion_left") - jaw.landmarks.at("gnathion"))
    usual = to_polydata(jaw.surface)
    large = usual.decimate(1 - large_triangles / 64 / usual.n_cells).subdivide(3)
    few, many = (f"{round(mesh.n_cells, -3):,} triangles" for mesh in (usual, large))
    files = (
        (f"STL, {few}", "stl", usual.save),
        (f"VTK, {few}", "vtk", usual.save),
        ("NRRD, 1 × 1 × 2.5 mm voxels", "nrrd", partial(write_label_map, jaw.surface, voxel_mm=(1, 1, 2.5))),
        ("NIfTI, 0.25 mm voxels", "nii.gz", partial(write_label_map, jaw.surface, voxel_mm=(0.25, 0.25, 0.25))),
        (f"STL, {many}", "stl", large.save),
        (f"Text STL, {many}", "stl", partial(large.save, binary=False)),
        (f"OBJ, {many}", "obj", large.save),
        (f"PLY, {many}", "ply", large.save),
    )
    rows = []
    for name, suffix, write in files:
        write(path := Path(f"timed-jaw.{suffix}"))
        if not rows:
            length_mm(path)
        found_mm, call = timing.time_call(partial(length_mm, path))
        if abs(found_mm - true_mm) > LENGTH_TOLERANCE_MM:
            raise SystemExit(f"{name}: the jaw's length is {found_mm:.1f} mm, and should be {true_mm:.1f} mm.")
        process = timing.time_command(path, program=(sys.executable, "-c", SCRIPT))
        rows.append((name, f"{path.stat().st_size / 1e6:,.2f}", process, call, f"{process.peak_mb:,.0f}"))
        print(*rows[-1], file=sys.stderr)
        path.unlink()
    timing.table(("File", "Size (MB)", "New process", "Next jaw", "Peak memory (MB)"), rows)
    print(f"Generating a jaw takes {generating}.")


if __name__ == "__main__":
    main()
