import pytest

from studies.cli import main
from studies.settings import StudySettings, changed_keys, load_settings
from tmjlab.errors import InputError


def read(tmp_path, text, encoding="utf-8"):
    (tmp_path / "settings.toml").write_text(text, encoding)
    return load_settings(tmp_path / "settings.toml", {"protocol": {"bite_point": None}})


def test_the_list_of_settings_is_a_settings_file(tmp_path, capsys):
    with pytest.raises(SystemExit):
        main(["settings"])
    assert read(tmp_path, capsys.readouterr().out) == StudySettings()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_file_as_people_type_it_gives_the_clean_files_settings(tmp_path, encoding):
    clean = (
        '[protocol]\nbite_point = "left-molar"\nbite_forces_n = [11,5]\n[contact]\nmesh_size_mm = 0.375\n'
        '[statistics]\nreference = "Crohn’s"\n[bite.emg.channels]\nEMG1 = "masseter_left"\n'
    )
    typed = clean.replace('"left-molar"', "“left-molar”").replace("mesh_size_mm = 0.", "Mesh_Size_mm\xa0= 0,")
    typed = typed.replace("[protocol]", "[Protocol]").replace("\n", "\r\n")
    settings = read(tmp_path, typed, encoding)
    assert settings == read(tmp_path, clean)
    assert changed_keys(StudySettings().model_dump(), settings.model_dump()) == [
        *("protocol.bite_forces_n", "protocol.bite_point", "contact.mesh_size_mm", "statistics.reference")
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("run.time_limit_s = 1,800", "line 1, column 21"),
        ("run.time_limit_s = 1\nrun.Time_limit_s = 2", "no setting run.Time_limit_s"),
        ("a = " + "[" * 5000, "not valid TOML"),
        ("a = " + "1" * 5000, "not valid TOML"),
    ],
    ids=["thousands", "twice", "deep", "long"],
)
def test_what_is_ambiguous_or_absurd_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text)
