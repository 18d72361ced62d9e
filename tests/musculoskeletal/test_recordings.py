import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.ndimage import uniform_filter1d

from musculoskeletal.bite import solve_bite
from musculoskeletal.channels import interpret, spread_over_lines
from musculoskeletal.emg import read_activations
from musculoskeletal.generated import generate_emg, generate_recordings
from musculoskeletal.settings import DEFAULTS, BiteSettings
from musculoskeletal.signal_files import read_signals
from musculoskeletal.trial import pattern_at, read_trial, solve_trial
from tests.musculoskeletal.c3d_writer import write_c3d
from tmjlab.errors import InputError, OutOfRangeError

TIME_S = np.arange(6000) / 2000
TONE = np.sin(2 * np.pi * 137 * TIME_S)
CLENCH = TONE * np.interp(TIME_S, [0.3, 0.5, 2.5, 2.7], [0, 1, 1, 0])


@pytest.fixture(scope="module")
def generated(model, tmp_path_factory):
    recordings = generate_recordings(model, tmp_path_factory.mktemp("recordings"))
    return recordings, read_trial(**recordings.files)


@pytest.fixture
def mvc(write_csv):
    return write_csv("mvc.csv", time_s=TIME_S, masseter_left_mv=2 * CLENCH)


def envelope_of(emg, mvc, settings=DEFAULTS):
    return read_activations(read_signals(emg), read_signals(mvc), settings)[1]


def test_planted_activations_come_back(model, generated):
    recordings, trial = generated
    history = solve_trial(model, trial)
    assert history.residual.max() < 1e-6
    found, planted = recordings.hold_means(history.time_s, history.activations), recordings.activations
    assert_allclose(found[planted > 0], planted[planted > 0], rtol=0.05)
    assert found[planted == 0].max() < 0.05 * planted[0].max()


def test_the_mvc_is_the_best_clench(write_csv):
    time_s = np.arange(18000) / 2000
    clenches = write_csv("mvc.csv", time=time_s, LMM=np.concatenate([0.85 * CLENCH, CLENCH, 0.5 * CLENCH]))
    envelope = envelope_of(write_csv("emg.csv", time=TIME_S, LMM=0.3 * TONE), clenches)
    assert envelope.values.mean() == pytest.approx(0.3, rel=0.005)


def test_a_hold_drives_a_bite(model, generated):
    recordings, trial = generated
    force_n = trial.bite_force_n[(trial.time_s > 3.5) & (trial.time_s < 5.5)].mean()
    pattern = pattern_at(trial, force_n)
    result = solve_bite(model, force_n, emg=pattern.emg, pose=pattern.pose)
    assert pattern.pose.opening_deg == pytest.approx(2, abs=0.15)
    assert_allclose(result.activations, recordings.activations[1], rtol=0.05, atol=1e-3)


def test_the_papers_raw_peak_gives_a_fifth_of_the_activation(generated):
    recordings, trial = generated
    by_peak = read_trial(**recordings.files, settings=BiteSettings(emg={"normalisation": "raw_peak"}))
    assert by_peak.emg["masseter_left"].mean() / trial.emg["masseter_left"].mean() == pytest.approx(0.2, abs=0.04)


def test_a_ramp_at_other_rates_and_start_times_gives_each_forces_emg(write_csv):
    emg_s, force_s = np.arange(12288) / 2048, 0.4 + np.arange(280) / 50
    tone = np.sin(2 * np.pi * 137 * emg_s)
    trial = read_trial(
        emg=write_csv("emg.csv", time_ms=(1000 * emg_s).round(1), LMM_uV=2000 * (6 + 10 * emg_s) / 400 * tone + 90),
        mvc=write_csv("mvc.csv", time=TIME_S, masseter_left_mv=2 * CLENCH),
        bite_force=write_csv("force.csv", time_s=force_s, force_kgf=(6 + 10 * force_s) / 9.80665),
    )
    assert trial.time_s[0] == pytest.approx(0.4)
    assert "right masseter follows masseter_left" in trial.assumptions[0]
    for force_n in (11, 30, 60):
        assert pattern_at(trial, force_n).emg == pytest.approx({"masseter_left": force_n / 400}, rel=0.01)
    with pytest.raises(OutOfRangeError, match=r"force\.csv.*runs from 10\.0 to 65\.8 N"):
        pattern_at(trial, 100)


def test_the_filters_have_no_lag_and_the_stated_cut_offs(write_csv, mvc):
    # Each pass of a Butterworth filter keeps 1/√2 at its cut-off, and so both keep a half.
    slow, wave = np.sin(2 * np.pi * 30 * TIME_S), np.sin(2 * np.pi * 6 * TIME_S)
    for signal, expected in ((slow, 0.25 + 0 * wave), ((1 + 0.5 * wave) * TONE, 0.5 + 0.125 * wave)):
        envelope = envelope_of(write_csv("emg.csv", time=TIME_S, LMM=signal), mvc)
        assert_allclose(envelope.values[1000:-1000, 0], expected[1000:-1000], atol=0.003)


@pytest.mark.parametrize("window", [1, 40, 200])
def test_rectified_emg_and_envelopes_are_read_only_as_such(write_csv, mvc, window):
    def processed(name, level):
        raw = generate_emg(level[:, None], np.random.default_rng(0)) - generate_emg(0 * level[:, None], np.random)
        return write_csv(name, time=TIME_S, LMM=uniform_filter1d(np.abs(raw[:, 0]), window))

    emg, clench = processed("emg.csv", np.full(6000, 0.2)), processed("clench.csv", 1.0 * (abs(TIME_S - 1.5) < 1.3))
    with pytest.raises(InputError, match=r"emg\.csv: masseter_left is not raw EMG"):
        envelope_of(emg, mvc)
    settings = BiteSettings(emg={"rectified": True})
    with pytest.raises(InputError, match=r"mvc\.csv: masseter_left swings below zero"):
        envelope_of(emg, mvc, settings)
    assert envelope_of(emg, clench, settings).values.mean() == pytest.approx(0.2, rel=0.02)


def test_a_gap_in_the_emg_is_not_read_as_rest(write_csv, mvc):
    lost = TIME_S % 0.5 > 0.35
    for time_s, values in ((TIME_S, np.where(lost, np.nan, TONE)), (TIME_S[~lost], TONE[~lost])):
        envelope = envelope_of(write_csv("emg.csv", time=time_s, LMM=values), mvc)
        assert_allclose(envelope.values[200:-200], 0.5, rtol=0.03)


@pytest.mark.parametrize(
    ("heading", "unit", "expected_n"),
    [("Force (lbs)", "", 44.48), ("Bite [daN]", "", 100), ("force", "kgf", 98.07), ("force_n", "kgf", 10)],
)
def test_a_force_is_read_in_its_unit(write_csv, heading, unit, expected_n):
    path = write_csv("force.csv", preamble="Time,10:32\n", time_s=TIME_S[::20], **{heading: np.full(300, 10)})
    trial = read_trial(bite_force=path, settings=BiteSettings(trial={"force_unit": unit}))
    assert_allclose(trial.bite_force_n, expected_n, atol=0.01)


def write_analogs(path, emg, force):
    write_c3d(path, {"chin": np.ones((300, 3))}, [("L Masseter.EMG1", "mV", emg), ("Bite", "N", force)])


def write_vicon(path, emg, force, separator=","):
    rows = [
        f"{index // 20 + 1},{index % 20},{a / 1000:.9f},{b}"
        for index, (a, b) in enumerate(zip(emg, force, strict=True))
    ]
    events = ["\ufeffEvents", "100", "Subject,Context,Name,Time (s),Description", "P,General,Bite,1.5,", ""]
    head = ["Devices", "2000", ",,Delsys - Voltage,Sensor", "Frame,Sub Frame,LeftMasseter,Bite,", ",,V,N"]
    tail = ["", "Trajectories", "100", ",,P:chin,,", "Frame,Sub Frame,X,Y,Z", ",,mm,mm,mm", "1,0,1,2,3"]
    text = "\r\n".join(events + head + rows + tail)
    path.write_text(text.replace(",", ";").replace(".", ",") if separator == ";" else text, encoding="utf-8")


def write_sto(path, emg, force):
    rows = "".join(f"{t}\t{a}\t{b}\n" for t, a, b in zip(TIME_S, emg, force, strict=True))
    path.write_text(f"emg\nversion=1\ninDegrees=no\nendheader\ntime\tmasseter_l\tbite_force\n{rows}")


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.c3d", write_analogs),
        ("a.csv", write_vicon),
        ("a.csv", lambda *given: write_vicon(*given, ";")),
        ("a.sto", write_sto),
    ],
)
def test_every_format_gives_the_same_trial(tmp_path, mvc, name, write):
    write(tmp_path / name, 0.4 * TONE, 20 + 5 * TIME_S)
    trial = read_trial(emg=tmp_path / name, mvc=mvc, bite_force=tmp_path / name)
    assert_allclose(trial.time_s, np.arange(300) / 100, atol=1e-9)
    assert_allclose(trial.bite_force_n, 20 + 5 * trial.time_s, atol=1e-3)
    assert_allclose(trial.emg["masseter_left"][20:-20], 0.2, rtol=0.01)


def test_a_stray_quote_in_a_vicon_header_swallows_no_rows(tmp_path):
    rows = "".join(f"{frame},0,30\n" for frame in range(1, 21))
    (tmp_path / "a.csv").write_text(f'Devices\n100\n,,"Gauge\nFrame,Sub Frame,Bite\n,,N\n{rows}')
    assert_allclose(read_trial(bite_force=tmp_path / "a.csv").bite_force_n, np.full(20, 30))


def test_a_c3d_file_cut_short_is_refused(tmp_path):
    write_analogs(tmp_path / "a.c3d", TONE, TONE)
    whole = (tmp_path / "a.c3d").read_bytes()
    for size in (0, 100, 700, len(whole) // 2):
        (tmp_path / "a.c3d").write_bytes(whole[:size])
        with pytest.raises(InputError, match="not a readable C3D"):
            read_signals(tmp_path / "a.c3d")


def test_a_c3d_file_that_would_crash_its_reader_is_refused(tmp_path):
    write_analogs(tmp_path / "a.c3d", TONE, TONE)
    whole = (tmp_path / "a.c3d").read_bytes()
    at = whole.index(b"LABELS") + 9  # the number of its dimensions
    (tmp_path / "a.c3d").write_bytes(whole[:at] + b"\xff" + whole[at + 1 :])
    with pytest.raises(InputError, match="not a readable C3D"):
        read_signals(tmp_path / "a.c3d")


def test_a_row_of_units_under_the_header_is_used(tmp_path):
    (tmp_path / "force.csv").write_text("Time;Force\n[ms];[kN]\n" + "".join(f"{10 * i};0,03\n" for i in range(101)))
    trial = read_trial(bite_force=tmp_path / "force.csv")
    assert trial.time_s[-1] == pytest.approx(1)
    assert_allclose(trial.bite_force_n, 30)


def test_ready_activations_need_no_mvc(write_csv):
    path = write_csv("both.csv", time_s=TIME_S[::20], ch1=TIME_S[::20] / 10, sensor_v=np.full(300, 0.5))
    emg = {"normalisation": "none", "channels": {"ch1": "temporalis_right"}}
    settings = BiteSettings(emg=emg, trial={"force_channel": "sensor", "force_n_per_volt": 60})
    trial = read_trial(emg=path, bite_force=path, settings=settings)
    assert_allclose(trial.emg["temporalis_right"], trial.time_s / 10, atol=0.003)
    assert_allclose(trial.bite_force_n, 30)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"time": TIME_S, "EMG1": TONE}, "no channel names a jaw muscle"),
        ({"time": TIME_S, "LMM": TONE, "masseter_l": TONE}, "both 'LMM' and 'masseter_l'"),
        ({"time": TIME_S, "RMM": TONE}, "no channel for masseter_right"),
        ({"time": TIME_S, "LMM": 0 * TONE}, "is flat"),
        ({"time": TIME_S, "LMM": 1000 * TONE}, "times its level"),
        ({"time": TIME_S, "LMM": TONE / 1000}, "times its level"),
        ({"time": TIME_S, "LMM": 0.2 + 0.1 * np.sin(TIME_S)}, "not raw EMG"),
        ({"time": TIME_S * 20, "LMM": TONE}, "sampled at 100 Hz"),
        ({"time": TIME_S * 1000, "LMM": TONE}, "name them time_ms"),
        ({"time": TIME_S / 1e9, "LMM": TONE}, "to 1,000,000 Hz"),
        ({"time": TIME_S, "LMM": 1e308 * TONE}, "no sensor gives"),
        ({"time": TIME_S.round(3), "LMM": TONE}, "time does not increase"),
        ({"time": TIME_S + 100, "LMM": TONE}, "share too little time"),
        ({"time": TIME_S, "LMM": np.where(abs(TIME_S - 1) < 0.3, np.nan, TONE)}, "LMM is missing for 0.60 s"),
        ({"sample": TIME_S, "LMM": TONE}, "no column of times"),
    ],
)
def test_wrong_emg_is_refused(write_csv, mvc, columns, message):
    force = write_csv("force.csv", time=TIME_S[::20], force_n=np.full(300, 30))
    with pytest.raises(InputError, match=message) as refusal:
        read_trial(emg=write_csv("emg.csv", **columns), mvc=mvc, bite_force=force)
    assert "emg.csv" in str(refusal.value)


def test_recordings_that_make_no_trial_are_refused(write_csv, mvc, tmp_path):
    force = write_csv("force.csv", time=TIME_S, force_n=30 + TIME_S)
    twitch = write_csv("twitch.csv", time=TIME_S, LMM=TONE * (abs(TIME_S - 1) < 0.2))
    (tmp_path / "text.c3d").write_text("time,force_n\n" * 100)
    for files, message in (
        ({"emg": mvc, "bite_force": force}, "needs an MVC"),
        ({"emg": mvc, "mvc": mvc}, "neither bite force nor motion"),
        ({"mvc": mvc, "bite_force": force}, "without EMG"),
        ({"emg": mvc, "mvc": twitch, "bite_force": force}, "no steady clench"),
        ({"bite_force": write_csv("minus.csv", time=TIME_S, force_n=-30 * TIME_S)}, "make biting positive"),
        ({"bite_force": write_csv("volts.csv", time=TIME_S, force_v=TIME_S)}, "force_n_per_volt"),
        ({"bite_force": write_csv("bare.csv", time=TIME_S, force=TIME_S)}, "'force' has no unit"),
        ({"bite_force": write_csv("kpa.csv", time=TIME_S, force_kpa=TIME_S)}, "'force_kpa' has no unit"),
        ({"bite_force": write_csv("two.csv", time=TIME_S, force_1=TIME_S, force_2=TIME_S)}, "found 2 channels"),
        ({"bite_force": tmp_path / "text.c3d"}, "not a readable C3D"),
        ({"bite_force": tmp_path / "absent.csv"}, "cannot be read"),
    ):
        with pytest.raises(InputError, match=message):
            read_trial(**files)


def test_a_trial_beyond_strength_names_its_time(model, write_csv):
    trial = read_trial(bite_force=write_csv("force.csv", time=TIME_S[::20], force_n=300 * TIME_S[::20]))
    with pytest.raises(OutOfRangeError, match=r"force\.csv.* at 1\.\d\d s .*greatest possible bite"):
        solve_trial(model, trial)


@given(
    muscle=st.sampled_from(["masseter", "temporalis", "temporalis_posterior", "masseter_deep", "digastric"]),
    side=st.sampled_from(["left", "right"]),
    short=st.booleans(),
    separator=st.sampled_from([" ", "_", "-", "."]),
    case=st.sampled_from([str.upper, str.lower, str.title]),
    suffix=st.sampled_from(["", " (mV)", ".EMG12"]),
    data=st.data(),
)
def test_channel_names_are_understood_however_written(muscle, side, short, separator, case, suffix, data):
    words = data.draw(st.permutations([*muscle.split("_"), side[0] if short else side]))
    assert interpret(case(separator.join(words)) + suffix) == f"{muscle}_{side}"


@pytest.mark.parametrize("name", ["masseter", "left_mm", "Biceps L", "masseter left right", "L masseter temporalis"])
def test_unclear_channel_names_are_not_guessed(name):
    assert interpret(name) is None


def test_unrecorded_muscles_follow_recorded_ones(model):
    emg = {"masseter_left": 0.1, "masseter_right": 0.2, interpret("LTA"): 0.3, "temporalis_posterior_left": 0.5}
    estimate = dict(zip((line.name for line in model.lines), spread_over_lines(emg, model.lines)[0], strict=True))
    assert estimate["medial_pterygoid_right"] == 0.2
    assert estimate["temporalis_middle_1_left"] == 0.4
    assert estimate["temporalis_posterior_right"] == 0.5
    assert estimate["lateral_pterygoid_inferior_left"] == 0


def test_the_public_vicon_export_and_c3d_hold_the_same_emg(shared_data):
    envelopes = []
    for name, channel in (("vicon_export.csv", "EMG1"), ("trial.c3d", "Delt_ant.EMG1")):
        path = shared_data / "emg" / name
        settings = BiteSettings(emg={"channels": {channel: "masseter_left"}, "normalisation": "raw_peak"})
        envelopes.append(envelope_of(path, path, settings))
    assert envelopes[0].rate_hz == pytest.approx(2000)
    assert envelopes[0].values.shape == (11600, 1)
    assert envelopes[0].values.max() > 0.1
    assert_allclose(envelopes[0].values, envelopes[1].values, atol=1e-4)
    assert len(read_signals(shared_data / "emg" / "trial.c3d", "motion").channels) == 3 * 51
