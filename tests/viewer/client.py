"""Asks the app, and holds every answer to openapi.yaml."""

from pathlib import Path

import jsonschema
import yaml
from werkzeug.test import Client

from tinyinfer.viewer.app import App
from tinyinfer.viewer.context import Context

CONTRACT_FILE = Path(__file__).parents[2] / "openapi.yaml"
CONTRACT = yaml.safe_load(CONTRACT_FILE.read_text(encoding="utf-8"))
# The contract leaves room for fields to come. Today's answers must have none that it does not list.
for schema in CONTRACT["components"]["schemas"].values():
    schema["additionalProperties"] = False


class Api:
    def __init__(self, logdir, cache=None):
        self.context = Context({"": str(logdir)}, cache)
        self.http = Client(App(self.context))

    def once(self, route, run=None, **query):
        """With a run, its worker `host_1` unless another is named."""
        trace = {"run": run, "worker": "host_1", "span": "default"} if run else {}
        response = self.http.get(f"/api/{route}", query_string=trace | query)
        responses = CONTRACT["paths"][f"/api/{route}"]["get"]["responses"]
        stated = responses["4XX" if response.status_code // 100 == 4 else str(response.status_code)]
        if "$ref" in stated:
            stated = CONTRACT["components"]["responses"][stated["$ref"].rpartition("/")[2]]
        schema = stated["content"][response.mimetype]["schema"]
        jsonschema.Draft202012Validator(schema | {"components": CONTRACT["components"]}).validate(
            response.json
        )
        return response

    def get(self, route, run=None, status=200, **query):
        while (response := self.once(route, run, **query)).status_code == 202:
            pass
        assert response.status_code == status, response.text
        return response.json

    def error(self, status, route, run=None, **query):
        return self.get(route, run, status, **query)["error"]
