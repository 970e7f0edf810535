"""The same app as a TensorBoard plugin. TensorBoard imports this as it starts, so all else comes later."""

import re
import threading
from collections.abc import Iterable
from typing import TYPE_CHECKING
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

from tensorboard.plugins import base_plugin
from werkzeug.wrappers import Response

if TYPE_CHECKING:
    from tinyinfer.viewer.app import App

_MOUNT = "/data/plugin/tinyinfer"
# TensorBoard imports this module into an empty frame, which it then leaves for the page.
_ENTRY = 'export const render = () => location.replace(new URL("index.html", import.meta.url));\n'
# In NAME:PATH, the colon is not that of a URL or of a drive.
_NAMED_LOGDIR = re.compile(r"(?P<name>[^:/\\]+):(?!//|\\)(?P<path>.+)")


class Plugin(base_plugin.TBPlugin):  # type: ignore[misc]
    plugin_name = "tinyinfer"

    def __init__(self, context: base_plugin.TBContext) -> None:
        flags = context.flags
        self._logdirs = {"": context.logdir} if context.logdir else logdirs_of(flags.logdir_spec)
        self._bound_to = "::" if flags.bind_all else flags.host or "localhost"
        self._made: App | None = None
        self._lock = threading.Lock()

    def frontend_metadata(self) -> base_plugin.FrontendMetadata:
        return base_plugin.FrontendMetadata(es_module_path="/entry.js", disable_reload=True)

    def get_plugin_apps(self) -> dict[str, WSGIApplication]:
        entry = Response(_ENTRY, mimetype="text/javascript", headers={"X-Content-Type-Options": "nosniff"})
        return {"/entry.js": entry, "/*": self._serve}

    def is_active(self) -> bool:
        """A folder that is slow to list gets its tab at once, rather than hold up TensorBoard's page."""
        scan = self._app().context.catalog.current(timeout=0.25)
        return bool(scan.files or scan.snapshots) or not scan.is_done

    def _serve(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # A 304 has no Content-Type, which TensorBoard demands of every response.
        changes = {"PATH_INFO": environ["PATH_INFO"].removeprefix(_MOUNT), "HTTP_IF_NONE_MATCH": ""}
        return self._app()(environ | changes, start_response)

    def _app(self) -> "App":
        from tinyinfer.viewer.app import App
        from tinyinfer.viewer.context import Context

        with self._lock:
            self._made = self._made or App(Context(self._logdirs), self._bound_to)
            return self._made


def logdirs_of(spec: str) -> dict[str, str]:
    """The folders of `--logdir_spec`, by name. One without a name is known by its place in the list."""
    parts = [part for part in spec.split(",") if part]
    logdirs = {}
    for number, part in enumerate(parts, start=1):
        named = _NAMED_LOGDIR.fullmatch(part)
        name, path = named.groups() if named else (str(number) if parts[1:] else "", part)
        logdirs[name] = path
    return logdirs
