"""A real S3 server. Each host has a home folder of its own."""

import json
import signal
import time

import pyarrow.parquet as pq
import pytest
from cli_support import Background, sweepstone, write
from cluster_support import ObjectServer
from fleet_support import write_naps

STORE = ("--store", "s3://lab/team/results")


@pytest.fixture
def bucket(tmp_path):
    with ObjectServer(tmp_path / "weed") as server:
        server.start()
        yield server


def host(bucket, tmp_path, name):
    return {"cwd": tmp_path, "env": bucket.variables | {"SWEEPSTONE_HOME": tmp_path / name}}


def in_bucket(bucket, name="cells"):
    return pq.read_table(f"lab/team/results/{name}", filesystem=bucket.files).to_pandas()


@pytest.mark.slow
def test_a_sweep_arrives_whole_although_the_server_was_stopped_for_a_minute(tmp_path, server, bucket):
    write_naps(tmp_path, 30, nap_s=1)
    with Background("run", "sweep.yaml", "--runner=local", *STORE, **host(bucket, tmp_path, "a")) as run:
        run.wait_for("[12/30]")
        bucket.close()
        time.sleep(60)
        bucket.start()
        run.finish()
    cells = in_bucket(bucket)
    assert (
        list(cells.status) == ["ok"] * 30
        and cells.cell_id.is_unique
        and "is sent when it is back" in run.output
    )
    assert len(in_bucket(bucket, "samples")) == 60
    other = host(bucket, tmp_path, "b")
    assert len(json.loads(sweepstone("results", "--format=json", *STORE, **other).stdout)) == 30
    for command in (["check"], ["status"], ["report"], ["rerun", "latest", cells.cell_id[0]], ["compare"]):
        sweepstone(*command, *STORE, **other)
    assert "Removed 2" in sweepstone("prune", "logs", "--older-than=0", "--yes", *STORE, **other).stdout
    assert len(in_bucket(bucket)) == 31


@pytest.mark.slow
def test_two_writers_lose_nothing_and_one_resumes_the_others_run(tmp_path, server, bucket):
    a, b = (host(bucket, tmp_path, name) for name in "ab")
    header = "framework,problem,started_at,time_s\n"
    write(
        tmp_path,
        z_csv=f"{header}z,p,2026-01-04,1",
        a_csv=f"{header}a,p,2026-01-05,1",
        b_csv=f"{header}b,p,2026-01-05,2",
    )
    for each in (a, b):
        sweepstone("import", "z.csv", *STORE, **each)
    bucket.close()
    for name, each in (("a.csv", a), ("b.csv", b)):  # Neither sees the other's run of that day.
        sweepstone("import", name, *STORE, **each)
    bucket.start()
    for each in (a, b):
        sweepstone("status", *STORE, **each)
    assert sorted(in_bucket(bucket).framework) == ["a", "b", "z"]

    (hold := tmp_path / "hold").touch()
    write_naps(tmp_path, 3, nap_s=0, hold=hold)
    with Background("run", "sweep.yaml", "--runner=local", *STORE, **a) as run:
        run.wait_for("[1/3]").process.send_signal(signal.SIGINT)
        run.finish(130)
    hold.unlink()
    sweepstone("run", "--resume=latest", *STORE, **b)
    assert "3 ok" in sweepstone("results", *STORE, **a).stdout
    assert list(in_bucket(bucket).query("sweep == 'naps'").status) == ["ok"] * 3
    assert "no such bucket" in sweepstone("results", "--store=s3://lav", **a, expect=1).stderr


def test_another_kind_of_url_is_refused(tmp_path):
    assert "s3://bucket/path" in sweepstone("results", "--store=gs://a/b", cwd=tmp_path, expect=2).stderr
    assert not list(tmp_path.iterdir())
