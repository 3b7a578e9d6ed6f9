"""Watching simulated GPUs through the real pynvml."""

import os

import pytest
from nvml_support import SimulatedGpu, simulate_gpus

# Twice the shortest window, so that a loaded test machine still polls often enough.
ONE_REPEAT = """
    monitor = monitor_for(visible_gpus()[0])
    with monitor.watch(os.getpid(), marks=MARKS) as watch:
        {before}
        window = steps({duration_s})
        {after}
    show(watch.observe([window]))
"""


def observed(on_host, gpus, before="pass", after="pass", duration_s="2 * monitor.min_window_s", **variables):
    code = ONE_REPEAT.format(before=before, after=after, duration_s=duration_s)
    return on_host(code, gpus.variables | variables)


def test_a_1_ms_step_at_200_w_takes_0_2_j_and_warm_up_stays_outside(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path, power_w=50)
    seen = observed(on_host, gpus, before="draw(900); steps(0.3); draw(200)", after="draw(900); steps(0.3)")
    assert seen["energy_j"] == pytest.approx(0.2, rel=0.05)
    assert seen["power_w"] == pytest.approx(200, rel=0.05)
    assert seen["idle_power_w"] == pytest.approx(50, rel=0.06)
    assert seen["energy_source"].startswith("nvml counter: the whole GPU board, idle power included")
    assert (seen["no_energy_reason"], seen["throttles"], seen["foreign_processes"]) == (None, {}, [])
    assert len((gpus[0].folder / "counter_reads").read_text()) < 12, "the counter was polled"


def test_a_counter_that_loses_energy_is_caught_by_the_power(on_host, tmp_path):
    seen = observed(on_host, simulate_gpus(tmp_path, faults=["lossy"]), duration_s=2)
    assert (seen["energy_j"], seen["no_energy_reason"]) == (
        None,
        "the energy counter and the power reading disagree",
    )


def test_a_mig_instance_is_a_device_with_no_energy(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path, 2)
    gpus[0].set(instances=2)
    for number in (100, 101):
        SimulatedGpu(gpus[0].folder.with_name(str(number)), "MIG 1g.10gb", 0, 0.1).set(uuid=f"MIG-{number}")
    code = "show([[gpu.uuid, str(monitor_for(gpu).problem)] for gpu in visible_gpus()])"
    none = "a MIG instance has no energy of its own"
    assert on_host(code, gpus.variables) == [["MIG-100", none], ["MIG-101", none], [gpus[1].uuid, "None"]]


def test_without_a_counter_power_is_integrated_once_its_average_has_settled(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path, power_w=50, faults=["no_counter"])
    seen = observed(on_host, gpus, before="draw(200)", duration_s="monitor.min_window_s")
    assert seen["energy_j"] == pytest.approx(0.2, rel=0.05)
    assert seen["energy_source"].startswith("nvml integrated power")


def test_a_window_shorter_than_a_tick_gives_a_reason_and_no_number(on_host, tmp_path):
    seen = observed(on_host, simulate_gpus(tmp_path), duration_s=0.05)
    assert "less than the 2 s" in seen["no_energy_reason"]
    assert seen["energy_j"] is seen["power_w"] is seen["energy_source"] is None


def test_windows_that_cannot_be_placed_give_a_reason(on_host, tmp_path):
    code = """
        with monitor_for(visible_gpus()[0]).watch(None) as watch:
            show([watch.observe(windows).no_energy_reason for windows in ([], [[1.0, 3.0, 10]])])
    """
    unplaced, elsewhere = on_host(code, simulate_gpus(tmp_path).variables)
    assert "does not say when it ran" in unplaced
    assert "clock is not this host's" in elsewhere


@pytest.fixture
def unmetered(tmp_path):
    """A GPU without an energy sensor, whose state is watched all the same."""
    return simulate_gpus(tmp_path, faults=["no_counter", "no_power"])


def test_only_clock_events_that_slow_the_gpu_count_as_throttling(on_host, unmetered):
    code = """
        found = []
        for bits in (0x1 | 0x2 | 0x10 | 0x100, 0x4, 0x8, 0x20, 0x40, 0x80):
            gpu_file("clock_events").write_text(str(bits))
            with monitor_for(visible_gpus()[0]).watch(None) as watch:
                found.append(watch.observe([steps(0.01)]).throttles)
        show(found)
    """
    names = ["power cap", "hardware slowdown", "temperature", "temperature", "power brake"]
    assert on_host(code, unmetered.variables) == [{}, *({name: 1.0} for name in names)]


def test_throttling_during_warm_up_is_not_held_against_the_samples(on_host, unmetered):
    before = "gpu_file('clock_events').write_text('4'); steps(0.5); gpu_file('clock_events').unlink()"
    assert observed(on_host, unmetered, before=before, duration_s=1)["throttles"] == {}


# Above the kernel's highest pid, as the host's numbers appear from inside a container.
UNSEEN = 2**22 + 1


@pytest.mark.parametrize(
    ("earlier", "during", "foreign"),
    [
        ("", "{own}", []),
        ("", "{own} {test}", [f"pid {os.getpid()}"]),
        ("", f"{UNSEEN}", []),
        ("", f"{{own}} {UNSEEN}", [f"pid {UNSEEN}"]),
        (f"{UNSEEN}", f"{UNSEEN} {UNSEEN + 1}", [f"pid {UNSEEN}"]),
    ],
)
def test_the_cells_own_processes_are_not_foreign(on_host, unmetered, earlier, during, foreign):
    unmetered[0].set(processes=earlier)
    pids = f"{during!r}.format(own=cell.pid, test={os.getpid()})"
    before = f"cell = subprocess.Popen('cat', stdin=-1); gpu_file('processes').write_text({pids})"
    seen = observed(on_host, unmetered, before=before, after="cell.communicate()", duration_s=1)
    assert [name.rpartition("(")[2].rstrip(")") for name in seen["foreign_processes"]] == foreign


def test_a_gpu_that_someone_else_is_using_has_no_idle_power(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path)
    gpus[0].set(processes=os.getpid())
    assert observed(on_host, gpus, duration_s=0)["idle_power_w"] is None
