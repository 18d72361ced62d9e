import base64
import json
import re
from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from cbct_synthesis.folders import SYNTHETIC, png, read_slices
from cbct_synthesis.rating import EVERYONE, analyse_ratings, compare_grades, read_ratings, write_rating_page
from cbct_synthesis.settings import SynthesisSettings
from tmjlab.errors import InputError

SETTINGS = SynthesisSettings(rated_images=5)


@pytest.fixture(scope="module")
def page(slices, tmp_path_factory):
    """The samples are flat, smaller than the slices and marked, so any leak of size or metadata would show."""
    work = tmp_path_factory.mktemp("rating")
    (work / "samples").mkdir()
    rows = pd.DataFrame({"file": [f"synthetic_{n}.png" for n in range(12)], "view": ["sagittal", "coronal"] * 6})
    for grey, file in enumerate(rows["file"]):
        (work / "samples" / file).write_bytes(png(np.full((32, 32), grey, np.uint8), SYNTHETIC))
    rows.to_csv(work / "samples" / "samples.csv", index=False)
    return work / "page" / "rating.html", write_rating_page(slices, work / "samples", work / "page", SETTINGS)


def test_nothing_but_its_pixels_tells_an_images_kind(page, slices):
    path, key = page
    assert list(path.parent.iterdir()) == [path]
    text, answers = path.read_text(), pd.read_csv(key).set_index("image")
    images = json.loads(re.search(r"const images = (.*);", text)[1])
    assert {tuple(sorted(image)) for image in images} == {("id", "png", "view")}
    assert len({(len(image["id"]), len(image["png"])) for image in images}) == 1
    assert not re.search(r"synthetic|https?:|_sagittal|_coronal", text)
    for image in images:
        with Image.open(BytesIO(base64.b64decode(image["png"]))) as opened:
            assert (opened.size, opened.mode, opened.info) == ((32, 32), "L", {})
            assert (np.ptp(opened) == 0) == (answers["kind"][image["id"]] == "synthetic")
    assert set(answers.groupby(["view", "kind"]).size()) == {5}
    assert set(answers["patient"].dropna()) == set(read_slices(slices, 32).where(split="test").rows["patient"])


def test_the_order_cannot_be_replayed(page, slices, tmp_path):
    keys = [write_rating_page(slices, page[1].parent / "samples", tmp_path / name, SETTINGS) for name in "abc"]
    assert len({tuple(pd.read_csv(key)["kind"]) for key in keys}) > 1


def test_a_rater_grades_reloads_and_saves(browser, page, cbct, tmp_path):
    path, key = page
    name = '=Zoë, "B"'

    def click(selector):
        browser.find_element(By.CSS_SELECTOR, selector).click()

    def open_as(rater):
        browser.get(path.as_uri())
        browser.find_element(By.ID, "rater").send_keys(rater, Keys.TAB)
        return browser.find_element(By.ID, "position").text

    open_as(name)
    for number, kind in enumerate(pd.read_csv(key)["kind"]):
        if number == 2:
            click("#save")
            assert "still needs" in browser.find_element(By.ID, "message").text
            assert open_as("another").startswith("Image 1 ")
            assert open_as(name).startswith("Image 3 ")
        grade = 10 if kind == "real" else 0
        width = browser.execute_script(
            """const image = document.getElementById("image");
            return image.decode().then(() => {
                for (const target of arguments) document.querySelector(target).click();
                return image.naturalWidth;
            });""",
            f"[name=condyle][value='{grade}']",
            "[name=joint][value='7']",
            "#next",
        )
        assert width == 32
    click("#save")
    saved = browser.downloads / "ratings.csv"
    WebDriverWait(browser, 60).until(lambda _: saved.exists() and saved.read_bytes().count(b"\n") == 21)
    assert "\n\"'=Zoë" in saved.read_text(encoding="utf-8")
    assert cbct("rating-results", key, saved, "-o", tmp_path)[0] == 0
    table = pd.read_csv(tmp_path / "turing_test.csv")
    assert set(table["image_px"]) == {32}
    assert set(table["rater"]) == {EVERYONE, f"'{name}"}
    assert set(table[["region", "difference", "non_inferior"]].itertuples(index=False, name=None)) == {
        ("condyle", -10, False),
        ("joint", 0, True),
    }


def test_the_interval_is_the_normal_one_and_decides_non_inferiority():
    real = np.tile(np.arange(3.0, 8), 20)  # variance 2, so the difference of two means of 100 has an SE of 0.2
    near, far = (compare_grades(real - loss, real, SETTINGS) for loss in (0.5, 0.7))
    assert (near["ci_low"], near["ci_high"]) == pytest.approx((-0.5 - 0.392, -0.5 + 0.392), abs=0.025)
    assert (near["non_inferior"], far["non_inferior"]) == (True, False)


def test_the_interval_holds_where_few_patients_supply_the_real_images():
    rng, patients, settings = np.random.default_rng(0), np.arange(50) // 10, SynthesisSettings(bootstrap_draws=400)
    covered = []
    for _ in range(300):
        synthetic, real = rng.normal(5, 1.4, 50), rng.normal(5, 1, 5)[patients] + rng.normal(0, 1, 50)
        found = (compare_grades(synthetic, real, settings, each) for each in (patients, None))
        covered.append([each["ci_low"] < 0 < each["ci_high"] for each in found])
    by_patient, by_image = np.mean(covered, axis=0)
    assert by_image < 0.8 < 0.92 < by_patient < 0.995


def test_mann_whitney_of_two_sets_that_do_not_overlap():
    found = compare_grades(np.arange(5.0), np.arange(5.0, 10), SETTINGS)
    assert (found["mann_whitney_u"], found["p_value"]) == pytest.approx((0, 2 / 252))


def grades(key, rater):
    images = pd.read_csv(key)["image"]
    return pd.DataFrame({"rater": rater, "image": images, "condyle": np.arange(len(images)) % 11, "joint": 5})


def test_a_second_rater_who_agrees_adds_no_certainty(page, tmp_path):
    for rater in "ab":
        grades(page[1], rater).to_csv(tmp_path / f"{rater}.csv", index=False)
    table = analyse_ratings(read_ratings(page[1], sorted(tmp_path.iterdir())), SETTINGS)
    table = table.set_index(["rater", "view", "region"]).sort_index()
    pd.testing.assert_frame_equal(table.loc[EVERYONE], table.loc["a"])
    assert table["p_value"].notna().all()


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda rows: rows[1:], "19 of 20"),
        (lambda rows: rows.assign(joint=11), "from 0 to 10"),
        (lambda rows: rows.assign(image="x" + rows["image"]), "not in"),
        (lambda rows: pd.concat([rows, rows[:1]]), "rated twice"),
    ],
)
def test_spoilt_ratings_are_refused(page, tmp_path, spoil, cause):
    spoil(grades(page[1], "a")).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(InputError, match=cause):
        read_ratings(page[1], [tmp_path / "a.csv"])


@pytest.mark.parametrize("column", ["image", "kind", "patient"])
def test_a_key_with_an_emptied_column_is_refused(page, tmp_path, column):
    pd.read_csv(page[1]).assign(**{column: ""}).to_csv(tmp_path / "key.csv", index=False)
    with pytest.raises(InputError, match="not a whole key"):
        read_ratings(tmp_path / "key.csv", [])
