"""Options that several commands share."""

from typing import Annotated

import typer

StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store", envvar="SWEEPSTONE_STORE", help="A folder, or s3://bucket/path.", show_default="./results"
    ),
]
RunArgument = Annotated[str, typer.Argument(help="A run id, a unique prefix of one, `latest` or `previous`.")]
