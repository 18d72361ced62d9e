"""Everything that docs/methods.md sets in backticks is a file, a setting or a command that exists."""

import re
import tomllib

import pytest

from studies.settings import StudySettings, validate_settings
from tests.docs.manual import ROOT, find_command
from tmjlab.errors import InputError
from tmjlab.settings import list_constants

SETTINGS = {each.key for each in list_constants(StudySettings())}


def is_command(name):
    words, *options = name.split(" --")
    command = find_command(words.split()[1:])
    known = {flag: parameter for parameter in command.params for flag in parameter.opts}
    for flag, *values in map(str.split, options):
        parameter = known.get(f"--{flag}")
        if parameter is None or not set(values) <= set(getattr(parameter.type, "choices", values)):
            return False
    return command.name == words.split()[-1]


def is_setting(name):
    key, _, value = name.partition(" = ")
    try:
        validate_settings(tomllib.loads(name if value else ""), name)
    except InputError:
        return False
    return key in SETTINGS


def exists(name):
    if name.startswith("tmjlab "):
        return is_command(name)
    return (ROOT / name).is_file() if "/" in name else is_setting(name)


def test_every_name_on_the_page_exists():
    names = set(re.findall(r"`([^`]+)`", (ROOT / "docs/methods.md").read_text()))
    assert names
    assert sorted(name for name in names if not exists(name)) == []


@pytest.mark.parametrize(
    "name",
    [
        "fem/gone.py",
        "contact.gone",
        'contact.bone = "gone"',
        "tmjlab mri gone",
        "tmjlab mri train --gone",
        "tmjlab mri train --backbone gone",
    ],
)
def test_a_stale_name_is_caught(name):
    assert not exists(name)
