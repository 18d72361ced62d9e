from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from musculoskeletal.markers import track_jaw
from musculoskeletal.model import build_model
from musculoskeletal.motion import read_motion
from musculoskeletal.settings import DEFAULTS, BiteSettings
from musculoskeletal.signal_files import Signals
from musculoskeletal.trial import read_trial, solve_trial
from tests.musculoskeletal.c3d_writer import write_c3d
from tmjlab.errors import InputError

TIME_S = np.arange(200) / 100
POSES = np.outer(np.sin(np.pi / 2 * (TIME_S - 0.2).clip(min=0)) ** 2, [3, -1, 20, 8, 1, -3])
TURNS = Rotation.from_euler("ZXY", POSES[:, :3], degrees=True)
ON_JAW = {
    "incisor": (80, 0, -80 * np.tan(np.radians(20))),
    "jaw1": (110, 30, -40),
    "jaw2": (110, -30, -40),
    "chin": (90, 0, -70),
}
ON_HEAD = {
    "head1": (90, 40, 80),
    "head2": (90, -40, 80),
    "head3": (100, 0, 120),
    "condyle_left": (0, 70, 0),
    "condyle_right": (0, -70, 0),
}


def markers(laboratory_turn=(0.5, -1.0, 2.0)):
    """Seen from a laboratory in which the head nods and sways."""
    head = Rotation.from_rotvec(laboratory_turn) * Rotation.from_rotvec(np.outer(np.sin(3 * TIME_S), [0.1, 0.2, 0]))
    tracks = {name: TURNS.apply(point) + POSES[:, 3:] for name, point in ON_JAW.items()} | ON_HEAD
    return {name: head.apply(track) + np.outer(1 + TIME_S, [500, 20, 900]) for name, track in tracks.items()}


def columns(tracks):
    return {f"{name}_{axis}": track[:, index] for name, track in tracks.items() for index, axis in enumerate("xyz")}


@given(turn=st.tuples(*[st.floats(-3, 3)] * 3))
def test_markers_give_the_pose_in_any_laboratory_frame(turn):
    channels = columns(markers(turn))
    signals = Signals(Path("markers.csv"), TIME_S, channels, dict.fromkeys(channels, "mm"))
    turns, shifts_mm, _ = track_jaw(signals, DEFAULTS.motion)
    assert_allclose(turns, TURNS.as_matrix(), atol=1e-9)
    assert_allclose(shifts_mm, POSES[:, 3:], atol=1e-7)


def write_markers(path, tracks):
    values = np.column_stack(list(tracks.values()))
    if path.suffix == ".c3d":
        return write_c3d(path, {f"P01:{name}": track / 1000 for name, track in tracks.items()})
    if path.suffix == ".trc":
        head = [
            "PathFileType,4,(X/Y/Z),a.trc",
            "DataRate,Units",
            "100,mm",
            "Frame#,Time," + ",,,".join(tracks),
            ",,X1,Y1,Z1",
            "",
        ]
        clock = TIME_S
    else:
        names = ",,,".join(f"P01:{name}" for name in tracks)
        head = [
            "Trajectories",
            "100",
            f",,{names}",
            "Frame,Sub Frame" + ",X,Y,Z" * len(tracks),
            "," + ",mm" * values.shape[1],
        ]
        clock = 0 * TIME_S
    rows = np.column_stack([np.arange(200) + 1, clock, values]).tolist()
    text = "\n".join(head + [",".join(map(repr, row)).replace("nan", "") for row in rows])
    return path.write_text(text.replace(",", "\t") if path.suffix == ".trc" else text)


@pytest.mark.parametrize("name", ["markers.c3d", "markers.trc", "vicon.csv"])
def test_marker_files_with_hidden_markers(tmp_path, name):
    tracks = markers()
    tracks["chin"][50:150] = tracks["jaw1"][70:73] = tracks["head1"][90:92] = tracks["condyle_left"][20:] = np.nan
    write_markers(tmp_path / name, tracks)
    assert_allclose(read_motion(tmp_path / name, DEFAULTS)[0].values, POSES, atol=0.02)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t: t | {"condyle_left": t["condyle_right"], "condyle_right": t["condyle_left"]}, "left and right"),
        (lambda t: t | {"jaw1": t["head1"]}, "not on one rigid body"),
        (lambda t: t | {"head3": (t["head1"] + t["head2"]) / 2}, "on one line"),
        (lambda t: {name: track for name, track in t.items() if name != "incisor"}, "no marker 'incisor'"),
        (lambda t: {name: track for name, track in t.items() if name != "head1"}, "2 on the head"),
        (lambda t: {name: track / 10 for name, track in t.items()}, "14 mm apart"),
    ],
)
def test_wrong_markers_are_refused(write_csv, spoil, message):
    with pytest.raises(InputError, match=message):
        read_motion(write_csv("markers.csv", time=TIME_S, **columns(spoil(markers()))), DEFAULTS)


def test_poses_carry_their_units(write_csv):
    expected = POSES * [0, 0, 1, 1, 0, 0]
    table = write_csv("poses.csv", time=TIME_S, opening_rad=np.radians(POSES[:, 2]), forward_cm=POSES[:, 3] / 10)
    storage = write_csv(
        "a.mot", "\t", "inDegrees=yes\nendheader\n", time=TIME_S, opening=POSES[:, 2], forward=POSES[:, 3] / 1000
    )
    for path in (table, storage):
        poses, assumed = read_motion(path, DEFAULTS)
        assert_allclose(poses.values, expected, atol=1e-9)
        assert "yaw, roll, left, up not given" in assumed[0]
    with pytest.raises(InputError, match="needs a unit"):
        read_motion(write_csv("bare.csv", time=TIME_S, opening=POSES[:, 2]), DEFAULTS)
    with pytest.raises(InputError, match="needs a unit"):
        read_motion(write_csv("old.mot", "\t", "endheader\n", time=TIME_S, opening=POSES[:, 1]), DEFAULTS)
    with pytest.raises(InputError, match="'protrusion_mm' is none of"):
        read_motion(write_csv("other.csv", time=TIME_S, opening_deg=POSES[:, 2], protrusion_mm=POSES[:, 3]), DEFAULTS)
    with pytest.raises(InputError, match="past the limit"):
        read_motion(write_csv("degrees.csv", time=TIME_S, opening_rad=POSES[:, 2]), DEFAULTS)


def test_artisynth_probes_follow_the_tracked_point(tmp_path):
    tracked_mm = np.array([80.0, 0, -30])
    forward, left, up = (TURNS.apply(tracked_mm) + POSES[:, 3:] - tracked_mm).T
    x, y, z = TURNS.as_rotvec().T
    for name, values in (("Position", [left, -forward, up]), ("Axisangle", [y, -x, z, TURNS.magnitude()])):
        header = f"0 2 1.0\nLinear {len(values)} explicit"
        np.savetxt(tmp_path / f"jaw{name}.txt", np.column_stack([TIME_S, *values]), header=header, comments="")
    settings = BiteSettings(motion={"tracked_point_mm": tuple(tracked_mm)})
    assert_allclose(read_motion(tmp_path / "jawAxisangle.txt", settings)[0].values, POSES, atol=1e-9)
    (tmp_path / "jawPosition.txt").unlink()
    with pytest.raises(InputError, match="Keep the two in one folder"):
        read_motion(tmp_path / "jawAxisangle.txt", settings)


def test_speed_and_acceleration_survive_a_change_of_rate(jaw, write_csv):
    time_s = np.arange(201) / 67
    trial = read_trial(motion=write_csv("chew.csv", time=time_s, opening_deg=4 - 4 * np.cos(2 * np.pi * time_s)))
    history = solve_trial(build_model(jaw, settings=BiteSettings(openers=True)), trial)
    phase, inner = 2 * np.pi * history.time_s[50:-50], history.motion
    assert_allclose(inner.speeds[50:-50, 2], 8 * np.pi * np.sin(phase), atol=0.05)
    assert_allclose(inner.accelerations[50:-50, 2], 16 * np.pi**2 * np.cos(phase), atol=0.5)
    assert history.activations[50, history.muscle_names.index("digastric_anterior_left")] > 0


def test_the_public_tracked_motion_is_read(shared_data):
    trial = read_trial(motion=shared_data / "artisynth-jaw" / "jawPosition.txt")
    assert trial.time_s[-1] == pytest.approx(15.1)
    # The files' extremes are 0.21 rad about their x, and 2.96 mm along it.
    assert_allclose(trial.poses.max(axis=0)[[2, 4]], [12.0, 2.96], rtol=0.02)
