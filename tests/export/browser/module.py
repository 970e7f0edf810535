"""Drives an exported `model.js` from Python. Tensors cross as their bytes."""

import base64

import numpy as np

_RUN = """async (feeds) => {
    const decoded = (text) => Uint8Array.from(atob(text), (char) => char.charCodeAt(0)).buffer;
    const characters = (data) => Array.from(new Uint8Array(data.buffer), (n) => String.fromCharCode(n));
    const sent = (data) => [data.constructor.name, btoa(characters(data).join(""))];
    const inputs = feeds.map(([name, type, text]) => [name, new window[type](decoded(text))]);
    const outputs = await model.run(Object.fromEntries(inputs));
    return model.outputs.map((info) => [info, ...sent(outputs[info.name])]);
}"""


def _typed_array(dtype):
    wide = "Big" if dtype.itemsize == 8 else ""
    return "Uint8Array" if dtype == np.bool_ else f"{wide}{dtype.name.capitalize()}Array"


class Module:
    """Its scripts see `load`, and after `loaded` also `model`."""

    def __init__(self, page, manifest):
        self.page, self.manifest = page, manifest

    def loaded(self):
        self.evaluate("window.model = await load()")
        return self

    def evaluate(self, statements):
        return self.page.evaluate(f"async () => {{ {statements} }}")

    def rejection(self, promise):
        return self.evaluate(f"return {promise}.then(() => 'no error', (e) => `${{e.name}}: ${{e.message}}`)")

    def run(self, feeds):
        sent = [
            [name, _typed_array(x.dtype), base64.b64encode(x.tobytes()).decode()] for name, x in feeds.items()
        ]
        outputs = {}
        for info, kind, text in self.page.evaluate(_RUN, sent):
            outputs[info["name"]] = np.frombuffer(base64.b64decode(text), info["dtype"]).reshape(
                info["shape"]
            )
            assert kind == _typed_array(np.dtype(info["dtype"]))
        return outputs
