import functools
import http.server
import threading

import pytest

from tests.chromium import launched, watched_pages
from tests.export.browser.module import Module
from tests.export.exporting import export


class _QuietFiles(http.server.SimpleHTTPRequestHandler):
    def log_message(self, *arguments):
        pass


@pytest.fixture(scope="module")
def chromium():
    with launched("--enable-unsafe-webgpu", "--use-webgpu-adapter=swiftshader") as browser:
        yield browser


@pytest.fixture
def page(chromium):
    with watched_pages(chromium) as new_page:
        yield new_page()


@pytest.fixture
def site(tmp_path):
    """The URL of `tmp_path`, which has an empty page of its own."""
    (tmp_path / "index.html").write_text("<!doctype html>")
    files = functools.partial(_QuietFiles, directory=tmp_path)
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), files) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.fixture
def exported(page, site, tmp_path):
    """Exports a model to the folder `out`, and imports its module in the empty page."""

    def make(model, shapes=None, **options):
        manifest = export(model, tmp_path / "out", shapes, **options)
        page.goto(site)
        page.evaluate("async () => { window.load = (await import('./out/model.js')).load }")
        return Module(page, manifest)

    return make
