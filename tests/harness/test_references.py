import pytest
from cases_support import case, measure_cases
from harness_support import assert_passed


@pytest.fixture
def computations(tmp_path):
    """Measures cells that share a cache, and returns how often the reference has been computed so far."""
    ledger = tmp_path / "ledger"

    def run(*changes):
        shared = {"reference_dir": tmp_path / "cache", "first_repeat": False}  # So there is no second draw.
        requests = {
            index: case("doubled", fields=shared | fields, ledger=str(ledger))
            for index, fields in enumerate(changes)
        }
        for outcome in measure_cases("numpy", requests).values():
            assert_passed(outcome)
        return len(ledger.read_text().splitlines())

    return run


def test_repeats_and_thread_counts_share_a_reference_but_other_inputs_do_not(computations):
    assert computations({}, {}) == computations({"threads": 2}) == 1
    assert computations({"seed": 1}, {"batch_size": 2}, {"precision": "fp16"}) == 4


def test_all_precisions_of_a_built_in_problem_share_a_reference(tmp_path):
    gemm = {"problem": "gemm", "params": {"n": 16}, "reference_dir": tmp_path}
    for outcome in measure_cases("numpy", {p: gemm | {"precision": p} for p in ("fp64", "fp16")}).values():
        assert_passed(outcome)
    assert len(list(tmp_path.iterdir())) == 1


def test_a_damaged_reference_is_computed_again(computations, tmp_path):
    computations({})
    [path] = (tmp_path / "cache").iterdir()
    path.write_bytes(path.read_bytes()[:-20])
    assert computations({}, {}) == 2


def test_a_reference_for_other_inputs_is_not_used(computations, tmp_path):
    computations({}, {"seed": 1})
    first, second = (tmp_path / "cache").iterdir()
    first.write_bytes(second.read_bytes())
    assert computations({}, {"seed": 1}) == 3


def test_a_cache_that_cannot_be_written_loses_no_cell(computations, tmp_path):
    (tmp_path / "cache").touch()
    assert computations({}) >= 1
