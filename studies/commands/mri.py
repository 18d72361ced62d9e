"""`tmjlab mri`."""

import typer

app = typer.Typer(
    no_args_is_help=True, help="Train, apply and score the segmentation of the disc in MRI.", rich_markup_mode=None
)
