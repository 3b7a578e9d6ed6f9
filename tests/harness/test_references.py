import pytest
from cases_support import case, measure_cases
from harness_support import assert_passed


@pytest.fixture
def computations(tmp_path):
    """Measures cells that share a cache, and returns how often the reference has been computed so far."""
    ledger = tmp_path / "ledger"

    def run(*changes):
        requests = {
            index: case("doubled", fields={"reference_dir": tmp_path / "cache", **fields}, ledger=str(ledger))
            for index, fields in enumerate(changes)
        }
        for outcome in measure_cases("numpy", requests).values():
            assert_passed(outcome)
        return len(ledger.read_text().splitlines())

    return run


def test_precisions_and_repeats_share_a_reference_but_seeds_and_batch_sizes_do_not(computations):
    assert computations({}, {}, {"precision": "fp64"}, {"precision": "fp16"}) == 1
    assert computations({"seed": 1}, {"batch_size": 2}) == 3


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
