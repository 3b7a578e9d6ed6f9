"""Leading from a flow run in the UI to its report."""

import shlex
import textwrap
from contextlib import suppress

import httpx
from prefect.artifacts import create_link_artifact, create_markdown_artifact

from sweepstone.active_run import ActiveRun
from sweepstone.dispatch.cluster import Unreachable
from sweepstone.flows.connection import asking
from sweepstone.paths import store_name
from sweepstone.runners.rows import host_name

_DESCRIPTION = "The report"


def link_report(active: ActiveRun) -> None:
    create_link_artifact(f"/report/{active.run.run_id}", "Open the report", description=_DESCRIPTION)


def offer_report(active: ActiveRun) -> None:
    """A link if the server has the run in its store, or else the command that makes the report."""
    run_id = active.run.run_id
    with suppress(Unreachable), asking() as client:
        try:
            client.request("GET", f"/report/{run_id}")  # type: ignore[arg-type]
        except httpx.HTTPStatusError:
            command = shlex.join(["sweepstone", "report", run_id, "--store", store_name(active.store)])
            code = textwrap.indent(f"# on {host_name()}\n{command}", "    ")
            create_markdown_artifact(f"For the report:\n\n{code}", description=_DESCRIPTION)
        else:
            link_report(active)
