"""What the app answers to, and the command that serves it."""

import gzip
import json
import re
import socket
from urllib.request import urlopen

import pytest
from werkzeug.test import Client

from tests.processes import python
from tests.traces.build import op
from tests.viewer.client import Api
from tests.viewer.logs import viewer, write_run
from tinyinfer.viewer.app import STATIC, App
from tinyinfer.viewer.context import Context


@pytest.mark.parametrize(
    ("host", "status"),
    [
        *(
            (host, 200)
            for host in ("localhost:6070", "LOCALHOST", "127.0.0.1:1", "[::1]:6070", "proxy.test:443")
        ),
        *((host, 403) for host in ("other.test", "localhost.other.test", "127.0.0.1.other.test", "[", "")),
    ],
)
@pytest.mark.parametrize("path", ["/", "/api/runs"])
def test_only_known_hosts_are_answered(tmp_path, monkeypatch, host, status, path):
    monkeypatch.setenv("TINYINFER_VIEWER_HOSTS", "Proxy.test, second.test")
    response = Client(App(Context({"": str(tmp_path)}))).get(path, environ_overrides={"HTTP_HOST": host})
    assert response.status_code == status
    assert ("TINYINFER_VIEWER_HOSTS" in response.text) == (status == 403)


@pytest.mark.parametrize(
    "path", ["/../app.py", "/%2e%2e/app.py", "/..%5capp.py", f"/{STATIC.parent}/app.py", "/api/"]
)
def test_no_path_leads_out_of_the_built_page(tmp_path, path):
    response = Api(tmp_path).http.get(path)
    assert (response.status_code, list(response.json)) == (404, ["error"])


def test_no_name_or_link_leads_out_of_the_log_folder(tmp_path):
    outside = write_run(tmp_path, "outside", op("secret", 0, 1))
    inside = write_run(tmp_path / "logs", "run", op("f", 0, 1))
    (tmp_path / "logs/linked").symlink_to(outside.parent)
    inside.with_name("linked.pt.trace.json.gz").symlink_to(outside)
    api = Api(tmp_path / "logs")
    names = [("../outside", "host_1"), (outside.parent, "host_1"), ("linked", "host_1"), ("run", "linked")]
    for run, worker in [*names, ("run", "../../outside/host_1")]:
        assert "there is no trace" in api.error(404, "operators", str(run), worker=worker)
    assert len(api.get("runs")["traces"]) == 1


def test_the_page_is_compressed_cached_and_confined_to_its_own_host(tmp_path):
    http = Api(tmp_path).http
    page = http.get("/?run=a&view=operators")
    assert page.headers["Content-Security-Policy"].startswith("default-src 'self';")
    linked = re.findall(r'(?:src|href)="(.*?)"', page.text)
    assert "./page.js" in linked and {http.get(link.removeprefix(".")).status_code for link in linked} == {
        200
    }

    script = http.get("/page.js", headers={"Accept-Encoding": "gzip"})
    assert (script.mimetype, gzip.decompress(script.data)) == (
        "text/javascript",
        (STATIC / "page.js").read_bytes(),
    )
    again = http.get("/page.js", headers={"Accept-Encoding": "gzip", "If-None-Match": script.headers["ETag"]})
    assert again.status_code == 304
    assert http.post("/api/runs").status_code == 405


def test_the_command_serves_one_trace_and_logs_when_asked(tmp_path):
    trace = write_run(tmp_path, "run", op("f", 0, 1))
    write_run(tmp_path, "run", op("f", 0, 1), worker="beside")
    with (tmp_path / "log").open("w") as log, viewer(trace, stderr=log, TINYINFER_DEBUG="1") as url:
        while (runs := json.load(urlopen(f"{url}api/runs")))["is_scanning"]:
            pass
    assert [(one["run"], one["worker"]) for one in runs["traces"]] == [("run", "host_1")]
    assert "200 '/api/runs?' in" in (tmp_path / "log").read_text()


def test_the_command_says_why_it_cannot_start(tmp_path):
    absent = python("-m", "tinyinfer", "view", tmp_path / "absent", "--no-browser")
    assert absent.returncode == 1 and "absent: No such file" in absent.stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        busy = python("-m", "tinyinfer", "view", tmp_path, "--port", port, "--no-browser")
    assert busy.returncode == 1 and f"port {port} of 127.0.0.1 is in use" in busy.stderr
