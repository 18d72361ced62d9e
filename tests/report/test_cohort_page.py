"""The cohort's page, from tables with planted answers."""

import html
import re
from collections import defaultdict
from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
import pyvista
from hypothesis import given
from hypothesis import strategies as st
from selenium.webdriver.support.ui import WebDriverWait

from anatomy.meshes import enclosed_volume, from_polydata, to_polydata
from anatomy.model import LENGTHS, REGIONS, SIDES
from studies.inference.groups import group_tables
from studies.inference.outcomes import NUTRIENT_CHANGES, SHAPE_MEASURES
from studies.inference.pca import component_tables
from studies.inference.regressions import regress_on_shape
from studies.pictures.sketch import sketch
from studies.report import published
from studies.report.findings import trends
from studies.report.heading import Heading
from studies.report.methods import methods_text
from studies.report.page import write_report
from studies.report.person import write_person_page
from studies.report.standing import review_people
from studies.results import load_results
from studies.settings import StudySettings, load_settings

HEADING = Heading(("measure", "bite", "contact", "nutrients", "classify"), False, False, ())
CASES = "<b>$tmd$"
PEOPLE = pd.DataFrame({"participant": ["007", *(f"P{n}" for n in range(1, 20))], "group": [CASES, "control"] * 10})


def crossed(table, **columns):
    return table.merge(pd.DataFrame(product(*columns.values()), columns=list(columns)), how="cross")


@pytest.fixture(scope="module")
def tables():
    """As in the paper, cases are smaller and joint force falls with size. Unlike it, contact rises with flatness."""
    rng = np.random.default_rng(0)
    sides = crossed(PEOPLE.assign(size=rng.normal(1, 0.02, 20) - 0.08 * (PEOPLE["group"] == CASES)), side=SIDES)
    shape = sides.assign(
        **{
            name: mm * (sides["size"] + rng.normal(0, 0.005, 40))
            for name, mm in zip(LENGTHS, (120, 85, 32, 62), strict=True)
        },
        condyle_area_mm2=rng.normal(300, 20, 40),
        condyle_flatness=rng.normal(2, 0.2, 40),
    )
    forces = crossed(shape, bite_point=["incisor"], bite_force_n=[11.0, 30.0, 60.0]).assign(
        joint_force_n=lambda rows: rows["bite_force_n"] * (2 - rows["length_3d_mm"] / 100),
        moment_arm_ratio=0.4,
        attachments=lambda rows: np.where(rows["participant"] == "P1", "measured", "estimated"),
        activation="least squares",
    )
    contact = crossed(shape, load_case=["bite", "constant"], load_n=[30.0, 60.0]).assign(
        contact_area_mm2=lambda rows: rows["load_n"] + 10 * rows["condyle_flatness"],
        mean_energy_density_mpa=0.01,
        condyle_contact_share=0.3,
        joint_geometry=lambda rows: np.where(rows["participant"] == "P1", "measured_disc", "generic"),
    )
    nutrients = crossed(shape, bite_force_n=[11.0, 30.0, 60.0]).assign(
        **dict.fromkeys(NUTRIENT_CHANGES, lambda rows: rows["length_3d_mm"] / 10 - 20), joint_geometry="generic"
    )
    is_case = PEOPLE["group"] == CASES
    scores = dict.fromkeys(("score", "score_size_alone", "score_six_measures"), 0.3 * is_case + rng.uniform(0, 0.6, 20))
    regions = crossed(PEOPLE, region=REGIONS, side=SIDES).assign(share=0.1)
    made = {
        "status": crossed(PEOPLE[["participant"]], stage=HEADING.stages).assign(status="ok", message=""),
        "morphometrics": shape,
        "joint_forces": forces.drop(columns=list(SHAPE_MEASURES)),
        "muscle_forces": pd.DataFrame({"muscle": ["masseter_left", "masseter_right"]}),
        "contact": contact.drop(columns=list(SHAPE_MEASURES)),
        "nutrients": nutrients.drop(columns=list(SHAPE_MEASURES)),
        "predictions": PEOPLE.assign(is_case=is_case, threshold=0.5, **scores),
        "classifier_performance": pd.DataFrame({"model": ["network", "size alone", "six measures"]}).assign(
            auc=0.6, ci_low=0.4, ci_high=0.8, beats_chance=False
        ),
        "saliency_regions": regions.assign(salient=(regions["region"] == "ramus") & (regions["group"] == CASES)),
        "saliency_people": PEOPLE.assign(grad_cam_agreement=0.9, likeness_to_untrained=0.1),
        **group_tables([(shape, SHAPE_MEASURES)], StudySettings().statistics),
    }
    return made | component_tables(shape, LENGTHS) | {"regressions": regress_on_shape(made)}


@pytest.fixture(scope="module")
def report(tables, tmp_path_factory):
    out = tmp_path_factory.mktemp("cohort")
    write_report(tables, PEOPLE, HEADING, StudySettings(), out)
    return out


def section(report, name):
    markup = re.search(rf'<section id="{name}">.*?</section>', (report / "report.html").read_text("utf-8"), re.S)[0]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", markup)).split())


def test_each_of_the_papers_figures_has_a_counterpart_as_svg_and_pdf(report):
    names = ("classifier", "lengths", "biplot", "condyles", "joint_forces", "nutrients", "contact")
    assert {path.name for path in report.glob("figures/*")} == {
        f"{name}.{kind}" for name in names for kind in ("svg", "pdf")
    }
    page = (report / "report.html").read_text("utf-8")
    assert re.findall(r"their figure (\d)", page) == list("234567")
    assert CASES not in page
    assert "measured-disc joint" in (report / "figures/contact.svg").read_text("utf-8")


def test_planted_trends_get_their_slopes_and_verdicts(tables, report):
    lines = [each for each in trends(tables, "joint_forces") if each.predictor == "length_3d_mm"]
    np.testing.assert_allclose([each.fit["slope"] for each in lines], [-0.11, -0.3, -0.6])
    assert "60 20 −0.600 1.00 < 0.001 < 0.001 falls 0.53 0.001 same direction" in section(report, "joint_forces")
    assert "1.00 < 0.001 < 0.001 falls 0.25 0.048 opposite direction" in section(report, "contact")
    assert trends(tables, "contact")[-1].fit["slope"] == pytest.approx(10)
    assert "falls 0.18 0.101 seen only here" in section(report, "contact")
    assert {each.verdict for each in trends(tables, "nutrients")} == {"not comparable: generic disc"}
    measured = tables | {"nutrients": tables["nutrients"].assign(joint_geometry="measured")}
    verdicts = {each.outcome: each.verdict for each in trends(measured, "nutrients") if each.load_n == 60}
    assert list(verdicts.values()) == ["same direction", "same direction", "opposite direction", "same direction"]
    assert section(report, "size").count("same direction") == 4
    assert "flatter 0.046 not seen here" in section(report, "condyles")


def test_contact_in_a_bite_is_not_set_against_the_papers_constant_loads(tables):
    bites = tables["contact"].query("load_case == 'bite'")
    assert not any(each.published for each in trends(tables | {"contact": bites}, "contact"))


def test_the_published_values_are_those_of_the_paper(shared_data):
    paper = next((shared_data.parent / "papers").glob("003_*")).read_text("utf-8").replace(" ", "")
    for finding in published.TRENDS.values():
        assert f"P={finding.p_value},R²={finding.r_squared:.4f}" in paper


def test_people_are_sorted_worst_check_first(tables):
    status, shape = tables["status"].copy(), tables["morphometrics"].copy()
    status.loc[(status["participant"] == "P9") & (status["stage"] == "contact"), "status"] = "failed"
    shape.loc[(shape["participant"] == "P7") & (shape["side"] == "left"), "ramus_width_mm"] = 10
    checks = pd.DataFrame(
        {"participant": ["P2", "P4", "P4", "P6"], "kind": ["flag"] * 3 + ["assumption"], "message": "?"}
    )
    reviews = review_people({"status": status, "morphometrics": shape, "checks": checks}, PEOPLE)
    assert [each.name for each in reviews[:4]] == ["P9", "P4", "P2", "P7"]
    assert (reviews[3].oddest_measure, reviews[3].oddest_sd < -5) == ("ramus_width_mm", True)


def test_the_basis_counts_what_was_measured(report):
    assert "Muscle attachments estimated in 19 jaws measured in 1 jaw" in section(report, "basis")
    assert "Disc generic in 38 joints measured in 2 joints" in section(report, "basis")
    assert "Fossa generic A generic fossa" in section(report, "basis")


def test_the_methods_follow_the_settings_and_cite_only_what_was_used(tables):
    changes = {
        "contact": {"disc_young_mpa": 9},
        "nutrients": {"schedule": [{"clench_s": 60, "rest_s": 120, "repeats": 3}]},
    }
    text = methods_text(
        tables, PEOPLE, HEADING, load_settings(overrides=changes | {"protocol": {"bite_forces_n": [20, 40]}})
    )
    for words in (
        "E = 9 MPa",
        "contact.disc_young_mpa = 9",
        "bites of 20 and 40 N",
        "1 min with 2 min of rest, 3 times",
    ):
        assert words in text
    assert "measured in 1 jaw, and otherwise estimated" in text
    assert "In 2 joints, the disc was measured and the fossa generic" in text
    prose, references = text.split("References\n")
    assert set(re.findall(r"\w+ et al\. \d{4}", prose)) == {
        line.split(". ")[0] + ". " + line.split(". ")[1] for line in references.splitlines()
    }
    shape_only = {name: tables[name] for name in ("status", "morphometrics")}
    text = methods_text(shape_only, PEOPLE, replace(HEADING, stages=("measure",)), load_settings(overrides=changes))
    assert not re.search("OpenSim|Seth|disc|Grad-CAM|mixed", text.split("References")[0])
    assert "Seth" not in text


def test_a_salient_region_leads_to_its_measures_and_the_persons_mechanics(tables, report, study, browser):
    assert "Ramus 10 0 Ramus width (mm)" in section(report, "classifier")
    results, folder = load_results(study.folder, "007"), report / "participants" / "007"
    bone = to_polydata(results.mandible().surface)
    bone["grad_cam"] = (results.mandible().regions == REGIONS.index("ramus")).astype(float)
    bone.save(report / "saliency.vtp")
    results = replace(results, files=dict.fromkeys(("saliency.vtp", "saliency.png"), report / "saliency.vtp"))
    rows = {
        name: table.query("participant == '007'").to_dict("records")
        for name, table in tables.items()
        if "participant" in table
    }
    write_person_page(results, {"participant": "007"}, rows, HEADING, StudySettings(), folder)

    browser.get((folder / "report.html").as_uri())
    WebDriverWait(browser, 30).until(
        lambda _: "did not beat chance" in browser.find_element("id", "classifier-doubt").text
    )
    lead = browser.find_element("css selector", "#salient li")
    shape = tables["morphometrics"]
    control_mm = shape["ramus_height_mm"][shape["group"] == "control"].mean()
    assert lead.text.startswith("Left ramus")
    assert f"{shape['ramus_height_mm'][0]:.1f}, against {control_mm:.1f} in control" in lead.text
    targets = [link.get_dom_attribute("href") for link in lead.find_elements("tag name", "a")]
    assert targets == ["#ramus_width_mm", "#ramus_height_mm", "#mechanics"]
    assert all(browser.find_elements("css selector", target) for target in [*targets, "[value=Saliency]"])
    assert CASES in browser.find_element("id", "standing-key").text


def test_mri_results_are_shown_with_the_warning_of_a_model_trained_on_generated_images(study, tmp_path):
    found = {"participant": "007", "disc_position": "anterior", "registration_error_mm": 0.123}
    mri = crossed(pd.DataFrame([found]), side=SIDES).assign(disc_usable=True, model_trained_on_generated=True)
    status = study.table("status").query("participant == '007'")
    write_report({"status": status, "mri": mri}, PEOPLE[:1], HEADING, StudySettings(), tmp_path)
    rows, folder = defaultdict(list, mri=mri.to_dict("records")), tmp_path / "person"
    write_person_page(load_results(study.folder, "007"), {"participant": "007"}, rows, HEADING, StudySettings(), folder)
    assert "Registration error (mm) 0.123 0.123" in section(folder, "mri")
    for page in (tmp_path, folder):
        assert "anterior" in section(page, "mri")
        assert "MRI model was trained on generated images" in (page / "report.html").read_text("utf-8")


@given(st.floats(0.8, 2), st.tuples(*[st.floats(-50, 50)] * 3))
def test_a_sketch_keeps_the_two_faces_of_a_plate_thinner_than_its_cells(thickness_mm, shift_mm):
    plate = pyvista.Cube(x_length=60, y_length=60, z_length=thickness_mm).triangulate().subdivide(6).translate(shift_mm)
    surface = from_polydata(plate.clean())
    light = sketch(surface).surface
    assert len(light.triangles) < len(surface.triangles) / 10
    assert enclosed_volume(light) == pytest.approx(3600 * thickness_mm, rel=0.15)
