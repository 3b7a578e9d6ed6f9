from xml.etree import ElementTree

import pytest
from history_support import add_run, cell, sweepstone

JAX = {"framework": "jax", "variant": "jit"}
RUNS = {
    "bars": [cell(0.01), cell(0.025, **JAX), cell(precision="bf16", status="oom", reason="too large")],
    "scaling": [cell(n * n * 1e-6 * f, n=n, **own) for n in (8, 64, 512) for f, own in ((1, {}), (2, JAX))],
    "phases": [cell(0.01, phases={"forward": 0.003, "backward": 0.006}, **own) for own in ({}, JAX)],
    "trade-off": [cell(0.01), cell(0.016, streams=2)],
}
TEXTS = {
    "bars": ["jax fp32", "25.0 ms  2.50× ±2.9%", "oom"],
    "scaling": ["n (log scale)", "time (log scale)", "512", "jax"],
    "phases": ["forward", "backward", "in no phase"],
    "trade-off": ["latency of a call", "calls/s", "torch, 2 streams"],
}


@pytest.fixture
def plot(tmp_path, capsys):
    def drawn(*options, code=0):
        path = tmp_path / "figure.svg"
        status, out, err = sweepstone(capsys, "plot", "--store", tmp_path, "-o", path, *options)
        assert status == code, err
        return (
            err if code else [out, *(text.strip() for text in ElementTree.parse(path).getroot().itertext())]
        )

    return drawn


@pytest.mark.parametrize("kind", RUNS)
def test_the_kind_follows_from_what_varies(tmp_path, plot, kind):
    add_run(tmp_path, RUNS[kind])
    said, *texts = plot()
    assert f"({kind})" in said
    assert set(TEXTS[kind]) <= set(texts)


def test_a_history_needs_two_runs(tmp_path, plot):
    add_run(tmp_path, RUNS["bars"])
    assert "no chosen cell has an earlier measurement" in plot("--kind", "History", code=2)
    add_run(tmp_path, RUNS["bars"])
    texts = plot("--kind", "history", "--method")
    assert "jax" in texts and any("Test CPU with 1 thread" in text for text in texts)


@pytest.mark.parametrize(("name", "start"), [("a.PDF", b"%PDF"), ("a.png", b"\x89PNG")])
def test_the_ending_chooses_the_file_type(tmp_path, capsys, name, start):
    add_run(tmp_path, RUNS["bars"])
    assert sweepstone(capsys, "plot", "--store", tmp_path, "-o", tmp_path / name)[0] == 0
    assert (tmp_path / name).read_bytes().startswith(start)


def test_users_text_stays_text(tmp_path, plot):
    names = [r"_$\frac{1}$", "<b>&"]
    add_run(tmp_path, [cell(n / 100, n=n, framework=name) for name in names for n in (1, 2, 4)])
    assert set(names) <= set(plot())


def test_too_many_panels_are_refused_with_the_axes_to_choose_along(tmp_path, plot):
    add_run(tmp_path, [cell(n=n) for n in range(1, 20)])
    assert "--where, along n" in plot("--kind", "bars", code=2)
    assert "no chosen cell marks a phase" in plot("--kind", "phases", code=2)
