"""The pages of a real study, in a real browser that can reach no host."""

import shutil
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread
from urllib.parse import urlsplit
from urllib.request import url2pathname

import numpy as np
import pytest
from selenium.webdriver import ActionChains
from selenium.webdriver.support.ui import WebDriverWait

from studies.folder import participant_folder

# The canvas's painted share, and the mean x of its bone and of its chin's green, as shares of its width.
PAINT = """
const canvas = document.querySelector("canvas"), { width, height } = canvas;
const pixels = canvas.getContext("2d").getImageData(0, 0, width, height - 80).data, bone = [], chin = [];
for (let at = 0; at < pixels.length; at += 4) {
  if (pixels[at + 3]) bone.push(((at / 4) % width) / width);
  if (pixels[at + 1] > 1.8 * pixels[at] && pixels[at + 1] > pixels[at + 2]) chin.push(((at / 4) % width) / width);
}
const mean = (values) => values.reduce((a, b) => a + b, 0) / values.length;
return [bone.length / (width * height), mean(bone), mean(chin)];
"""


@pytest.fixture
def server():
    """Its address on this computer, and the requests that reach it."""
    asked = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            asked.append(self.path)
            self.send_error(404)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as listening:
        Thread(target=listening.serve_forever).start()
        yield f"http://127.0.0.1:{listening.server_port}/", asked
        listening.shutdown()


def texts(browser, selector):
    return browser.execute_script(
        "return [...document.querySelectorAll(arguments[0])].map(e => e.textContent)", selector
    )


def open_person(browser, folder, name):
    browser.get((folder / participant_folder(name) / "report.html").as_uri())


def assert_whole_and_local(browser, folder):
    assert browser.execute_script("return [...document.images].every(each => each.naturalWidth > 0)")
    assert "This is not a diagnosis" in texts(browser, "header")[0]
    for address in set(browser.execute_script("return [...document.links].map(each => each.href)")):
        parts = urlsplit(address)
        target = folder / url2pathname(parts.path)
        assert (parts.scheme, target.is_file(), target.is_relative_to(folder)) == ("file", True, True), address
        if parts.fragment and address.startswith(browser.current_url):
            assert browser.find_elements("id", parts.fragment), address


def test_each_awkward_name_leads_to_its_own_page_and_stays_text(browser, study, awkward_names):
    browser.get((study.folder / "report.html").as_uri())
    assert_whole_and_local(browser, study.folder)
    assert not browser.find_elements("tag name", "script")
    listed = texts(browser, "table.people a")
    assert listed[0].startswith("</script><img")  # it failed
    assert sorted(listed[1:]) == sorted(awkward_names)
    browser.find_element("css selector", "table.people a").click()
    assert "broken.stl" in texts(browser, ".notice.failed")[0]
    for name in listed:
        WebDriverWait(browser, 30).until(lambda _, name=name: texts(browser, "h1") == [name])
        assert_whole_and_local(browser, study.folder)
        assert not browser.find_elements("css selector", "img[onerror]")
        if name != listed[-1]:
            WebDriverWait(browser, 30).until(lambda _: browser.find_element("id", "next").is_displayed())
            browser.find_element("id", "next").click()


@pytest.mark.parametrize("page", ["report.html", "participants/007/report.html"])
def test_markup_that_got_into_a_page_would_neither_run_nor_fetch(browser, study, tmp_path, page, server):
    address, asked = server
    slipped_in = f"<script>document.title = 'ran'</script><img src='{address}'><script src='{address}'></script>"
    html = (study.folder / page).read_text(encoding="utf-8").replace("</main>", slipped_in)
    for guarded, text in ((True, html), (False, html.replace("Content-Security-Policy", "none"))):
        (tmp_path / f"{guarded}.html").write_text(text, encoding="utf-8")
        browser.get((tmp_path / f"{guarded}.html").as_uri())
        assert (browser.title != "ran", not asked) == (guarded, guarded)


def test_the_jaw_turns_and_is_not_mirrored(browser, study):
    open_person(browser, study.folder, "007")
    for selector in ("[value=Regions]", "[name=landmarks]", "[name=arrows]"):
        browser.find_element("css selector", selector).click()

    def chin_from_centre(action):
        action()
        browser.execute_async_script("requestAnimationFrame(() => requestAnimationFrame(arguments[0]))")
        painted, bone, chin = browser.execute_script(PAINT)
        assert 0.1 < painted < 0.6
        return chin - bone

    right, front, left, _ = browser.find_elements("css selector", "#turntable button")
    assert chin_from_centre(right.click) > 0.1  # from the patient's right, the face points to the right
    assert chin_from_centre(left.click) < -0.1
    assert abs(chin_from_centre(front.click)) < 0.02
    canvas = browser.find_element("tag name", "canvas")
    browser.execute_script("arguments[0].scrollIntoView({block: 'center'})", canvas)
    assert chin_from_centre(ActionChains(browser).drag_and_drop_by_offset(canvas, 120, 0).perform) > 0.05
    assert (study.folder / "participants/007/report.html").stat().st_size < 250_000


def test_a_person_is_placed_among_the_others(browser, study):
    open_person(browser, study.folder, "NA")
    row = WebDriverWait(browser, 30).until(lambda _: texts(browser, "#ramus_height_mm td"))
    shape = study.table("morphometrics")
    heights = shape.groupby("participant")["ramus_height_mm"].mean()
    expected = [
        heights["NA"],
        shape["ramus_height_mm"][shape["group"] == "control"].mean(),
        heights.min(),
        heights.max(),
    ]
    np.testing.assert_allclose([float(row[cell]) for cell in (1, 2, 4, 6)], expected, atol=0.051)
    assert row[3] == f"{(heights < heights['NA']).sum()} of 5"
    assert not texts(browser, "#contact_area_mm2")  # which this person lacks


def test_a_folder_taken_out_of_the_study_still_shows_its_person(browser, study, tmp_path):
    shutil.copytree(study.folder / "participants/007", tmp_path / "participants/007")
    open_person(browser, tmp_path, "007")
    assert browser.execute_script(PAINT)[0] > 0.1
    assert "cohort.js" in texts(browser, "#standing-key")[0]
    assert texts(browser, "#basis .tag")[-4:-2] == ["generic", "generic"]  # the disc and the fossa
