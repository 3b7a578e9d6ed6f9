from history_support import add_run, cell, sweepstone

JAX = {"framework": "jax", "variant": "jit"}


def answer(path, capsys, rows):
    add_run(path, rows)
    return sweepstone(capsys, "results", "--store", path)[1].split("\n\n")[0]


def test_the_fastest_precision_is_picked_and_its_price_is_named(tmp_path, capsys):
    rows = [
        cell(0.01, precision="bf16", check_error=4e-3, peak_host_bytes=2**30),
        cell(0.0101, precision="bf16", check_error=4e-3, **JAX),
        cell(0.02, check_error=1e-7, peak_host_bytes=2**30),
        cell(0.001, n=2, status="wrong", reason="off by 3"),
    ]
    assert answer(tmp_path, capsys, rows).splitlines() == [
        "For work, pick torch bf16: 10.0 ms, 2.00× ±2.9% as fast as torch fp32.",
        "  It ties with jax bf16.",
        "  Its cost: memory 1.00 GiB, error 4.0e-03.",
        "  For less error: torch fp32 has 1.0e-07, and takes 2.00× ±2.9% as long.",
    ]


def test_a_checked_result_goes_before_a_faster_one_that_is_not(tmp_path, capsys):
    text = answer(tmp_path, capsys, [cell(0.02), cell(0.01, check="unchecked", **JAX)])
    assert "pick torch" in text and "Faster, but not checked: jax." in text


def test_only_equal_work_is_compared_and_another_winner_is_named(tmp_path, capsys):
    rows = [cell(n * 0.01, n=n) for n in (1, 2, 3)] + [cell(0.015 + n / 1000, n=n, **JAX) for n in (1, 2, 3)]
    text = answer(tmp_path, capsys, [*rows, cell(1e-6, n=4)])
    assert text.startswith("For work, pick jax: 18.0 ms at n=3, 1.67×")
    assert "first in 2 of 3 cases" in text and "torch comes first at n=1." in text


def test_streams_are_ranked_by_throughput_and_latency_is_the_trade(tmp_path, capsys):
    rows = [cell(0.01, threads=2, items_per_s=100.0), cell(0.016, streams=2, items_per_s=125.0)]
    text = answer(tmp_path, capsys, rows)
    assert "pick torch, 1 thread, 2 streams: 16.0 ms a call, 1.25× ±2.9% the throughput of" in text
    assert "Least latency: torch, 2 threads, 1 stream, with 100 items/s and 10.0 ms a call." in text


def test_a_cell_with_no_rival_gets_no_answer(tmp_path, capsys):
    assert "pick" not in answer(tmp_path, capsys, [cell(), cell(n=2)])
