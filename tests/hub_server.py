"""A server on loopback that shows a folder to the Hub's own client as the repository org/repo."""

import hashlib
import threading
from contextlib import contextmanager
from types import SimpleNamespace

from huggingface_hub import constants
from werkzeug import Request, Response
from werkzeug.serving import make_server


@contextmanager
def served_hub(tmp_path, monkeypatch):
    (folder := tmp_path / "repo").mkdir()
    hub = SimpleNamespace(folder=folder, commit="1" * 40, ranges=True, requests=[], downloads=[], after=None)

    @Request.application
    def answer(request):
        hub.requests.append(request.path)
        files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
        if "/org/repo" not in request.path:
            return Response(status=404, headers={"X-Error-Code": "RepoNotFound"})
        if request.path.startswith("/api/"):
            listed = ",".join(f'{{"rfilename": "{name}"}}' for name in files)
            return Response(f'{{"id": "org/repo", "sha": "{hub.commit}", "siblings": [{listed}]}}')
        if (name := request.path.replace("refs/pr/", "").split("/", 5)[5]) not in files:
            return Response(status=404, headers={"X-Error-Code": "EntryNotFound"})
        data = files[name].read_bytes()
        response = Response(data, headers={"X-Repo-Commit": hub.commit})
        response.set_etag(hashlib.sha1(data).hexdigest())
        response.make_conditional(request, accept_ranges=hub.ranges, complete_length=len(data))
        if request.method == "GET" and response.status_code == 200 and not request.range:
            hub.downloads.append(name)
        if hub.after:
            hub.after()
        return response

    server = make_server("127.0.0.1", 0, answer, threaded=True)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"
    hub.url = f"{address}/org/repo/resolve/main"
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("TINYINFER_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setattr(constants, "ENDPOINT", address)
    monkeypatch.setattr(
        constants, "HUGGINGFACE_CO_URL_TEMPLATE", address + "/{repo_id}/resolve/{revision}/{filename}"
    )
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", False)
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_IMPLICIT_TOKEN", True)
    yield hub
    server.shutdown()
    server.server_close()
