import pytest

from studies.cohort import read_cohort
from tmjlab.errors import InputError


def cohort(tmp_path, text):
    (tmp_path / "cohort.csv").write_text(text)
    return read_cohort(tmp_path / "cohort.csv")


def test_a_folder_names_people_by_stem_and_finds_their_landmarks(tmp_path):
    for name in ("a.b.STL", "c.nii.gz", "d.seg.nrrd", "c.mrk.json", "._c.nii.gz", "notes.txt"):
        (tmp_path / name).touch()
    people = read_cohort(tmp_path).participants
    assert [person.name for person in people] == ["a.b", "c", "d"]
    assert ["landmarks" in person.files for person in people] == [False, True, False]


def test_a_table_gives_paths_beside_itself_and_carries_other_columns(tmp_path):
    result = cohort(
        tmp_path,
        "Jaws\nParticipant;Mandible;Group;Sex;Age;Site\n007;scans\\a.stl;Control;F;30,5;x\n"
        "NA;b.stl;TMD;female;;y\nc;c.stl;tmd;M;41;y\n",
    )
    assert result.participants[0].files == {"mandible": tmp_path / "scans" / "a.stl"}
    assert result.people.drop(columns="age").to_dict("list") == {
        "participant": ["007", "NA", "c"],
        "group": ["control", "TMD", "TMD"],
        "sex": ["female", "female", "male"],
        "site": ["x", "y", "y"],
    }
    assert result.people["age"][0] == 30.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("participant,mandible\na,1.stl\nA,2.stl\n", "twice.*row 2 and.*row 3"),
        ("participant,mandible\n,1.stl\n", "row 2: the participant has no name"),
        ("participant,mandible\n", "no rows"),
        ("participant,mandible,group\na,1.stl,healthy\nb,2.stl,tmd\n", "is called 'control'"),
        ("participant,mandible,surfaces\na,1.stl,cartilage\n", "bone or articular"),
        ("participant,mandible,mri\na,1.stl,a.nii\n", "cannot take a disc from MRI"),
    ],
)
def test_a_table_that_would_give_a_wrong_study_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        cohort(tmp_path, text)
