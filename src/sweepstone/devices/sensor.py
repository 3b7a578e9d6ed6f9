"""What an energy sensor is."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass


class NoEnergy(Exception):
    """Energy cannot be given. The message is the reason, in the same words for every cell that it hits."""


@dataclass(frozen=True)
class Sensor:
    #: The `energy_source` column: how energy is read, and what it includes.
    source: str
    #: A value for each of its channels, in joules for a counter and otherwise in watts. Raises NoEnergy.
    read: Callable[[], Sequence[float]]
    is_counter: bool
    #: How far a value may lag behind: a counter's longest tick, or the time over which power is averaged.
    lag_s: float
    poll_s: float
    min_window_s: float
    #: A better source that must not be polled. It is read at a window's ends, and held against this one.
    counter: "Sensor | None" = None
