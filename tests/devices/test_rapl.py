import os
import threading
import time

import pytest
from nvml_support import simulate_rapl

from sweepstone.devices.cores import cpu_device
from sweepstone.devices.watch import Monitor

TWO_SOCKETS = {
    "intel-rapl:0": ("package-0", 60),
    "intel-rapl:0:0": ("core", 45),
    "intel-rapl:0:1": ("dram", 10),
    "intel-rapl:1": ("package-1", 30),
    "intel-rapl:1:0": ("dram", 0),
    "intel-rapl:2": ("psys", 400),
    "intel-rapl-mmio:0": ("package-0", 60),
}
ONE_SOCKET = {"intel-rapl:0": ("package-0", 60)}


@pytest.fixture
def powercap(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPSTONE_RAPL_DIR", str(tmp_path / "powercap"))
    return tmp_path / "powercap"


def observed(duration_s):
    with Monitor(cpu_device()).watch(os.getpid()) as watch:
        start_s = time.monotonic()
        time.sleep(duration_s)
        end_s = time.monotonic()
    return watch.observe([[start_s, end_s, (end_s - start_s) / 1e-3]])


def test_sockets_and_their_memory_are_added_once_each_across_wrap_arounds(tmp_path, powercap):
    with simulate_rapl(tmp_path, TWO_SOCKETS, range_uj=70_000_000):  # The first wraps every 1.2 s.
        seen = observed(3)
    assert seen.power_w == pytest.approx(100, rel=0.07)
    assert seen.energy_j == pytest.approx(seen.power_w * 1e-3)
    assert seen.idle_power_w == pytest.approx(100, rel=0.5)
    assert seen.energy_source.startswith("rapl: 2 whole CPU packages and DRAM")


def test_one_socket_that_does_not_move_spoils_the_sum(tmp_path, powercap):
    with simulate_rapl(tmp_path, ONE_SOCKET | {"intel-rapl:1": ("package-1", 0)}):
        seen = observed(1)
    assert (seen.energy_j, seen.idle_power_w) == (None, None)
    assert seen.no_energy_reason == "the energy counter did not move"


def test_counters_that_only_root_may_read_give_a_reason(tmp_path, powercap, on_host):
    with simulate_rapl(tmp_path, ONE_SOCKET):
        pass
    (powercap / "intel-rapl:0" / "energy_uj").chmod(0)
    powercap.chmod(0o755)
    code = """
        os.chdir(os.environ["SWEEPSTONE_RAPL_DIR"])
        os.environ["SWEEPSTONE_RAPL_DIR"] = "."
        from sweepstone.devices import kinds
        kinds()  # Another user may not be able to read this Python's modules.
        if os.getuid() == 0:
            os.setuid(65534)
        monitor = monitor_for(cpu_device())
        with monitor.watch(None) as watch:
            show([monitor.min_window_s, watch.observe([steps(0)]).no_energy_reason])
    """
    assert on_host(code, {}) == [0, "no permission to read the CPU's RAPL energy counters"]


def test_a_counter_that_holds_no_number_gives_a_reason(tmp_path, powercap):
    with simulate_rapl(tmp_path, ONE_SOCKET):
        pass
    (powercap / "intel-rapl:0" / "energy_uj").write_text("")
    assert "cannot be read" in observed(0).no_energy_reason


def test_without_a_sensor_nothing_is_lengthened_and_no_thread_starts(powercap):
    monitor, threads = Monitor(cpu_device()), set(threading.enumerate())
    with monitor.watch(os.getpid()) as watch:
        assert set(threading.enumerate()) <= threads
    assert monitor.min_window_s == 0
    assert "no RAPL energy counters" in watch.observe([[0, 1, 1]]).no_energy_reason
