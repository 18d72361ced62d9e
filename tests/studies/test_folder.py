from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

import studies.folder
from studies.folder import StudyRecord, open_study_folder, participant_folder
from tmjlab.errors import InputError


def write_study(root, files, stages=("measure",), inputs=()):
    with open_study_folder(root, stages) as folder:
        for name, text in files.items():
            (folder.draft / name).parent.mkdir(parents=True, exist_ok=True)
            (folder.draft / name).write_text(text)
        folder.publish(StudyRecord(stages=list(stages)), inputs)


def contents(root):
    paths = [path for path in root.rglob("[!.]*") if path.is_file() and path.name != "study.json"]
    return {path.relative_to(root).as_posix(): path.read_text() for path in paths}


def test_a_rerun_replaces_what_it_renews_and_keeps_corrections_that_it_reads(tmp_path):
    write_study(tmp_path, {"a.csv": "1", "points.json": "1"})
    for name in ("points.json", "notes.txt"):
        (tmp_path / name).write_text("mine")
    for _ in range(2):
        write_study(tmp_path, {"a.csv": "2", "points.json": "2"}, inputs=[tmp_path / "points.json"])
    assert contents(tmp_path) == {"a.csv": "2", "points.json": "mine", "notes.txt": "mine"}


def test_a_rerun_that_would_lose_a_result_or_an_edit_moves_the_earlier_study_aside(tmp_path):
    write_study(tmp_path, {"a.csv": "1", "participants/gone/jaw.png": "1"})
    write_study(tmp_path, {"a.csv": "2"})
    (tmp_path / "a.csv").write_text("mine")
    write_study(tmp_path, {"a.csv": "3"})
    first = {"earlier-1/a.csv": "1", "earlier-1/participants/gone/jaw.png": "1"}
    assert contents(tmp_path) == first | {"earlier-2/a.csv": "mine", "a.csv": "3"}
    assert not (tmp_path / "participants").exists()


def test_a_landmark_corrected_during_the_run_stays_for_the_next(tmp_path, capsys):
    name = "participants/a/landmarks.mrk.json"
    write_study(tmp_path, {name: "1"})
    (tmp_path / name).write_text("mine")
    write_study(tmp_path, {name: "2"})
    assert (contents(tmp_path), "corrected during the run" in capsys.readouterr().err) == ({name: "mine"}, True)


def test_an_interrupted_run_leaves_the_earlier_study_whole(tmp_path):
    write_study(tmp_path, {"a.csv": "1"})

    def interrupted():
        with open_study_folder(tmp_path, ["measure"]) as folder:
            (folder.draft / "a.csv").write_text("2")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted()
    assert contents(tmp_path) == {"a.csv": "1"}


def test_a_run_killed_as_it_publishes_leaves_nothing_that_looks_like_an_edit(tmp_path, monkeypatch):
    write_study(tmp_path, {"a.csv": "0", "b.csv": "0", "c.csv": "0"})

    def move_one(source, target):
        source.replace(target)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(studies.folder, "_move", move_one)
        for text in "12":
            with pytest.raises(KeyboardInterrupt):
                write_study(tmp_path, {"a.csv": text, "b.csv": text, "c.csv": text})
    write_study(tmp_path, {"a.csv": "3", "b.csv": "3", "c.csv": "3"})
    assert contents(tmp_path) == {"a.csv": "3", "b.csv": "3", "c.csv": "3"}


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("thesis.docx", "", "holds files already"),
        ("study.json", '{"title": "mine"}', "another program's"),
        ("study.json", '{"format": "tmjlab study", "format_version": 3}', "newer tmjlab"),
    ],
)
def test_a_folder_that_is_not_ours_is_left_alone(tmp_path, name, text, cause):
    (tmp_path / name).write_text(text)
    with pytest.raises(InputError, match=cause):
        write_study(tmp_path, {})
    assert (tmp_path / name).read_text() == text


def test_a_smaller_run_cannot_drop_a_stage_and_two_cannot_write_at_once(tmp_path):
    write_study(tmp_path, {}, stages=["measure", "bite"])
    with pytest.raises(InputError, match="results of bite"):
        write_study(tmp_path, {})
    with open_study_folder(tmp_path, ["measure", "bite"]), pytest.raises(InputError, match="another tmjlab"):
        write_study(tmp_path, {}, stages=["measure", "bite"])


@given(st.lists(st.text(st.sampled_from("a./\\ <=~ü"), min_size=1), min_size=2, max_size=2, unique=True))
def test_every_name_gets_a_folder_of_its_own_inside_the_study(names):
    folders = [Path("/study", participant_folder(name)).resolve() for name in names]
    assert folders[0] != folders[1]
    assert {folder.parent for folder in folders} == {Path("/study/participants")}
