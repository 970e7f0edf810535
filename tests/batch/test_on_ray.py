"""`batch --ray`, on a real Ray that keeps to loopback."""

import json
import os
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import psutil
import pytest

from tests.batch.jobs import assert_results, make_job, report_in, start, wait_for_a_part
from tinyinfer.batch.on_ray import peer_adapters, take_seat


@pytest.fixture
def environment():
    """A web request goes to a proxy on loopback, and fails the test. Ray's sockets need a short path."""
    with (
        socket.create_server(("127.0.0.1", 0)) as proxy,
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home,
    ):
        url = f"http://127.0.0.1:{proxy.getsockname()[1]}"
        proxies = {"http_proxy": url, "https_proxy": url, "no_proxy": "127.0.0.1,localhost"}
        quiet = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
        yield os.environ | proxies | quiet | {"RAY_TMPDIR": home, "OPENBLAS_NUM_THREADS": "1", "HOME": home}
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            print(proxy.accept()[0].recv(200))


@pytest.fixture
def cluster(environment):
    command = [sys.executable, Path(__file__).with_name("ray_cluster.py")]
    with subprocess.Popen(
        command, env=environment, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        yield process.pid, next(line.strip() for line in process.stdout if line.startswith("127.0.0.1:"))


def actors_below(pid):
    actors = []
    for process in psutil.Process(pid).children(recursive=True):
        with suppress(psutil.Error):
            actors += [process] * "".join(process.cmdline()).startswith("ray::MapWorker")
    return actors


@pytest.mark.full
def test_a_job_on_two_nodes_survives_the_death_of_a_worker(cluster, environment, tmp_path):
    (pid, address), expected = cluster, make_job(tmp_path, 2400)
    (tmp_path / "in" / "bad.npy").write_text("not an array")
    job = start(
        tmp_path,
        "-o",
        "out",
        "--ray",
        address,
        "--batch-size",
        4,
        "--device",
        "cpu",
        "--format",
        "json",
        env=environment,
    )
    try:
        while len(actors := actors_below(pid)) < 2:
            assert job.poll() is None, job.communicate()
            time.sleep(0.1)
        assert len({actor.ppid() for actor in actors}) == 2  # one on each node
        wait_for_a_part(tmp_path / "out", job)
        victim = max(actors, key=lambda actor: actor.cpu_times().user)  # it has surely had work
        victim.kill()
        assert not (tmp_path / "out" / "results.csv").exists()
        out, err = job.communicate(timeout=240)
    finally:
        job.kill()
    assert job.returncode == 1 and "Failed: bad.npy" in err, err
    assert json.loads(out) == {"version": 1, "inputs": 2401, "done": 2400, "already_done": 0, "failed": 1}
    assert_results(tmp_path / "out", expected)
    assert [row["input"] for row in report_in(tmp_path / "out")] == [*expected, "bad.npy"]


@pytest.mark.full
def test_a_local_ray_finishes_what_one_process_began(environment, tmp_path, cli):
    expected = make_job(tmp_path, 350)
    late = [path.rename(path.with_suffix(".later")) for path in sorted((tmp_path / "in").iterdir())[50:]]
    assert cli("batch", "classifier.onnx", "in", "-o", "out").status == 0
    for path in late:
        path.rename(path.with_suffix(".npy"))
    job = start(tmp_path, "-o", "out", "--ray", "local", "--workers", 2, "--format", "json", env=environment)
    try:
        out, err = job.communicate(timeout=240)
    finally:
        job.kill()
    assert job.returncode == 0 and json.loads(out)["done"] == 300, err
    assert_results(tmp_path / "out", expected)


def test_actors_take_a_machines_adapters_in_turn_and_a_dead_ones_is_free(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    seats = [take_seat("job") for _ in range(3)]
    assert [seat for seat, _ in seats] == [0, 1, 2]
    seats[1][1].release()
    assert take_seat("job")[0] == 1


def test_only_the_best_kind_of_adapter_is_used_and_each_gpu_once(ctx):
    kinds = [("discrete", "Vulkan")] * 2 + [("discrete", "D3D12")] * 2 + [("software", "Vulkan")]
    assert peer_adapters([replace(ctx.info, type=type, backend=backend) for type, backend in kinds]) == [0, 1]


def test_without_the_extra_it_says_what_to_install(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    make_job(tmp_path, 1)
    result = cli("batch", "classifier.onnx", "in", "-o", "out", "--ray", "local")
    assert result.status == 1 and "tinyinfer[ray]" in result.err and not (tmp_path / "out").exists()
