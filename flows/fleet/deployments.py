"""Registering flows with the server."""

import re
from contextlib import suppress
from typing import Any
from uuid import UUID

from prefect import Flow
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import DeploymentScheduleCreate, WorkPoolCreate
from prefect.client.schemas.schedules import CronSchedule
from prefect.exceptions import ObjectAlreadyExists

from sweepstone.flows.fleet import parcels
from sweepstone.flows.fleet.roster import CONTROL_POOL
from sweepstone.flows.fleet.worker import FlowWorker
from sweepstone.flows.nightly import deployed_mailbox, run_nightly
from sweepstone.sweep.model import Plan, Schedule


def register(client: SyncPrefectClient, flow: Flow[..., Any], name: str, pool: str, **details: Any) -> UUID:
    """Create or update a deployment. Its entry point is a module, so workers need no checkout."""
    return client.create_deployment(
        client.create_flow(flow),
        name,
        work_pool_name=pool,
        entrypoint=f"{flow.fn.__module__}.{flow.fn.__name__}",
        description=flow.description,
        parameter_openapi_schema=flow.parameters.model_dump_for_openapi(),
        enforce_parameter_schema=True,
        **details,
    )


def deploy_sweep(client: SyncPrefectClient, plan: Plan, pool: str, schedule: Schedule | None) -> str:
    """Send a sweep with its files to the server, in place of any of that name. Returns the deployment's."""
    template = FlowWorker.get_default_base_job_template()
    with suppress(ObjectAlreadyExists):
        client.create_work_pool(
            WorkPoolCreate(name=CONTROL_POOL, type=FlowWorker.type, base_job_template=template)
        )
    mailbox = deployed_mailbox(client, plan.name)
    outdated = mailbox.artifact_ids()
    parcels.send_sweep(mailbox, plan)
    mailbox.discard(outdated)

    name = re.sub(r"[/%&<>]", "-", plan.name)
    crons = [CronSchedule(cron=schedule.cron, timezone=schedule.timezone)] if schedule else []
    register(
        client,
        run_nightly,
        name,
        CONTROL_POOL,
        parameters={"sweep": plan.name, "pool": pool},
        schedules=[DeploymentScheduleCreate(schedule=cron, active=True) for cron in crons],
        paused=False,
        version=plan.fingerprint[:12],
    )
    return f"{run_nightly.name}/{name}"
