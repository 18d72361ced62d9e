"""`tmjlab cbct`."""

import typer

app = typer.Typer(
    no_args_is_help=True, help="Cut slices from CBCT, and synthesise slices that can be shared.", rich_markup_mode=None
)
