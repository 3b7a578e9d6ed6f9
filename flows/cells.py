"""Running cells as tasks: one lane for the CPU, or one for each GPU."""

import contextvars
from collections import deque
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from prefect import allow_failure
from prefect.client.schemas.objects import TaskRunResult

from sweepstone.sweep.model import PlannedCell
from sweepstone.tasks import prepare_environment, run_cell
from sweepstone.tasks.session import Session

# The UI draws an edge from this many of the last cells to the aggregation. Thousands would not be readable.
MAX_EDGES = 100


def run_cells(session: Session, cells: Sequence[PlannedCell], lanes: int) -> list[Any]:
    """Prepare environments, then run the cells. Returns what the next task should wait for."""
    bench = session.bench
    for key in bench.environments_for(cells):  # All of them first: a build would disturb a cell's timing.
        if not bench.stop.is_set():
            state = prepare_environment(*key, session, return_state=True)
            if task_run_id := state.state_details.task_run_id:
                session.environment_tasks[key] = TaskRunResult(id=task_run_id)
            session.raise_fault()
    last: deque[Any] = deque(maxlen=MAX_EDGES)

    def lane(queue: deque[PlannedCell]) -> None:
        while not bench.stop.is_set():
            try:
                cell = queue.popleft()
            except IndexError:
                return
            last.append(allow_failure(run_cell(cell, session, return_state=True)))
            session.raise_fault()

    on_gpus = deque(cell for cell in cells if bench.device_kind(cell) == "cuda")
    if lanes > 1:
        with ThreadPoolExecutor(lanes) as pool:
            for future in [pool.submit(contextvars.copy_context().run, lane, on_gpus) for _ in range(lanes)]:
                future.result()
        bench.rest()
    lane(on_gpus)
    lane(deque(cell for cell in cells if bench.device_kind(cell) != "cuda"))
    return list(last)
