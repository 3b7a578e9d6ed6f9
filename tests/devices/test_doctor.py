"""`sweepstone doctor` on hosts that the tests make up, with their own Docker engine and Prefect server."""

import base64
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest
from nvml_support import simulate_gpus, simulate_rapl

from sweepstone.doctor import server, storage
from sweepstone.environments.images import Recipe
from sweepstone.environments.locks import Lock

LOGIN = "admin:a-long-password"


class Services(BaseHTTPRequestHandler):
    """What doctor asks of a Docker engine without a GPU runtime, and of a Prefect server with a password."""

    def do_GET(self):
        path, status, kind = self.path.partition("?")[0].removeprefix("/v1.47"), 200, "application/json"
        answers = {
            "/version": {"ApiVersion": "1.47"},
            "/info": {"ServerVersion": "28.0.1", "Runtimes": {"runc": {}}},
            "/images/json": [{"RepoTags": [Recipe(Lock.of("numpy")).tag]}, {"RepoTags": None}],
            "/api/hello": "hello",
        }
        if path not in answers:
            kind = "text/html"
        elif path == "/api/hello":
            status = (
                200
                if self.headers["Authorization"] == f"Basic {base64.b64encode(LOGIN.encode()).decode()}"
                else 401
            )
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(json.dumps(answers.get(path)).encode())

    def log_message(self, *arguments):
        pass


@pytest.fixture
def address():
    with ThreadingHTTPServer(("127.0.0.1", 0), Services) as services:
        threading.Thread(target=services.serve_forever, args=(0.02,)).start()
        yield f"127.0.0.1:{services.server_port}"
        services.shutdown()


@pytest.fixture
def doctor(tmp_path):
    def run(*arguments, **variables):
        inherited = {
            k: v for k, v in os.environ.items() if not k.startswith(("PREFECT_API", "DOCKER", "CUDA"))
        }
        own = {f"SWEEPSTONE_{name}": str(tmp_path / name) for name in ("CACHE", "HOME", "STORE", "RAPL_DIR")}
        own |= {"DOCKER_HOST": f"unix://{tmp_path}/none", "PYTHONPROFILEIMPORTTIME": "1", "no_proxy": "*"}
        command = [Path(sys.executable).with_name("sweepstone"), "doctor", *arguments]
        done = subprocess.run(command, env=inherited | own | variables, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        assert not [line for line in done.stderr.splitlines() if line.endswith("| prefect")]
        return done.stdout

    return run


def by_topic(text):
    findings = {finding["topic"]: SimpleNamespace(**finding) for finding in json.loads(text)}
    assert all(bool(finding.fix) == (finding.status != "ok") for finding in findings.values())
    return findings


def test_a_bare_host_is_told_what_it_lacks_and_nothing_is_created(doctor, tmp_path):
    text = doctor("--store", tmp_path / "[bold]results")
    for phrase in ("Python", "no RAPL", "engine is not running", "Fix: Start it", "built: none", "temporary"):
        assert phrase in text
    assert "[bold]results" in text
    assert list(tmp_path.iterdir()) == []


def test_each_gpu_is_reported_with_its_own_trouble(doctor, tmp_path, address):
    gpus = simulate_gpus(tmp_path, 6)
    gpus[1].set(processes=os.getpid(), clock_events=0x20)
    gpus[2].fail("stuck")
    gpus[3].fail("no_counter", "no_power")
    gpus[3].set(capability=6)
    gpus[5].fail("lost")
    variables = gpus.variables | {
        "CUDA_VISIBLE_DEVICES": ",".join(gpu.uuid for gpu in gpus[:4]),
        "DOCKER_HOST": f"tcp://{address}",
    }
    with simulate_rapl(tmp_path, {"intel-rapl:0": ("package-0", 60)}) as rapl:
        found = by_topic(doctor("--format", "json", **variables, **rapl))
    expected = {
        "GPU 0": ("ok", gpus[0].uuid),
        "GPU 0 energy": ("ok", "nvml counter"),
        "GPU 0 processes": ("ok", "none"),
        "GPU 1 processes": ("problem", f"pid {os.getpid()}"),
        "GPU 1 clock": ("problem", "temperature"),
        "GPU 2 energy": ("problem", "did not move"),
        "GPU 3": ("problem", "compute capability 6.0"),
        "GPU 3 energy": ("absent", "neither energy nor power"),
        "GPU 4": ("absent", "hidden by CUDA_VISIBLE_DEVICES"),
        "GPU 5": ("problem", "does not answer"),
        "CPU energy": ("ok", "rapl"),
        "Docker": ("ok", "28.0.1"),
    }
    for topic, (status, phrase) in expected.items():
        assert (found[topic].status, phrase in found[topic].detail) == (status, True), found[topic]
    has_hook = shutil.which("nvidia-container-runtime-hook")
    assert found["Docker GPU runtime"].status == ("ok" if has_hook else "problem")


@pytest.mark.slow
def test_an_old_or_broken_driver_is_a_problem(doctor, tmp_path, address):
    gpus = simulate_gpus(tmp_path, faults=["no_permission"])
    gpus[0].set(driver="535.104.05")
    assert "cuda12" in by_topic(doctor("--format", "json", **gpus.variables))["GPU 0"].detail
    gpus[0].set(driver="470.256.02")
    found = by_topic(doctor("--format", "json", **gpus.variables))["GPU 0"]
    assert "need 525" in found.detail and found.fix.startswith("Install a newer one")
    gpus[0].fail("no_driver")
    found = by_topic(doctor("--format", "json", **gpus.variables, DOCKER_HOST=f"tcp://{address}"))
    assert (found["GPU"].status, found["Docker GPU runtime"].status) == ("problem", "ok")
    assert found["Images"].detail.startswith("built: numpy; not yet:")


@pytest.mark.parametrize(
    ("url", "login", "status", "phrase"),
    [
        ("http://{address}/api/", LOGIN, "ok", "/api"),
        ("http://{address}/api", "", "problem", "does not let this user in"),
        ("http://{address}", LOGIN, "problem", "is not Prefect's API"),
        ("http://{closed}/api", LOGIN, "problem", "does not answer"),
        ("{address}/api", LOGIN, "problem", "not an HTTP address"),
        (f"http://{LOGIN}@[/api", "", "problem", "[hidden]"),
    ],
)
def test_the_prefect_server_is_asked_and_no_password_is_shown(
    monkeypatch, address, url, login, status, phrase
):
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        closed = f"127.0.0.1:{unanswered.getsockname()[1]}"
        monkeypatch.setenv("PREFECT_API_URL", url.format(address=address, closed=closed))
        monkeypatch.setenv("PREFECT_API_AUTH_STRING", login)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.delenv("PREFECT_API_KEY", raising=False)
        [finding] = server.prefect_server()
    assert (finding.status, phrase in finding.detail) == (status, True), finding
    assert "a-long-password" not in repr(finding)


def test_a_full_disk_and_a_store_that_is_a_file_are_problems(tmp_path, monkeypatch):
    monkeypatch.setenv("SWEEPSTONE_CACHE", str(tmp_path / "not" / "made" / "yet"))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=2e9))
    assert [finding.status for finding in storage.folders(tmp_path / "results")] == ["problem", "ok"]
    (tmp_path / "results").touch()
    assert "not a folder" in storage.folders(tmp_path / "results")[1].detail
