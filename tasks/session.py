"""What the tasks of one flow run share."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from prefect.client.schemas.objects import TaskRunResult
from prefect.context import TaskRunContext

from sweepstone.active_run import Listener
from sweepstone.runners.bench import Bench
from sweepstone.runners.channel import ParentLost
from sweepstone.store import CellResult
from sweepstone.sweep.model import PlannedCell


class Session:
    def __init__(
        self, bench: Bench, record: Callable[[PlannedCell, CellResult], None], listener: Listener
    ) -> None:
        self.bench, self.record, self.listener = bench, record, listener
        self.task_runs = 0
        #: The task run that prepared each framework, for each kind of device.
        self.environment_tasks: dict[tuple[str, str] | None, TaskRunResult] = {}
        self._fault: Exception | None = None
        self._mutex = threading.Lock()

    @contextmanager
    def task(self, tags: Iterable[str], environment: tuple[str, str] | None = None) -> Iterator[None]:
        """Around a task's body. Prefect would swallow a fault such as a full disk, so it is kept here."""
        if (context := TaskRunContext.get()) and context.task_run.run_count == 1:
            # Tags given beforehand make Prefect ask the server for concurrency limits before each task,
            # which is slow and fails in an outage.
            context.task_run.tags = sorted({*context.task_run.tags, *tags})
            # `wait_for` would draw the same edge, at a tenth of a short cell's cost.
            if environment in self.environment_tasks:
                context.task_run.task_inputs["wait_for"] = [self.environment_tasks[environment]]
            with self._mutex:
                self.task_runs += 1
        try:
            yield
        except ParentLost:
            raise
        except Exception as error:
            self._fault = error
            raise

    def raise_fault(self) -> None:
        if self._fault:
            raise self._fault
