"""Run a page of the manual as a reader would: its commands and its Python, in order, in one folder.

A ```sh block holds `tmjlab` commands, which run in this process, and plain shell lines. A ```python block shares its
names with the page's earlier ones. A block whose fence names a file, as in ```toml fine.toml, is saved as that file.
`<!-- not run: REASON -->` on the line above a block leaves it out. Tests import this as `tests.docs.manual`.
"""

import re
import shlex
import subprocess
from contextlib import chdir
from dataclasses import dataclass
from pathlib import Path

import typer

from studies.cli import app, main

ROOT = Path(__file__).resolve().parents[2]
FENCE = re.compile(r"^(<!-- not run: .+ -->\n)?```(\w+)(?: (\S+))?\n((?s:.*?))^```$", re.MULTILINE)


@dataclass(frozen=True)
class Block:
    language: str
    file: str | None
    text: str


def blocks(page):
    found = FENCE.findall((ROOT / page).read_text())
    return [Block(language, file or None, text) for left_out, language, file, text in found if not left_out]


def find_command(arguments):
    """The command that these arguments of `tmjlab` name."""
    command = typer.main.get_command(app)
    for word in arguments:
        if word not in getattr(command, "commands", {}):
            break
        command = command.commands[word]
    return command


def run_line(line, quick):
    words = shlex.split(line.removeprefix("./run "), comments=True)
    if words[:1] != ["tmjlab"]:
        subprocess.run(line.removeprefix("./run "), shell=True, check=True)
        return
    arguments = words[1:]
    if quick and "--settings" not in arguments and any("--settings" in p.opts for p in find_command(arguments).params):
        arguments += ["--settings", str(quick)]
    try:
        main(arguments)
    except SystemExit as end:
        if end.code:
            raise AssertionError(f"`{line}` ended with {end.code}") from end


def run_page(page, folder, *, quick="", smaller=None, names=None):
    """Run `page`, such as "docs/bite.md", in `folder`, and return the names that its Python defined.

    Only sizes may differ from the page. `quick` is TOML for each command that names no settings of its own. `smaller`
    replaces text, as in {"-n 240": "-n 4"}. `names` are those that the page takes as given.
    """
    names, found = dict(names or {}), blocks(page)
    for old in smaller or {}:
        assert any(old in block.text for block in found), f"{page} no longer has {old!r}"
    settings = folder / "quick.toml"
    settings.write_text(quick)
    with chdir(folder):
        for block in found:
            text = block.text
            for old, new in (smaller or {}).items():
                text = text.replace(old, new)
            if block.file:
                Path(block.file).write_text(text)
            elif block.language == "sh":
                for line in text.replace("\\\n", " ").splitlines():
                    run_line(line, quick and settings)
            elif block.language == "python":
                exec(compile(text, page, "exec"), names)
    return names
