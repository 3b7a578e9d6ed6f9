import os

import pytest
from nvml_support import simulate_gpus

from sweepstone.devices.cores import cpu_device, physical_cores


def selected(on_host, gpus, selections, **variables):
    """NVML's indices of the GPUs that each value of CUDA_VISIBLE_DEVICES selects."""
    code = f"""
        found = []
        for selection in {selections!r}:
            os.environ["CUDA_VISIBLE_DEVICES"] = selection
            found.append([gpu.uuid for gpu in visible_gpus()])
        show(found)
    """
    uuids = [gpu.uuid for gpu in gpus]
    return [[uuids.index(uuid) for uuid in found] for found in on_host(code, gpus.variables | variables)]


def test_every_gpu_is_listed_with_its_identity(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path, 2)
    assert on_host("show(visible_gpus())", gpus.variables) == [
        {"kind": "cuda", "name": "Simulated GPU", "uuid": gpu.uuid, "driver": "590.48.01"} for gpu in gpus
    ]


def test_cuda_visible_devices_is_read_as_cuda_reads_it(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path, 4)
    expected = {
        "2,0": [2, 0],
        " 3 , 1": [3, 1],
        f"{gpus[3].uuid},{gpus[1].uuid[:12]}": [3, 1],
        "": [],
        "-1": [],
        "none": [],
        "0,2,-1,1": [0, 2],
        "1,7,0": [1],
        "1,": [1],
        "1,1": [],
        "GPU-": [],
        "GPU-nothing,0": [],
        "MIG-nothing": [],
        "9" * 5000: [],
    }
    assert dict(zip(expected, selected(on_host, gpus, list(expected)), strict=True)) == expected


def test_indices_are_cudas_on_a_host_with_unlike_gpus(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path, 3, name=["Slow", "Fast", "Faster"], cuda_order=[2, 1, 0])
    assert selected(on_host, gpus, ["0", "2,1"]) == [[2], [0, 1]]
    assert selected(on_host, gpus, ["0", "2,1"], CUDA_DEVICE_ORDER="PCI_BUS_ID") == [[0], [2, 1]]


def test_a_lost_gpu_does_not_hide_the_others(on_host, tmp_path):
    gpus = simulate_gpus(tmp_path, 3)
    gpus[1].fail("lost")
    found = on_host("show([gpu.uuid for gpu in visible_gpus()])", gpus.variables)
    assert found == [gpus[0].uuid, gpus[2].uuid]


def test_a_driver_that_does_not_load_means_no_gpus(on_host, tmp_path):
    assert on_host("show(visible_gpus())", simulate_gpus(tmp_path, faults=["no_driver"]).variables) == []


def test_the_cpu_has_a_name():
    assert cpu_device().kind == "cpu"
    assert cpu_device().name.strip()


SIBLINGS = {
    f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list": f"{cpu % 8},{cpu % 8 + 8}"
    for cpu in range(16)
}
VERSION_1 = {
    "proc/self/cgroup": "3:memory:/job\n2:cpu,cpuacct:/job",
    "sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_period_us": "100000",
}
VERSION_2 = {"proc/self/cgroup": "0::/user/job", "sys/fs/cgroup/user/job/cpu.max": "max 100000"}


@pytest.mark.parametrize(
    ("affinity", "files", "cores"),
    [
        (range(16), {}, 8),
        ({0, 1, 8, 9}, {}, 2),
        ({0, 1, 2, 3}, {}, 4),
        (range(16), VERSION_2, 8),
        (range(16), VERSION_2 | {"sys/fs/cgroup/user/cpu.max": "350000 100000"}, 3),
        (range(16), VERSION_2 | {"sys/fs/cgroup/cpu.max": "50000 100000"}, 1),
        (range(16), VERSION_1 | {"sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "200000"}, 2),
        (range(16), VERSION_1 | {"sys/fs/cgroup/cpu,cpuacct/job/cpu.cfs_quota_us": "-1"}, 8),
    ],
)
def test_physical_cores_keep_to_affinity_and_quota(tmp_path, monkeypatch, affinity, files, cores):
    for name, text in (SIBLINGS | files).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(affinity))
    assert physical_cores(tmp_path) == cores
