"""What the host does to a call is told from what the step does, on the real kernel."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager

import numpy as np
import pytest

from sweepstone.harness.api.cell import Cell
from sweepstone.harness.frameworks.base import Adapter
from sweepstone.harness.protocol.outcome import Readings
from sweepstone.harness.timing.interruptions import Interruptions
from sweepstone.harness.timing.sampling import Stopwatch


@contextmanager
def sharing_one_core():
    cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {min(cores)})
    try:
        with subprocess.Popen(
            [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
        ) as other:
            try:
                other.stdout.readline()
                yield
            finally:
                other.kill()
    finally:
        os.sched_setaffinity(0, cores)


def times_of(step, calls):
    watch = Stopwatch(step, (), Adapter(Cell("numpy", "default", "p", {}, 1, "fp32", "numpy")))
    watch.interruptions, readings = Interruptions(), Readings()
    for _ in range(calls):
        watch.read(readings)
    return np.array(readings.time_s), np.subtract(readings.time_s, readings.interrupted_s)


def compute(time_s):
    start_s = time.thread_time()
    while (used_s := time.thread_time() - start_s) < time_s:
        pass
    return used_s


def test_waiting_for_a_core_is_left_out_and_the_step_s_own_slow_calls_stay():
    lengths_s = iter([2e-4 * (1 + 20 * (call % 20 == 19)) for call in range(600)])
    # What the kernel charged, since a hypervisor can stall a call without its knowing.
    cpu_s = []
    with sharing_one_core():
        wall_s, own_s = times_of(lambda: cpu_s.append(compute(next(lengths_s))), 600)
    assert wall_s.sum() > 1.4 * sum(cpu_s) and own_s.sum() == pytest.approx(sum(cpu_s), rel=0.15)


def test_one_stall_while_asking_the_kernel_does_not_hide_the_waits_after_it(monkeypatch):
    stalls_s, pread, cpu_s = iter([0, 0, 0.03]), os.pread, []

    def stalling(*arguments):
        compute(next(stalls_s, 0))
        return pread(*arguments)

    monkeypatch.setattr(os, "pread", stalling)
    with sharing_one_core():
        wall_s, own_s = times_of(lambda: cpu_s.append(compute(4e-4)), 600)
    assert wall_s.sum() > 1.4 * sum(cpu_s) and own_s.sum() == pytest.approx(sum(cpu_s), rel=0.15)


def test_sleeping_is_the_step_s_own():
    lengths_s = iter([0.001, 0.001, 0.001, 0.03] * 3)
    assert times_of(lambda: time.sleep(next(lengths_s)), 12)[1][3::4].min() > 0.029


def test_a_step_that_watches_the_clock_never_gets_less_than_its_time():
    def step():
        end_s = time.monotonic() + 0.01
        while time.monotonic() < end_s:
            pass

    with sharing_one_core():
        assert times_of(step, 20)[1].min() >= 0.01
