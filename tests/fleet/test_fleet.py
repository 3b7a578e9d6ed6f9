"""One server as `up` starts it by default, and two workers."""

import json
import random
import shlex
import signal
import stat
import threading
import urllib.error
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, HTTPServer

import httpx
import pytest
from cli_support import QUICK, alive, stored_count, sweepstone, table, wait_until, write
from fleet_support import Answering, Fleet, assert_each_cell_once, write_naps
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from sweepstone.devices.cores import cpu_device


@pytest.fixture(scope="module")
def fleet(tmp_path_factory):
    with Fleet(tmp_path_factory.mktemp("fleet")) as fleet:
        fleet.proxy = fleet.enter_context(Answering(502))
        # The server is at 127.0.0.1. The other name is for a notification, which does follow these.
        fleet.variables = fleet.proxy.as_proxy | dict.fromkeys(("NO_PROXY", "no_proxy"), "localhost")
        fleet.up("--no-worker")
        fleet.pair = fleet.workers("pair")
        yield fleet


def cell_processes(workers):
    return [p for worker in workers for p in alive(worker.family()) if "sweepstone.harness" in p.cmdline()]


@pytest.mark.slow
def test_two_workers_share_a_run_and_large_files_travel(fleet):
    folder = fleet.folder / "launcher"
    write_naps(folder, 8, nap_s=2, data=random.Random(0).randbytes(1_500_000))
    run = fleet.start("launcher", "run", "sweep.yaml", "--pool=pair")
    run.finish()
    assert "[8/8]" in run.output and "8 ok" in run.output
    cells = assert_each_cell_once(folder / "results", 8)
    assert set(cells.worker) == {"pair-1", "pair-2"}
    assert "data: 1500000" in (folder / "results" / cells.log[0]).read_text()
    assert not [a for a in fleet.api("/artifacts/filter", {}) if cells.run_id[0] in a["type"]]
    stored = b"".join(path.read_bytes() for path in (folder / "results").rglob("*") if path.is_file())
    assert fleet.auth.encode() not in stored + fleet.server.output.encode()
    assert not fleet.proxy.asked


@pytest.mark.slow
def test_a_pool_without_a_worker_is_reported_at_once(fleet, tmp_path):
    arguments = ("run", "--framework=numpy", "--problem=gemm", "--pool=empty")
    assert "no live worker" in sweepstone(*arguments, cwd=tmp_path, env=fleet.host("x"), expect=1).stderr


@pytest.mark.parametrize("in_its_store", [False, True])
@pytest.mark.slow
def test_a_local_run_finds_the_server_of_up_and_offers_its_report(fleet, tmp_path, in_its_store):
    here = fleet.host("up", PREFECT_API_URL=None, PREFECT_API_AUTH_STRING=None)
    store = fleet.store if in_its_store else tmp_path / "my results"
    arguments = ("--framework=numpy", "--problem=gemm", "--param=n=8", *QUICK, f"--store={store}")
    sweepstone("run", *arguments, cwd=tmp_path, env=here)
    run_id = table(store).query("problem == 'gemm'").run_id.max()
    (run,) = fleet.flow_runs(name={"like_": run_id})
    assert run["state_type"] == "COMPLETED"
    artifacts = fleet.api("/artifacts/filter", {"flow_runs": {"id": {"any_": [run["id"]]}}})
    (markdown,) = (artifact["data"] for artifact in artifacts if artifact["key"])
    assert f"    sweepstone report {run_id} --store {shlex.quote(str(store))}" in markdown
    assert any(f"(/report/{run_id})" in str(artifact["data"]) for artifact in artifacts) == in_its_store


def test_the_server_refuses_strangers_and_other_sites(fleet):
    assert isinstance(fleet.api("/flows/count", {}, headers={"Origin": fleet.address}), int)
    with pytest.raises(urllib.error.HTTPError, match="403"):
        fleet.api("/flows/count", {}, headers={"Origin": "http://127.0.0.1:1"})
    stranger = fleet.host("x", PREFECT_API_AUTH_STRING=None)
    assert "PREFECT_API_AUTH_STRING" in sweepstone("deploy", "quickstart", env=stranger, expect=1).stderr


def test_up_makes_a_password_that_only_its_owner_can_read(fleet):
    file = fleet.folder / "up/home/password"
    assert f"Log in to the UI with the line in {file}" in " ".join(fleet.server.output.split())
    assert len(fleet.auth) > 30 and fleet.auth not in fleet.server.output
    holders = [p for p in file.parent.rglob("*") if p.is_file() and fleet.auth.encode() in p.read_bytes()]
    assert file in holders and {stat.S_IMODE(path.stat().st_mode) for path in holders} == {0o600}
    assert not any(fleet.auth in " ".join(process.cmdline()) for process in alive(fleet.server.family()))
    for url in (None, f"http://localhost:{fleet.port}/api/"):
        owner = fleet.host("up", PREFECT_API_URL=url, PREFECT_API_AUTH_STRING=None)
        assert "pair-1" in sweepstone("status", env=owner, cwd=fleet.folder).stdout


def test_the_password_of_up_goes_to_no_other_server(fleet):
    with Answering(401) as other:
        owner = fleet.host("up", PREFECT_API_URL=f"{other.url}/api", PREFECT_API_AUTH_STRING=None)
        sweepstone("status", env=owner, cwd=fleet.folder, expect=1)
    assert other.asked and not any(headers["Authorization"] for _, headers in other.asked)


def test_reports_and_websockets_need_the_password_too(fleet):
    with httpx.Client(base_url=fleet.address, trust_env=False, timeout=60) as client:
        for path in ("/report/none", "/api/report/none", "/api/admin/settings"):
            assert client.get(path).status_code == 401
        assert client.get("/report/none", auth=tuple(fleet.auth.split(":"))).status_code == 404

    def answer(path, password):
        with connect(
            f"ws://127.0.0.1:{fleet.port}/api/{path}", subprotocols=["prefect"], proxy=None
        ) as socket:
            socket.send(json.dumps({"type": "auth", "token": password}))
            return json.loads(socket.recv(60))["type"]

    for path in ("events/in", "events/out", "logs/out"):
        assert answer(path, fleet.auth) == "auth_success"
        with suppress(WebSocketException):
            assert answer(path, "") == "auth_failure"


def test_launches_at_one_moment_all_succeed_for_a_client_that_never_retries(fleet):
    """As the UI is. Without `RetryWhenBusy`, SQLite turns some away."""
    flow = fleet.api("/flows/", {"name": "crowd"})["id"]
    deployment = fleet.api("/deployments/", {"name": "crowd", "flow_id": flow})["id"]
    login = tuple(fleet.auth.split(":"))
    with httpx.Client(base_url=f"{fleet.address}/api", auth=login, trust_env=False, timeout=120) as client:

        def launch_and_cancel(_):
            created = client.post(f"/deployments/{deployment}/create_flow_run", json={}).raise_for_status()
            state = {"state": {"type": "CANCELLED"}}
            return client.post(f"/flow_runs/{created.json()['id']}/set_state", json=state).status_code

        with ThreadPoolExecutor(5) as pool:
            assert set(pool.map(launch_and_cancel, range(15))) == {201}


@pytest.mark.parametrize("how", ["ui", "ctrl-c", "cancel"])
@pytest.mark.slow
def test_cancelling_stops_the_shards(fleet, how):
    write_naps(fleet.folder / how, 4, nap_s=1000)
    run = fleet.start(how, "run", "sweep.yaml", "--pool=pair")
    wait_until(lambda: len(cell_processes(fleet.pair)) == 4, explain=lambda: run.output)
    family = [process for worker in fleet.pair for process in worker.family()]
    if how == "ui":
        (launched,) = fleet.flow_runs(name={"like_": "naps"}, state={"type": {"any_": ["RUNNING"]}})
        assert launched["deployment_id"], "the UI would not let it be cancelled"
        fleet.api(f"/flow_runs/{launched['id']}/set_state", {"state": {"type": "CANCELLING"}})
    elif how == "cancel":
        found = json.loads(
            sweepstone("status", "--format=json", env=fleet.host("x"), cwd=fleet.folder).stdout
        )
        assert [entry["running"] for entry in found if entry["kind"] == "queue"] == [2]
        run_id = next(entry["name"] for entry in found if entry["kind"] == "flow run").split()[1]
        sweepstone("cancel", run_id, env=fleet.host("x"), cwd=fleet.folder)
    else:
        run.process.send_signal(signal.SIGINT)
    wait_until(lambda: not alive(family), 30, lambda: [process.cmdline() for process in alive(family)])
    run.finish(130)
    cells = table(fleet.folder / how / "results")
    assert list(cells.status) == ["cancelled"] * 4
    assert {shard["state_type"] for shard in fleet.flow_runs(tags={"all_": [f"run:{cells.run_id[0]}"]})} == {
        "CANCELLED"
    }
    assert fleet.flow_runs(name={"like_": cells.run_id[0]})[0]["state_type"] == "CANCELLED"


@pytest.mark.slow
def test_a_night_confirms_a_regression_publishes_it_and_notifies(fleet, tmp_path, inbox):
    """Its history is imported, at a tenth of the time that the cell takes now."""
    url, received = inbox
    sweep = """
        name: watched
        matrix: {framework: command, problem: nap}
        commands: {nap: [sleep, "0.2"]}
        measure: {repeats: 2, warmup: 0, samples: 1}
        notify: custom-webhook/lab
    """
    nights = "".join(f"command,nap,1,fp32,2026-01-{day:02},0.020{day % 3}\n" for day in range(1, 13))
    write(
        tmp_path,
        sweep_yaml=sweep,
        history_csv=f"framework,problem,batch_size,precision,started_at,time_s\n{nights}",
    )
    hardware = f"--set=device_name={cpu_device().name}"
    sweepstone("import", tmp_path / "history.csv", hardware, "--store", fleet.store)
    block_type = fleet.api("/block_types/slug/custom-webhook")["id"]
    schema = fleet.api("/block_schemas/filter", {"block_schemas": {"block_type_id": {"any_": [block_type]}}})[
        0
    ]["id"]
    data = {"name": "lab", "url": url, "json_data": {"text": "{{subject}}"}}
    fleet.api(
        "/block_documents/",
        {"name": "lab", "block_type_id": block_type, "block_schema_id": schema, "data": data},
    )

    assert "on the pool pair" in sweepstone("deploy", "sweep.yaml", cwd=tmp_path, env=fleet.host("x")).stdout
    deployment = fleet.api("/deployments/name/nightly/watched")["id"]
    first = fleet.api(f"/deployments/{deployment}/create_flow_run", {})["id"]
    wait_until(lambda: fleet.api(f"/flow_runs/{first}")["state_type"] != "SCHEDULED")
    overlapping = fleet.wait_for_end(fleet.api(f"/deployments/{deployment}/create_flow_run", {})["id"])
    assert (overlapping["state_name"], overlapping["state"]["message"]) == (
        "Missed",
        "the run before it is still going",
    )

    night = fleet.wait_for_end(first)
    assert night["state_name"] == "Regressed", night["state"]["message"]
    assert "regression" in fleet.api("/artifacts/findings-watched/latest")["data"].lower()
    assert len(received) == 1 and b"1 regression" in received[0]
    wait_until(
        lambda: fleet.api("/events/filter", {"filter": {"event": {"name": ["sweepstone.check.alert"]}}})[
            "total"
        ]
    )
    assert (fleet.store / "report.html").stat().st_size > 100_000
    sweepstone("check", "--store", fleet.store, expect=1)


@pytest.mark.slow
def test_deploying_again_keeps_a_schedule_and_its_pause(fleet, tmp_path):
    write_naps(tmp_path, 1, nap_s=0)

    def command(*words):
        return sweepstone(*words, cwd=tmp_path, env=fleet.host("x")).stdout

    command("deploy", "sweep.yaml", "--cron=0 2 1 1 *")
    assert "paused" in command("schedules", "pause", "naps")
    assert "on its earlier schedule. It is still paused" in command("deploy", "sweep.yaml")
    found = json.loads(command("status", "--format=json"))
    assert [(e["cron"], e["state"]) for e in found if e["kind"] == "schedule"] == [("0 2 1 1 *", "paused")]
    assert {entry["name"] for entry in found if entry["kind"] == "worker"} == {"pair-1", "pair-2"}
    assert command("schedules", "delete", "naps") == "No schedules.\n"


@pytest.mark.slow
def test_a_killed_launchers_run_is_marked_crashed_and_old_records_are_pruned(fleet):
    write_naps(folder := fleet.folder / "killed", 1, nap_s=1000)
    run = fleet.start("killed", "run", "sweep.yaml", "--runner=local")
    (launched,) = wait_until(
        lambda: fleet.flow_runs(name={"like_": "naps"}, state={"type": {"any_": ["RUNNING"]}})
    )
    wait_until(
        lambda: (
            cell_processes([run])
            and fleet.api("/artifacts/count", {"flow_runs": {"id": {"any_": [launched["id"]]}}})
        )
    )
    run.process.kill()
    assert "--resume" in fleet.wait_for_end(launched["id"])["state"]["message"]
    assert "--resume" in sweepstone("status", cwd=folder, env=fleet.host("killed")).stdout
    sweepstone("prune", "records", "--older-than=0", "--yes", cwd=folder, env=fleet.host("killed"))
    assert not fleet.flow_runs(id={"any_": [launched["id"]]})


@pytest.fixture
def inbox():
    received = []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            received.append(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://localhost:{server.server_port}/", received
        server.shutdown()


@pytest.mark.slow
def test_a_killed_workers_cells_move_to_the_other(fleet):
    """It comes last: it leaves the pool with one worker."""
    hold = fleet.folder / "hold"
    hold.touch()
    write_naps(fleet.folder / "survivor", 8, nap_s=0, hold=hold)
    store = fleet.folder / "survivor" / "results"
    run = fleet.start("survivor", "run", "sweep.yaml", "--pool=pair")
    wait_until(
        lambda: stored_count(store) and "pair-1" in set(table(store).worker), explain=lambda: run.output
    )
    family = fleet.pair[0].family()
    fleet.pair[0].process.kill()
    wait_until(lambda: not alive(family), 60)
    hold.unlink()
    run.finish()
    assert "will run again" in run.output
    assert set(assert_each_cell_once(store, 8).worker) == {"pair-1", "pair-2"}
