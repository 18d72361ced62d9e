"""What holds for every page: its links lead somewhere, its commands exist, and its figures come from a benchmark."""

import re
import shutil
import subprocess
import sys

import pytest

from tests.docs.manual import ROOT, blocks, find_command

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors(page):
    headings = re.findall(r"^#+ (.*)", re.sub(r"(?s)```.*?```", "", page.read_text()), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


@each_page
def test_links_lead_somewhere(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchors(target).count(anchor) == 1, f"{path}#{anchor}"


@each_page
def test_commands_in_the_text_and_their_options_exist(page):
    for line in re.findall(r"`(?:\./run )?tmjlab ([a-z][^`]*)`", page.read_text()):
        command = find_command(line.split())
        assert command is not find_command([])
        assert command.name in line.split()
        known = {flag for parameter in command.params for flag in parameter.opts}
        assert set(re.findall(r"(?<= )--?[a-z][\w-]*", line)) <= known, line


@each_page
def test_a_page_with_examples_is_run_by_a_test(page):
    name = page.relative_to(ROOT).as_posix()
    if any(block.language in ("sh", "python") for block in blocks(name)):
        assert any(f'"{name}"' in test.read_text() for test in ROOT.glob("tests/docs/test_*.py"))


def test_every_benchmark_has_a_script_and_has_written_its_figures():
    text = "".join(page.read_text() for page in PAGES)
    found = re.findall(r"(?s)<!-- benchmark: (\w+)[^\n]*-->(.*?)<!-- end -->", text)
    assert found
    for script, figures in found:
        assert (ROOT / "benchmarks" / f"{script}.py").exists()
        assert f"rerun.py {script}" in figures.replace("'", "") or figures.strip() == "Not yet measured.", script


def test_the_readmes_figures_are_those_of_the_benchmarks():
    speed = (ROOT / "README.md").read_text().split("## Speed")[1].split("\n## ")[0]
    sections = re.split(r"^(?=#+ )", (ROOT / "docs" / "benchmarks.md").read_text(), flags=re.MULTILINE)
    by_anchor = dict(zip(anchors(ROOT / "docs" / "benchmarks.md"), sections[1:], strict=True))
    rows = re.findall(r"benchmarks\.md#([\w-]+)\)[^|\n]*\|(.*)\|", speed)
    assert rows
    number = re.compile(r"\d+(?:[.,]\d+)*")
    for anchor, result in rows:
        assert set(number.findall(result)) <= set(number.findall(by_anchor[anchor])), anchor


def test_a_rerun_writes_what_a_benchmark_prints_and_keeps_the_figures_of_one_that_fails(tmp_path):
    for folder in ("benchmarks", "docs"):
        (tmp_path / folder).mkdir()
    for name in ("rerun.py", "timing.py"):
        shutil.copy(ROOT / "benchmarks" / name, tmp_path / "benchmarks")
    (tmp_path / "benchmarks" / "echo.py").write_text("import sys; print('new', sys.argv[1]); exit(int(sys.argv[1]))")
    page = tmp_path / "docs" / "page.md"
    page.write_text(
        "".join(f"<!-- benchmark: echo {status} -->\nold {status}\n<!-- end -->\n" for status in (1, 77, 0))
    )
    done = subprocess.run([sys.executable, tmp_path / "benchmarks" / "rerun.py"], capture_output=True, text=True)
    assert (done.returncode, done.stderr.splitlines()[-1]) == (1, "Failed: echo 1")
    assert re.findall(r"(?:old|new) \d+", page.read_text()) == ["old 1", "old 77", "new 0"]
