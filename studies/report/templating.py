"""Fill a template, with users' text escaped and under a policy that lets a page fetch nothing from a network."""

import base64
import hashlib
from functools import cache
from importlib.resources import files
from pathlib import Path
from urllib.parse import quote

import jinja2

from studies.folder import participant_folder
from studies.report.wording import cell_text, p_text, title_of
from tmjlab import __version__
from tmjlab.files import atomic_path

PACKAGE = "studies.report"
MEDIA_TYPES = {".svg": "image/svg+xml", ".png": "image/png"}


def write_page(template: str, target: Path, *, package: str = PACKAGE, script: str = "", **context: object) -> None:
    """`package` has a `templates` folder. `script` is the only one that the page may run."""
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    page = environment(package).get_template(template).stream(script=script, script_hash=digest, **context)
    with atomic_path(target) as partial:
        page.dump(str(partial), encoding="utf-8")


@cache
def environment(package: str = PACKAGE) -> jinja2.Environment:
    found = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(package), jinja2.PackageLoader(PACKAGE)]),
        autoescape=jinja2.select_autoescape(disabled_extensions=["txt"], default=True),
        trim_blocks=True,
        lstrip_blocks=True,
    )
    found.filters.update(title_of=title_of, cell=cell_text, p=p_text, embedded=_data_uri, folder_url=folder_url)
    found.globals["version"] = __version__
    return found


def read_scripts(*names: str) -> str:
    return "".join((files(PACKAGE) / "templates" / name).read_text(encoding="utf-8") for name in names)


def folder_url(participant: str) -> str:
    """From the study's folder."""
    return quote(participant_folder(participant).as_posix())


def _data_uri(path: Path) -> str:
    return f"data:{MEDIA_TYPES[path.suffix]};base64,{base64.b64encode(path.read_bytes()).decode()}"
