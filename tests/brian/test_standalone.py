"""The five networks as compiled C++ programs. Each cell costs a compilation, so most are `slow`."""

import json
from time import monotonic

import pytest
from harness_support import assert_passed, measure, measure_many

from sweepstone.harness.problems.brian.binary import Binary

ONCE = {"warmup": 0, "samples": 1, "timeout_s": 1800}
COPIES = 3


def phases(outcome, source):
    return {call["name"]: call for call in outcome["phases"]["calls"] if call["source"] == source}


@pytest.fixture(scope="module")
def work_dir(tmp_path_factory):
    """It holds what an interrupted build would leave."""
    folder = tmp_path_factory.mktemp("with a space")
    (folder / "brian").mkdir()
    (folder / "brian" / "main").write_text("half a program")
    (folder / "brian" / "objects.o").write_text("half an object")
    return folder


@pytest.fixture(scope="module")
def repeats(work_dir):
    request = {
        "framework": "brian2",
        "problem": "cuba",
        "batch_size": COPIES,
        "work_dir": work_dir,
        "measure": ONCE,
    }
    return measure_many([request, request])


@pytest.mark.slow
def test_a_batch_of_copies_keeps_the_rate(repeats):
    assert_passed(repeats[0])
    assert 4.8 <= repeats[0]["metrics"]["rate_hz"] <= 6.6
    assert repeats[0]["metrics"]["synapses"] == pytest.approx(COPIES * 80 * 4000, rel=0.01)
    assert repeats[0]["items"] == COPIES * 4000 * 10_000


@pytest.mark.slow
def test_only_the_first_repeat_compiles(repeats):
    first, second = repeats
    assert_passed(second)
    assert list(phases(first, "build")) == ["codegen", "compile"]
    assert not phases(second, "build")
    assert second["metrics"]["rate_hz"] == first["metrics"]["rate_hz"]


@pytest.mark.slow
def test_the_headline_is_the_main_loop_on_the_hosts_clock(repeats):
    outcome = repeats[0]
    (time_s,), ((start_s, end_s, _),) = outcome["samples"]["time_s"], outcome["windows"]
    step = phases(outcome, "step")
    assert list(step) == ["initialise", "main_loop"]
    assert time_s == step["main_loop"]["time_s"] == outcome["metrics"]["realtime_factor"]
    compiled = phases(outcome, "build")["compile"]
    assert (
        compiled["start_s"] + compiled["time_s"]
        < step["initialise"]["start_s"]
        < start_s
        < end_s
        < monotonic()
    )


@pytest.mark.slow
def test_peak_memory_is_the_binarys_own(repeats):
    # A synapse has two int32 indices. Python with Brian imported holds over 60 MB.
    assert 8 * repeats[0]["metrics"]["synapses"] < repeats[0]["peak_host_bytes"] < 45e6


@pytest.mark.slow
def test_synapses_are_not_written_to_disk(repeats, work_dir):
    written = [path for path in (work_dir / "brian" / "results").iterdir() if not path.is_symlink()]
    assert 0 < sum(path.stat().st_size for path in written) < repeats[0]["metrics"]["synapses"]


@pytest.mark.slow
def test_a_binary_for_another_seed_is_not_reused(repeats, work_dir):
    built_for = json.loads((work_dir / "brian" / "sweepstone.json").read_text())["built_for"]
    assert Binary.find(work_dir / "brian", built_for)
    assert Binary.find(work_dir / "brian", built_for | {"seed": 1}) is None


def test_without_a_compiler_the_cell_is_skipped(monkeypatch):
    monkeypatch.setenv("CXX", "no-such-compiler")
    for outcome in measure_many(
        [{"framework": f"brian2:{v}", "problem": "cuba"} for v in ("standalone", "cython")]
    ):
        assert outcome["status"] == "skipped"
        assert "cannot find no-such-compiler" in outcome["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("problem", "precision", "params"),
    [
        ("cobahh", "fp32", {}),
        ("cobahh", "fp64", {"coupling": "pseudo-coupled", "n": 1000}),
        ("brunel_hakim", "fp64", {}),
        ("brunel_hakim", "fp32", {"delays": "heterogeneous"}),
        ("stdp", "fp32", {"delays": "heterogeneous"}),
        ("mushroom_body", "fp32", {}),
    ],
)
def test_every_model_lands_in_its_bands(problem, precision, params):
    outcome = measure("brian2", problem, ONCE, precision=precision, params=params)
    assert_passed(outcome)


@pytest.mark.slow
def test_the_profile_pass_is_a_second_openmp_binary(tmp_path):
    params = {"coupling": "uncoupled", "n": 100, "duration_s": 0.05}
    outcome = measure("brian2", "cobahh", ONCE, params=params, threads=2, profile=True, work_dir=tmp_path)
    assert (outcome["status"], outcome["check"]) == ("ok", "unchecked"), outcome
    assert "omp_set_num_threads(2)" in (tmp_path / "brian" / "main.cpp").read_text()
    assert not (tmp_path / "brian" / "results" / "profiling_info.txt").exists()
    kernels = phases(outcome, "profile")
    assert set(kernels) == {
        f"kernel:neurons_{part}" for part in ("stateupdater", "spike_thresholder", "spike_resetter")
    }
    assert 0 < sum(call["time_s"] for call in kernels.values()) < outcome["phases"]["step_s"]["profile"]
    assert list(phases(outcome, "build")) == ["codegen", "compile"]
