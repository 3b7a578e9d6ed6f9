import io
import os
import secrets
from datetime import UTC, datetime

import cli_support
import pytest
from cli_support import QUICK, api
from history_support import sweepstone
from run_support import measure_sweep

from sweepstone.doctor.pruning import outdated_images
from sweepstone.environments.engine import engine
from sweepstone.environments.images import Recipe, ensure_image
from sweepstone.environments.locks import Lock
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


@pytest.mark.slow
def test_records_are_listed_by_name_and_another_teams_stay(tmp_path, server):
    theirs = []
    for name in ("sweep", "shard", "nightly"):
        flow = api(server, "/flows/", {"name": name})["id"]
        deployment = api(server, "/deployments/", {"name": "theirs", "flow_id": flow, "entrypoint": "a.py:f"})
        ended = {"name": f"their {name}", "state": {"type": "COMPLETED"}}
        theirs.append(api(server, "/flow_runs/", ended | {"flow_id": flow})["id"])
        theirs.append(api(server, f"/deployments/{deployment['id']}/create_flow_run", ended)["id"])
    cli_support.write(
        tmp_path, sweep_yaml='name: theirs\nmatrix: {framework: command, problem: a}\ncommands: {a: ["true"]}'
    )
    cli_support.sweepstone("run", "sweep.yaml", *QUICK, cwd=tmp_path)
    run_id = Store(tmp_path / "results").resolve().run_id

    printed = cli_support.sweepstone("prune", "records", "--older-than=0", "--yes", cwd=tmp_path).stdout
    assert f"theirs {run_id}" in printed and "their sweep" not in printed
    assert not api(server, "/flow_runs/count", {"flow_runs": {"name": {"like_": run_id}}})
    assert api(server, "/flow_runs/count", {"flow_runs": {"id": {"any_": theirs}}}) == 6
    assert "did not make" in cli_support.sweepstone("deploy", "sweep.yaml", cwd=tmp_path, expect=1).stderr


@pytest.mark.docker
@pytest.mark.slow
def test_an_image_that_a_user_built_on_one_of_ours_stays():
    ours = Recipe(Lock.of("numpy"), requirements=[f"numpy!=0.{secrets.randbits(64)}"])
    theirs = f"sweepstone-mine:{secrets.token_hex(6)}"
    dockerfile = io.BytesIO(f"FROM {ensure_image(ours)}\nENV MINE=1".encode())
    with engine() as client:
        client.images.build(fileobj=dockerfile, tag=theirs, rm=True)
        try:
            names = [image.name for image in outdated_images(datetime.now(UTC))]
        finally:
            client.images.remove(theirs)
    assert ours.tag in names and theirs not in names
