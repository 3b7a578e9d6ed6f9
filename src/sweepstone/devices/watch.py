"""Watching a device from the host while a repeat runs."""

import math
import os
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from time import monotonic
from typing import NamedTuple

from sweepstone.devices import kinds
from sweepstone.devices.energy import MAX_DISAGREEMENT, Reading, Window, counted_power_w, mean_power_w
from sweepstone.devices.kind import Device, Reader
from sweepstone.devices.sensor import NoEnergy, Sensor

# How often a GPU is asked for its clock events and its processes.
STATE_POLL_S = 0.2


@dataclass(frozen=True)
class Observation:
    """What the host saw during the timed steps of one repeat."""

    #: Per step.
    energy_j: float | None = None
    power_w: float | None = None
    idle_power_w: float | None = None
    energy_source: str | None = None
    no_energy_reason: str | None = None
    #: What slowed the GPU's clock, and for what share of the time.
    throttles: Mapping[str, float] = field(default_factory=dict)
    foreign_processes: frozenset[str] = frozenset()


def summed(seen: Sequence[Observation]) -> Observation:
    """Over a cell's devices. One that gave no energy leaves the cell with none."""
    if len(seen) == 1:
        return seen[0]

    def total(name: str) -> float | None:
        values = [getattr(each, name) for each in seen]
        return None if None in values else float(sum(values))

    throttles = {
        name: max(s.throttles.get(name, 0) for s in seen) for each in seen for name in each.throttles
    }
    return Observation(
        total("energy_j"),
        total("power_w"),
        total("idle_power_w"),
        seen[0].energy_source,
        next(filter(None, (each.no_energy_reason for each in seen)), None),
        throttles,
        frozenset(name for each in seen for name in each.foreign_processes),
    )


class _GpuState(NamedTuple):
    at_s: float
    throttles: frozenset[str]
    foreign: frozenset[str]


class Monitor:
    def __init__(self, device: Device) -> None:
        #: The device's reader, if it has a state to poll.
        self.gpu: Reader | None = None
        self.sensor: Sensor | None = None
        #: Why there is no sensor.
        self.problem: NoEnergy | None = None
        self.idle_power_w: float | None = None
        self._idle_measured = False
        try:
            reader = kinds()[device.kind].reader(device)
            self.gpu = reader if reader.has_state else None
            self.sensor = reader.sensor()
        except NoEnergy as problem:
            self.problem = problem

    @property
    def min_window_s(self) -> float:
        """How long the timed steps must last for energy to be measured."""
        return self.sensor.min_window_s if self.sensor else 0.0

    @contextmanager
    def watch(self, *parents: int | None, marks: str | None = None) -> Iterator["Watch"]:
        """Watch some repeats, with the device locked. Each is a descendant of one of the `parents`.

        They make the file `marks` grow at each end of a window.
        """
        if self.sensor and not self._idle_measured:
            self._idle_measured = True
            resting = self.observe_rest()
            self.idle_power_w = None if resting.foreign_processes else resting.power_w
        with Watch(self, [pid for pid in parents if pid is not None], marks) as watch:
            yield watch

    def observe_rest(self) -> Observation:
        """Watch the device for one window in which no cell runs."""
        with tempfile.NamedTemporaryFile(buffering=0) as marks, Watch(self, (), marks.name) as watch:
            start_s = monotonic()
            marks.write(b".")
            time.sleep(self.min_window_s)
            marks.write(b".")
            return watch.observe([(start_s, monotonic(), 1)])


class Watch:
    """Polls in a thread that sleeps between readings. Where there is nothing to read, there is no thread."""

    def __init__(self, monitor: Monitor, parents: Sequence[int], marks: str | None = None) -> None:
        self._marks, self._marked, self._settled_s = marks, 0, math.inf
        self._counted: list[Reading] = []
        self._counting = threading.Lock()
        self._monitor, self._parents, self._problem = monitor, parents, monitor.problem
        self._readings: list[Reading] = []
        self._states: list[_GpuState] = []
        self._thread: threading.Thread | None = None

    def __enter__(self) -> "Watch":
        self._start_s = monotonic()
        if gpu := self._monitor.gpu:
            from sweepstone.devices.users import GpuUsers

            self._users = GpuUsers(self._parents, gpu.compute_pids())
        if gpu or self._monitor.sensor:
            self._poll()
            self._stop = threading.Event()
            self._thread = threading.Thread(target=self._run, name="sweepstone-monitor", daemon=True)
            self._thread.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._thread:
            self._stop.set()
            self._thread.join(timeout=5)  # A call to a failing GPU can hang.
            self._read_counter()

    def _run(self) -> None:
        sensor = self._monitor.sensor
        while not self._stop.wait(sensor.poll_s if sensor else STATE_POLL_S):
            self._poll()

    def _poll(self) -> None:
        sensor, gpu, now_s = self._monitor.sensor, self._monitor.gpu, monotonic()
        if sensor and not self._problem:
            try:
                values = sensor.read()
                self._readings.append(Reading(now_s, monotonic(), values))
            except NoEnergy as problem:
                self._problem = problem
        self._read_counter()
        if gpu and (not self._states or now_s - self._states[-1].at_s >= STATE_POLL_S):
            self._states.append(_GpuState(now_s, gpu.throttles(), self._users.foreign(gpu.compute_pids())))

    def _read_counter(self) -> None:
        """At each mark, and once more a tick later."""
        counter = self._monitor.sensor and self._monitor.sensor.counter
        if not counter or not self._marks or self._problem or not self._counting.acquire(timeout=1):
            return
        try:
            marked, now_s = os.path.exists(self._marks) and os.path.getsize(self._marks), monotonic()
            if marked != self._marked or now_s >= self._settled_s:
                self._settled_s = now_s + 1.1 * counter.lag_s if marked != self._marked else math.inf
                self._marked = marked
                self._counted.append(Reading(now_s, now_s, counter.read()))
        except NoEnergy as problem:
            self._problem = problem
        finally:
            self._counting.release()

    def observe(self, windows: Sequence[Window]) -> Observation:
        """What was seen within the harness's windows: `[start, end, steps]` on the monotonic clock."""
        energy_j = power_w = source = reason = None
        try:
            source, power_w = self._power_w(windows)
            energy_j = power_w * sum(end - start for start, end, _ in windows) / sum(w[2] for w in windows)
        except NoEnergy as problem:
            reason = str(problem)
        states = self._states_in(windows)
        counts = Counter(name for state in states for name in state.throttles) if states else {}
        return Observation(
            energy_j,
            power_w,
            self._monitor.idle_power_w,
            source,
            reason,
            throttles={name: count / len(states) for name, count in counts.items()},
            foreign_processes=frozenset(name for state in states for name in state.foreign),
        )

    def _power_w(self, windows: Sequence[Window]) -> tuple[str, float]:
        if self._problem or not self._monitor.sensor:
            raise NoEnergy(str(self._problem))
        if not windows:
            raise NoEnergy("the step times itself, and does not say when it ran")
        if windows[0][0] < self._start_s or windows[-1][1] > monotonic():
            raise NoEnergy(
                "the cell's clock is not this host's, so its steps cannot be matched to the sensor"
            )
        sensor = self._monitor.sensor
        power_w = mean_power_w(sensor, self._readings[:], windows)
        if self._thread and self._thread.is_alive():
            self._read_counter()
        if not sensor.counter or not (
            counted_w := counted_power_w(sensor.counter, self._counted[:], windows)
        ):
            return sensor.source, power_w
        if abs(counted_w / power_w - 1) > MAX_DISAGREEMENT:
            raise NoEnergy("the energy counter and the power reading disagree")
        return sensor.counter.source, counted_w

    def _states_in(self, windows: Sequence[Window]) -> list[_GpuState]:
        """The states polled during the timed steps or, if those fell between two polls, the one before."""
        states = self._states[:]
        if not windows:
            return states
        start_s, end_s = windows[0][0], windows[-1][1]
        during = [state for state in states if start_s <= state.at_s <= end_s]
        return during or [state for state in states if state.at_s < start_s][-1:]


_monitors: dict[Device, Monitor] = {}
_mutex = threading.Lock()


def monitor_for(device: Device) -> Monitor:
    with _mutex:
        if device not in _monitors:
            _monitors[device] = Monitor(device)
        return _monitors[device]
