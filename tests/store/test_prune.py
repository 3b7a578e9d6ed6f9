import os

from history_support import sweepstone
from run_support import measure_sweep

from sweepstone.store import Store


def test_prune_shows_first_and_removes_only_old_logs_and_environments(tmp_path, capsys, monkeypatch):
    monkeypatch.setenv("SWEEPSTONE_CACHE", str(tmp_path / "cache"))
    store = tmp_path / "results"
    sweep = {"matrix": {"framework": "command", "problem": "a"}, "commands": {"a": ["echo", "a"]}}
    (cell,) = measure_sweep(sweep, store, runner="local").itertuples()
    old, new = (tmp_path / "cache/venvs" / name for name in ("old", "new"))
    for folder in (old, new):
        folder.mkdir(parents=True)
        (folder / "sweepstone-ready").touch()
    os.utime(old / "sweepstone-ready", (0, 0))
    results = {name: Store(store).table(name) for name in ("cells", "samples")}

    def prune(*words):
        return sweepstone(capsys, "prune", *words, "--store", store)[1]

    assert cell.run_id in prune("logs", "environments", "--older-than=0") and (store / cell.log).exists()
    assert "Removed 1" in prune("logs", "environments", "--yes")
    assert (old.exists(), new.exists(), (store / cell.log).exists()) == (False, True, True)
    prune("logs", "--older-than=0", "--yes")
    assert not (store / cell.log).exists() and results == {name: Store(store).table(name) for name in results}
