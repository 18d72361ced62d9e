import json

import numpy as np
import pandas as pd
import pytest
import SimpleITK
from hypothesis import given
from hypothesis import strategies as st

import studies.versions as versions
from anatomy.model import Landmarks
from studies.inputs import input_digest
from studies.packing import fingerprint, pack, unpack
from studies.settings import load_settings
from studies.store import Store
from tmjlab.errors import InputError

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(),
    lambda inner: st.lists(inner) | st.tuples(inner, inner) | st.dictionaries(st.text() | st.integers(), inner),
    max_leaves=8,
)


@given(VALUES, VALUES)
def test_a_value_comes_back_as_it_was_and_only_equals_share_a_fingerprint(tmp_path_factory, value, other):
    pack(value, path := tmp_path_factory.getbasetemp() / "value.npz")
    assert unpack(path) == value
    assert value == other or fingerprint(value) != fingerprint(other)


def test_results_tables_and_settings_keep_their_types(tmp_path):
    table = pd.DataFrame({"participant": ["007", "NA", None], "score": [0.1, np.nan, 1 / 3], "is_case": [True] * 3})
    marks = Landmarks({"menton": np.arange(3, dtype="f4")}, frozenset({"menton"}))
    settings = load_settings(overrides={"protocol": {"bite_forces_n": [5]}})
    pack([table, marks, settings], tmp_path / "a.npz")
    read = unpack(tmp_path / "a.npz")
    pd.testing.assert_frame_equal(read[0], table)
    assert (read[1].at("menton").dtype, read[1].given, read[2]) == ("f4", {"menton"}, settings)
    assert fingerprint(read) == fingerprint([table, marks, settings])


def test_a_field_that_is_newer_than_the_study_takes_its_default(tmp_path):
    def stored(*pairs):
        tree = ["anatomy.model:Landmarks", ["dict", [["tuple", pair] for pair in pairs]]]
        np.savez(tmp_path / "a.npz", tree=np.frombuffer(json.dumps(tree).encode(), np.uint8))
        return unpack(tmp_path / "a.npz")

    assert stored(["points_mm", ["dict", []]]).given == frozenset()
    with pytest.raises(InputError, match="points_mm was not stored"):
        stored()


@pytest.mark.parametrize("kind", ["pathlib:Path", "studies.store:key_of", "studies.store:Path"])
def test_a_file_can_name_nothing_but_our_data_types(tmp_path, kind):
    np.savez(tmp_path / "a.npz", tree=np.frombuffer(json.dumps([kind, ["dict", []]]).encode(), np.uint8))
    with pytest.raises(InputError, match="not one of tmjlab's results"):
        unpack(tmp_path / "a.npz")


def test_a_pickled_array_is_refused(tmp_path):
    np.savez(tmp_path / "a.npz", tree=np.frombuffer(b'["array", 0]', np.uint8), **{"0": np.array([{}])})
    with pytest.raises(InputError, match="allow_pickle"):
        unpack(tmp_path / "a.npz")


def test_an_entry_holds_until_its_inputs_or_its_files_change(tmp_path):
    def keep(number):
        return Store(tmp_path).keep(["tmjlab.files"], number, lambda out: (out / "a.txt").write_text("abc"))

    first = keep(1)
    assert (first.fresh, first.result(), keep(1).fresh, keep(2).fresh) == (True, 3, False, True)
    first.files["a.txt"].path.rename(published := tmp_path / "a.txt")
    published.touch()
    assert (keep(1).fresh, keep(1).files["a.txt"].path) == (False, published)
    published.write_text("xyz")
    assert keep(1).fresh
    (first.folder / "result.npz").write_bytes(b"")
    assert (keep(1).result(), published.read_text()) == (3, "xyz")


def test_the_code_version_follows_imports_and_nothing_else(tmp_path, monkeypatch):
    def version_with(**sources):
        for name, text in sources.items():
            (tmp_path / "fem" / f"{name}.py").write_text(text)
        forget()
        return versions.code_version("fem.top")

    def forget():
        for each in (versions.code_version, versions.source_of, versions._imports):
            each.cache_clear()

    (tmp_path / "fem").mkdir()
    monkeypatch.setattr(versions, "ROOT", tmp_path)
    try:
        top = "if TYPE_CHECKING:\n    import fem.other\ndef run():\n    from fem import middle"
        first = version_with(top=top, middle="from fem.deep import x", deep="x = 1", other="")
        assert version_with(other="y = 2") == first
        versions.require_code(first, "fem.top")
        (tmp_path / "fem" / "deep.py").write_text("x = 2")
        with pytest.raises(InputError, match="Restart Python"):
            versions.require_code(first, "fem.top")
        assert version_with() != first
    finally:
        forget()


@pytest.mark.parametrize("name", ["jaw.mhd", "jaw.nhdr"])
def test_a_header_stands_for_its_voxels_too(tmp_path, name):
    digests = set()
    for value in (0, 1):
        SimpleITK.WriteImage(SimpleITK.GetImageFromArray(np.full((2, 2, 2), value, np.uint8)), tmp_path / name)
        digests.add(input_digest("mandible", tmp_path / name))
    assert len(digests) == 2
