"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

StoreOption = Annotated[
    Path | None,
    typer.Option("--store", envvar="SWEEPSTONE_STORE", help="The store's folder.", show_default="./results"),
]
RunArgument = Annotated[str, typer.Argument(help="A run id, a unique prefix of one, `latest` or `previous`.")]
