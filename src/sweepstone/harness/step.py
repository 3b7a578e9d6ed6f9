"""What `build` and a step may return when a plain function and its result are not enough."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from sweepstone.harness.phases import PhaseCall


@dataclass(frozen=True)
class Step:
    """A step with other forms for the passes after the headline. Each takes the inputs."""

    call: Callable[..., Any]
    #: The same work cut into phases, for a step that is compiled as a whole. Its result is checked too.
    phased: Callable[..., Any] | None = None
    #: The form that the framework's FLOP counter can see into. Default: `call`.
    countable: Callable[..., Any] | None = None
    #: Runs in the profile pass instead of the framework's tracer. It returns a `Timed` with phases.
    profiled: Callable[..., "Timed"] | None = None
    #: Replaces the harness's own peak memory, for work done in another process.
    peak_host_bytes: Callable[[], int | None] | None = None


@dataclass(frozen=True)
class Timed:
    """The result of a step that ran elsewhere and timed itself."""

    result: Any
    time_s: float
    phases: Sequence[PhaseCall] = ()
    #: `time.monotonic()` when the timed part began. Energy cannot be measured without it.
    start_s: float | None = None
    peak_host_bytes: int | None = None
    peak_device_bytes: int | None = None
    #: Observables that change from sample to sample. The row gets their medians.
    metrics: Mapping[str, float] = field(default_factory=dict)
