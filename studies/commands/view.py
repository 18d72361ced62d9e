"""`tmjlab view`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

app = typer.Typer(rich_markup_mode=None)

SHOW_HELP = (
    "On the jaw: bone, landmarks, regions, saliency or muscles. In the cut-away joint: pressure, energy, strain, "
    "stress, displacement, oxygen, glucose, lactate or atp."
)


class PatientSide(StrEnum):
    LEFT = "left"
    RIGHT = "right"


@app.command()
def view(
    out: Annotated[Path, typer.Argument(metavar="OUT", help="A study's folder.")],
    participant: Annotated[str, typer.Argument(metavar="PARTICIPANT")],
    show: Annotated[str, typer.Option(help=SHOW_HELP)] = "landmarks",
    side: Annotated[PatientSide, typer.Option(help="The joint, or the side to look from.")] = PatientSide.RIGHT,
    bite: Annotated[float | None, typer.Option(help="One of the study's bites in N. By default the strongest.")] = None,
    minutes: Annotated[float | None, typer.Option(help="Time into the bite, for solutes. By default the end.")] = None,
    png: Annotated[Path | None, typer.Option(help="Write this picture, which needs no display.")] = None,
) -> None:
    """Look at one person in 3D, with sliders for load and time."""
    from studies import api

    person, time_s = api.load_study(out).person(participant), None if minutes is None else 60 * minutes
    scene = api.view(person, show.casefold(), side=side.value, bite_n=bite, time_s=time_s, off_screen=bool(png))
    if png:
        scene.save(png)
        typer.echo(f"Picture: {png}")
    else:
        scene.show()
