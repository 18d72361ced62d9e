"""Solve a meshed joint at 11, 30 and 60 N on one thread, and print seconds, travel and energy as a line of JSON.

contact.py JOINT.npz [--law neo_hookean] [--gap-at nodes]

The file's problem has a penalty at every point of the contact surfaces, so that is the default here.
"""

import argparse
import json
import sys
import time
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from fem.contact import warm_up
from fem.layers import volumes_mm3
from fem.problem import read_reference
from fem.settings import SolverSettings
from fem.solver import ContactSolver
from tmjlab.errors import TmjlabError

LOADS_N = (11.0, 30.0, 60.0)


def solve(path: Path, settings: SolverSettings) -> dict[str, object]:
    warm_up(settings)
    with threadpool_limits(1):
        start, cpu_start = time.perf_counter(), time.process_time()
        problem = read_reference(path)
        solver = ContactSolver(problem, settings)
        solutions = solver.solve([np.array([0, 0, load]) for load in LOADS_N])
        disc = np.flatnonzero(problem.part == 0)
        volumes = np.abs(volumes_mm3(problem.points_mm, problem.tetrahedra[disc]))
        energy_mj = [float(solver.elasticity.fields(each.displacement_mm, disc)[2] @ volumes) for each in solutions]
        return {
            "seconds": time.perf_counter() - start,
            "cpu_seconds": time.process_time() - cpu_start,
            "travel_mm": [float(each.condyle_shift_mm[2]) for each in solutions],
            "energy_mj": energy_mj,
            "steps": sum(each.steps for each in solutions),
            "factorisations": sum(each.factorisations for each in solutions),
        }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("joint", type=Path)
    parser.add_argument("--law", choices=("linear", "neo_hookean"), default="linear")
    parser.add_argument("--gap-at", choices=("points", "nodes"), default="points")
    given = parser.parse_args()
    try:
        print(json.dumps(solve(given.joint, SolverSettings(material_law=given.law, gap_at=given.gap_at))))
    except TmjlabError as error:
        sys.exit(str(error))
