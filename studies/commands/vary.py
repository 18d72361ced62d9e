"""`tmjlab sweep` and `tmjlab whatif`."""

import typer

app = typer.Typer(rich_markup_mode=None)
