"""No credential in a URL is printed or stored, and `${NAME}` supplies one."""

import gzip
import json
import sys
import tarfile
from base64 import b64encode

import pandas as pd
import pytest
from cli_support import QUICK, sweepstone, table
from hypothesis import given
from hypothesis import strategies as st
from project_support import PROBLEMS, SWEEP, Repository, serving, wheel_with
from run_support import measure_sweep

from sweepstone.errors import InputError, SweepstoneError
from sweepstone.sweep import plan_sweep
from sweepstone.system.redaction import redact
from sweepstone.system.url_variables import expanded

SECRET = "opensesame42"
WHEEL = "tally-1.0-py3-none-any.whl"
GEMM = "matrix: {framework: numpy, problem: gemm}\n"


@pytest.mark.parametrize(
    "place",
    [
        'environments: {mine: {base: numpy, requirements: "lib @ %s"}}',
        'project: "%s"',
        'commands: {get: [curl, "%s"]}',
        'commands: {get: {run: [ls], before: [sh, -c, "curl %s > x"]}}',
        'params: {gemm: {n: ["%s"]}}',
        '"%s": 1',
    ],
)
@pytest.mark.parametrize(
    ("url", "advice"),
    [
        (f"git+https://me:{SECRET}@example.org/lib@main", "git+https://${LOGIN}@example.org/lib@main"),
        (f"https://example.org/a.whl?v=2&access_token={SECRET}", "a.whl?v=2&access_token=${TOKEN}"),
    ],
)
def test_a_credential_is_refused_wherever_it_stands(refusal, place, url, advice):
    message = refusal(GEMM + place % url)
    assert message.startswith("s.yaml:2:") and advice in message and SECRET not in message


def test_a_credential_is_refused_in_options_and_problem_files(write):
    url = f"postgresql://me:{SECRET}@db/x"
    write("p.py", f"from sweepstone import Problem\nProblem('p', params={{'db': {url!r}}})")
    for sweep, options in [(None, {"param": url}), (url, {}), ({"problems": "p.py"}, {})]:
        with pytest.raises(InputError, match=r"postgresql://\$\{LOGIN\}@db/x") as raised:
            plan_sweep(sweep, **options)
        assert SECRET not in str(raised.value)


@pytest.mark.parametrize(
    "url",
    [
        "git+ssh://git@example.org/lib@main",
        "git+http://example.org:8080/lib@main",
        "http://localhost:{port}/@me?email=a@example.org&max_tokens=1000000&key=7",
        "https://me:${PASSWORD}@example.org/a.whl?token=${TOKEN}#sha256=0123456789",
        "https://${TOKEN}:x-oauth-basic@example.org",
        "https://me:$PASSWORD@example.org",
    ],
)
def test_what_is_no_credential_stays(url):
    assert redact(url) == url


@given(
    st.sampled_from(
        ["https://%s@h/x", "ftp://me:%s@h", "https://me:a/b@%s@h", "https://h?X-Amz-Signature=%s"]
    ),
    st.text("abcXYZ019-_.~%+=", max_size=20),
    st.text(max_size=10),
)
def test_redacted_json_is_json_without_the_secret(form, more, around):
    shown = redact(json.dumps([f"{around} {form % (SECRET + more)}", around]))
    assert SECRET not in shown and json.loads(shown)[1] == around and redact(shown) == shown


def test_a_value_is_escaped_and_a_script_keeps_its_own_variables(monkeypatch):
    monkeypatch.setenv("WHO", "me:p@ss/$(word)")
    monkeypatch.delenv("host", raising=False)
    script = "for host in a b; do curl https://%s@${host}/; done"
    assert expanded(script % "${WHO}") == script % "me:p%40ss%2F%24%28word%29"
    assert redact("wrong password p@ss/$(word)") == "wrong password [hidden]"
    with pytest.raises(SweepstoneError, match="the variable host is not set"):
        expanded("https://${host}/")


@pytest.fixture
def private(tmp_path, monkeypatch):
    """A wheel and a git repository, on a server that demands the login or the token."""
    served, repository = tmp_path / "served", Repository(tmp_path / "repository")
    repository.commit("First")
    repository.git("clone", "--quiet", "--bare", ".", served / "tally.git")
    repository.git("-C", served / "tally.git", "update-server-info")
    wheel_with(served / WHEEL, 7)
    # Their names do not mark them as secrets.
    monkeypatch.setenv("WHO", f"me:{SECRET}")
    monkeypatch.setenv("WORD", SECRET)
    monkeypatch.setenv("SWEEPSTONE_CACHE", str(tmp_path / "cache"))
    login = f"Basic {b64encode(f'me:{SECRET}'.encode()).decode()}"
    with serving(served, lambda r: r.headers["Authorization"] == login or r.path.endswith(SECRET)) as address:
        yield address


def leaks(*folders):
    def content(path):
        return pd.read_parquet(path).to_csv().encode() if path.suffix == ".parquet" else path.read_bytes()

    files = [path for folder in folders for path in folder.rglob("*") if path.is_file()]
    assert files
    return [path for path in files if SECRET.encode() in content(path)]


def needing(write, **requirements):
    write("bench.py", PROBLEMS)
    own = {name: {"base": "python", "requirements": f"tally @ {url}"} for name, url in requirements.items()}
    sweep = {"matrix": {"framework": [*own], "problem": "squares"}, "problems": "bench.py"}
    return write("sweep.yaml", json.dumps(sweep | {"environments": own}))


def units(cells):
    return [json.loads(metrics)["units"] for metrics in cells.metrics]


@pytest.mark.slow
def test_a_requirement_gets_its_token_and_an_unset_variable_is_named(private, write, tmp_path, monkeypatch):
    monkeypatch.setenv("WRONG", f"you:{SECRET}")
    monkeypatch.delenv("UNSET", raising=False)
    sweep = needing(
        write,
        token=f"http://{private}/{WHEEL}?t=${{WORD}}",
        unset=f"git+http://${{UNSET}}@{private}/tally.git",
        wrong=f"http://${{WRONG}}@{private}/{WHEEL}",
    )
    cells = measure_sweep(sweep, tmp_path / "results").set_index("framework")
    assert units(cells.loc[["token"]]) == [7]
    assert "the variable UNSET is not set" in cells.reason["unset"] and "401" in cells.reason["wrong"]
    assert not leaks(tmp_path / "results", tmp_path / "cache")


def test_commands_and_parameters_get_the_value_and_their_logs_do_not(private, write, tmp_path):
    get = "import sys, httpx; print(sys.argv); httpx.get(sys.argv[1], trust_env=False).raise_for_status()"
    url = f"http://{private}/{WHEEL}?t=${{WORD}}"
    write("p.py", "from sweepstone import Problem\n" + _ECHO)
    sweep = {
        "matrix": {"framework": "command", "problem": "get"},
        "include": {"framework": "numpy", "problem": "echo", "url": url},
        "commands": {"get": [sys.executable, "-c", get, url]},
        "problems": "p.py",
    }
    cells = measure_sweep(sweep, tmp_path / "results", runner="local").set_index("problem")
    assert list(cells.status) == ["ok", "ok"]
    assert json.loads(cells.params["echo"]) == {"url": url}
    assert json.loads(cells.metrics["echo"])["reversed"] == SECRET[::-1]
    assert not leaks(tmp_path / "results")


_ECHO = """
def seen(cell, url):
    print(url)
    return {"url": url, "reversed": url.rpartition("=")[2][::-1]}

Problem("echo", params={"url": ""}, metrics=seen).on("numpy")(lambda cell: lambda: cell.params["url"])
"""


def test_a_comment_and_a_file_with_a_credential_stay_out_of_the_store(write, tmp_path):
    write("settings.ini", f"url = https://me:{SECRET}@example.org")
    sweep = write("s.yaml", f"# was https://me:{SECRET}@example.org\n{GEMM}files: settings.ini")
    with pytest.warns(UserWarning, match="no copy of settings.ini"):
        measure_sweep(sweep, tmp_path / "results", runner="local", params={"n": 8})
    (kept,) = (tmp_path / "results/files").iterdir()
    assert kept.read_text().startswith("# was https://[hidden]@example.org\nmatrix")
    assert not leaks(tmp_path / "results")


@pytest.mark.slow
def test_run_rerun_and_report_with_a_private_repository(private, write, tmp_path, server, own_folders):
    url = f"http://${{WHO}}@{private}/tally.git"
    write("project.yaml", SWEEP.replace("project: .", f"project: {url}"))
    done = [sweepstone("run", sweep, *QUICK) for sweep in (needing(write, mine=f"git+{url}"), "project.yaml")]
    first = table(tmp_path / "results").query("framework == 'mine'").iloc[0]
    done += [sweepstone("rerun", first.run_id, first.cell_id), sweepstone("report", "-o", "results/r.html")]
    assert units(table(tmp_path / "results")) == [100] * 3
    assert not any(SECRET in each.stdout + each.stderr for each in done)
    assert not leaks(tmp_path / "results", tmp_path / "cache", own_folders)


@pytest.mark.slow
@pytest.mark.docker
def test_an_image_has_no_credential_in_any_layer(private, write, tmp_path):
    import docker

    sweep = needing(write, mine=f"git+http://${{WHO}}@{private}/tally.git@main")
    cells = measure_sweep(sweep, tmp_path / "results", runner="docker")
    image = docker.from_env(timeout=600).images.get(cells.image_id.iloc[0])
    try:
        assert units(cells) == [100] and not leaks(tmp_path / "results")
        with (tmp_path / "image.tar").open("w+b") as saved:
            saved.writelines(image.save())
            saved.seek(0)
            with tarfile.open(fileobj=saved) as archive:
                for part in filter(tarfile.TarInfo.isfile, archive):
                    data = archive.extractfile(part).read()
                    assert SECRET.encode() not in (gzip.decompress(data) if data[:2] == b"\x1f\x8b" else data)
    finally:
        (tmp_path / "image.tar").unlink(missing_ok=True)
        image.remove(force=True)
