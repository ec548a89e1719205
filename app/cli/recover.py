"""`ebm-workbench recover`."""

from pathlib import Path
from typing import Annotated

import typer

lazy from app.review import recover_directory


def recover_data_directory(
    home: Annotated[Path, typer.Argument(help="The damaged data directory. It is not modified.")],
    new_directory: Annotated[Path, typer.Argument(help="The data directory to create.")],
) -> None:
    """Copy the intact reviews and files of a damaged data directory to a new one."""

    for line in recover_directory(home, new_directory):
        typer.echo(line)
    typer.echo(f'Check the latest edits of each review with: ebm-workbench serve --home "{new_directory}"')
