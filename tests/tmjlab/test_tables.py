import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from openpyxl import Workbook

from tmjlab.errors import InputError
from tmjlab.files import atomic_path
from tmjlab.tables import read_table, write_table


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "table.csv"
    path.write_bytes(text.encode(encoding))
    return read_table(path, ["participant"])


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize(
    "text",
    [
        "participant,length_mm\nMüller,120.5\n007,98\n",
        "Participant;Length (mm)\r\nMüller;120,5\r\n007;98\r\n",
        "My study, 2026\n\n PARTICIPANT \tlength mm\t\nMüller \t 120.5\t\n\t\t\n007\t98\t\n\n",
        'sep=,\n"participant","length_mm"\n"Müller","120,5"\nparticipant,length_mm\n"007","98"',
    ],
)
def test_a_table_reads_the_same_however_it_was_saved(tmp_path, text, encoding):
    table = read(tmp_path, text, encoding)
    assert table.cells["participant"].tolist() == ["Müller", "007"]
    assert table.numbers("length_mm").tolist() == [120.5, 98]


def test_a_typographic_minus_is_a_minus(tmp_path):
    assert read(tmp_path, "participant,x\n" + "a,−19.73\n" * 20).numbers("x").tolist() == [-19.73] * 20


def test_the_sheet_with_the_columns_is_found_in_a_workbook(tmp_path):
    path = tmp_path / "cohort.xlsx"
    with pd.ExcelWriter(path) as book:
        pd.DataFrame({"notes": ["none"]}).to_excel(book, sheet_name="About")
        pd.DataFrame({"Participant": ["NA", 12], "age": [30.5, None]}).to_excel(book, startrow=2, index=False)
    table = read_table(path, ["participant"])
    assert table.cells["participant"].tolist() == ["NA", "12"]
    np.testing.assert_array_equal(table.numbers("age"), [30.5, np.nan])


def test_a_failed_formula_in_a_workbook_is_not_an_empty_cell(tmp_path):
    book = Workbook()
    for row in (["participant", "x"], ["a", 1], [], ["b", "#DIV/0!"]):
        book.active.append(row)
    book.save(path := tmp_path / "cohort.xlsx")
    with pytest.raises(InputError, match=r"row 4.*'#DIV/0!' is not a number"):
        read_table(path, ["participant"]).numbers("x")


def test_a_header_may_hold_any_of_several_names(tmp_path):
    (path := tmp_path / "emg.csv").write_text("Trial 1\nTime (ms);x\n1;2\n")
    assert read_table(path, [], one_of=["time_s", "time_ms"]).numbers("time_ms").tolist() == [1]
    with pytest.raises(InputError, match="columns x, frame or time_s"):
        read_table(path, ["x"], one_of=["time_s", "frame"])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "no header row"),
        ("name,x\na,1\n", "no header row with the columns participant"),
        ("participant,x,X\na,1,2\n", "more than once"),
        ("participant,x\na,1,5\n", "row 2: more cells than the header"),
        ('participant,x\n"a,1\nb,2\n', "never closed"),
        ("participant;x\na;1,250\n", "row 2.*thousands separator"),
        ("participant,x\na,1\nb,12 mm\n", "row 3.*'12 mm' is not a number"),
        ("participant,x\na,inf\n", "not a number"),
        ("participant,x\na,1_2\n", "not a number"),
        ("participant;x;y\na;1.250;2,5\nb;980;3,5\n", "row 2.*thousands separator"),
        pytest.param("participant,x\n" + "a,1\n" * 12_000 + "," * 12_000 + "stray", "past the limit", id="stray cell"),
    ],
)
def test_an_ambiguous_table_is_refused_with_its_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read(tmp_path, text).numbers("x")


names = st.text(st.sampled_from("aü0 '\"=+-@,;|<>\\/"), min_size=1).map(str.strip).filter(bool)


@given(st.lists(names, min_size=1, max_size=5))
def test_any_name_survives_writing_and_reading_and_is_no_formula(tmp_path_factory, written):
    path = tmp_path_factory.mktemp("tables") / "out.csv"
    write_table(pd.DataFrame({"participant": written, "x": -1.5}), path)
    assert not pd.read_csv(path, dtype=str)["participant"].str.match(r"[=+\-@]").any()
    table = read_table(path, ["participant"])
    assert table.cells["participant"].tolist() == written
    assert (table.numbers("x") == -1.5).all()


def test_a_failed_write_keeps_the_old_file(tmp_path):
    target = tmp_path / "kept.txt"
    target.write_text("old")

    def write_half():
        with atomic_path(target) as partial:
            partial.write_text("ne")
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]
