import pytest

from studies.cohort import read_cohort
from studies.stages.chain import check_inputs
from tmjlab.errors import InputError


def cohort(tmp_path, text):
    (tmp_path / "cohort.csv").write_text(text, encoding="utf-8")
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
        ("participant,mandible,group\na,1.stl,control\nb,2.stl,Controls\n", "row 3.*'Controls' would count as cases"),
        ("participant,mandible,surfaces\na,1.stl,cartilage\n", "bone or articular"),
        ("participant,mandible\nMüller,1.stl\nMu\u0308ller,2.stl\n", "twice"),
        ("participant,mandible,exclude\na,1.stl,\na,2.stl,rescanned\n", "twice"),
        ("participant,mandible,exclude\na,1.stl,yes\n", "every row is excluded"),
    ],
)
def test_a_table_that_would_give_a_wrong_study_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        cohort(tmp_path, text)


def test_every_problem_is_listed_at_once(tmp_path):
    (tmp_path / "a.stl").touch()
    with pytest.raises(InputError) as refusal:
        cohort(
            tmp_path,
            "participant,mandible,age,surfaces,mri,mol\n"
            "a,a.stl,old,,,\nA,a.stl,30,skin,,\n,a.stl,young,,,\nb,gone.stl,31,,a.stl,perhaps\n",
        )
    heading, *problems = str(refusal.value).splitlines()
    assert heading == "6 problems:"
    causes = (
        "twice",
        "row 4: the participant has no name",
        "as in row 4",
        "'skin'",
        "'perhaps'",
        "gone.stl is missing",
    )
    assert all(cause in problem for cause, problem in zip(causes, problems, strict=True))


def test_an_excluded_row_keeps_its_reason_and_is_not_checked(tmp_path):
    result = cohort(
        tmp_path,
        "participant,mandible,age,Exclude\na,1.stl,30,\nb,,unknown,Metal artefact\nc,3.stl,31,No\nd,4.stl,32,TRUE\n"
        "e,5.stl,33,0\nf,6.stl,34,no condyle\n",
    )
    assert [person.name for person in result.participants] == result.people["participant"].tolist() == ["a", "c", "e"]
    assert dict(result.excluded.to_numpy()) == {"b": "Metal artefact", "d": "No reason given.", "f": "no condyle"}


def test_an_mri_needs_a_model_only_where_its_disc_would_be_used(tmp_path):
    (tmp_path / "1.stl").touch()
    scanned = cohort(tmp_path, "participant,mandible,mri,mol\na,1.stl,a.nii,yes\n")
    assert scanned.participants[0].mol is True
    check_inputs(scanned, ("measure", "bite"))
    with pytest.raises(InputError, match="Add --mri-model"):
        check_inputs(scanned, ("measure", "bite", "contact"))
