import pytest

from studies.cli import main
from tmjlab.tables import read_table

COARSE = "[contact]\nmesh_size_mm = 1.2\n[nutrients.resolution]\nlayers = 4\nedge_mm = 2.5\npatch_edge_mm = 1.5\n"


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


def test_a_what_if_writes_its_table_figures_and_assumptions(jaw_file, loaded_once, tmp_path):
    (tmp_path / "coarse.toml").write_text(COARSE)
    options = "--advance", -3, "--displace-disc", 1, "--side", "left", "--forces", 30
    assert run("whatif", jaw_file, "-o", tmp_path / "out", *options, "--settings", tmp_path / "coarse.toml") == 0
    table = read_table(tmp_path / "out" / "whatif.csv", ["participant"])
    assert (table.numbers("change")[table.cells["outcome"] == "joint_force_n"] < 0).all()
    assert set(table.cells["joint_geometry"] + table.cells["advance_mm"]) == {"generic-3"}
    page = (tmp_path / "out" / "report.html").read_text()
    assert "no surgical plan" in page
    assert "generic disc slides" in page
    assert (tmp_path / "out" / "participants" / "jaw" / "whatif.png").is_file()


def test_an_uncertainty_analysis_writes_ranges_indices_and_a_ranking(jaw_file, loaded_once, in_process, tmp_path):
    cohort, out = tmp_path / "cohort.csv", tmp_path / "out"
    cohort.write_text("participant,mandible\n" + "".join(f"{name},{jaw_file}\n" for name in "abc"))
    assert run("uncertainty", cohort, "-o", out, "--samples", 16, "--only", "masseter_origin") == 0
    assert read_table(out / "ranking.csv", ["outcome"]).cells["survives"].tolist() == ["False", "False"]
    ranges = read_table(out / "ranges.csv", ["setting"])
    assert ranges.numbers("high").tolist() == [6, 6, 6]
    assert ranges.cells["basis"].str.contains("Sagl").all()
    totals = read_table(out / "sensitivity.csv", ["setting"]).numbers("total")
    assert totals.reshape(12, 3).sum(axis=1) == pytest.approx(1, abs=0.05)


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
