"""ezc3d cannot write once OpenSim or SimpleITK is loaded, since they share SWIG's types, so it runs apart."""

import json
import subprocess
import sys

import ezc3d
import numpy as np


def write_c3d(path, markers_m, analogs=()):
    """Markers are {name: (frames, 3)} at 100 Hz, and analogs are (name, unit, samples) at 2 kHz."""
    content = json.dumps([markers_m, analogs], default=np.ndarray.tolist)
    subprocess.run([sys.executable, __file__, path], input=content, text=True, check=True)


if __name__ == "__main__":
    markers, channels = json.load(sys.stdin)
    recording = ezc3d.c3d()
    recording["parameters"]["POINT"]["RATE"]["value"] = [100]
    recording["parameters"]["POINT"]["LABELS"]["value"] = list(markers)
    recording.add_parameter("POINT", "UNITS", ["m"])
    recording["data"]["points"] = np.array(list(markers.values())).transpose(2, 0, 1)
    if channels:
        names, units, samples = map(list, zip(*channels, strict=True))
        recording["parameters"]["ANALOG"]["RATE"]["value"] = [2000]
        recording["parameters"]["ANALOG"]["LABELS"]["value"] = names
        recording.add_parameter("ANALOG", "UNITS", units)
        recording["data"]["analogs"] = np.array([samples])
    recording.write(sys.argv[1])
