import pytest

from studies.cli import main
from tmjlab.tables import read_table


def run(*arguments):
    with pytest.raises(SystemExit) as stopped:
        main(list(map(str, arguments)))
    return stopped.value.code


def test_a_cohort_is_swept_on_workers_and_a_bad_file_fails_alone(jaw_file, tmp_path, capsys):
    (tmp_path / "bad.stl").write_text("not a mesh")
    (tmp_path / "cohort.csv").write_text(f"participant,mandible,group\n=1+1,{jaw_file},control\n<b>,bad.stl,tmd\n")
    out = tmp_path / "out"
    options = "--vary", "bite_force_n=10:30:10", "--vary", "bite_point=incisor,left-molar", "--stage", "bite"
    assert run("sweep", tmp_path / "cohort.csv", "-o", out, *options, "--workers", 1) == 1
    cells = read_table(out / "sweep.csv", ["participant"]).cells
    assert cells.groupby(["participant", "group", "status"]).size().to_dict() == {
        ("<b>", "tmd", "failed"): 12,
        ("=1+1", "control", "ok"): 12,
    }
    assert "bad.stl" in capsys.readouterr().err
    assert "&lt;b&gt;" in (out / "report.html").read_text()
    assert (out / "figures" / "curves.svg").is_file()
    assert run("whatif", jaw_file, "-o", out, "--advance", 1) == 2
    assert "holds results of sweep" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["whatif"], "No operation"),
        (["whatif", "--advance", 40], "less than or equal to 15"),
        (["sweep", "--vary", "colour=1"], "cannot be varied"),
        (["uncertainty", "--samples", 2], "greater than or equal to 8"),
    ],
)
def test_bad_options_get_one_message(jaw_file, tmp_path, capsys, arguments, message):
    assert run(*arguments, jaw_file, "-o", tmp_path) == 2
    assert message in capsys.readouterr().err
