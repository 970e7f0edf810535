"""The variants that measured fastest on an adapter, kept between processes."""

from __future__ import annotations

import hashlib
import json
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path

from tinyinfer.errors import StorageError, TinyInferWarning
from tinyinfer.gpu import Device
from tinyinfer.kernels import Variant
from tinyinfer.storage import atomic_write, cache_dir

_VERSION = 1


class Winners:
    """By site, a variant's name. A name that is no longer on offer is as good as none."""

    def __init__(self, device: Device) -> None:
        info = device.info
        self._adapter = f"{info.name}, {info.backend}, {info.driver}, {info.library}, {device.target}"
        self.names = self._read()

    @property
    def path(self) -> Path:
        return cache_dir() / "tuning" / f"{hashlib.sha256(self._adapter.encode()).hexdigest()[:16]}.json"

    def position(self, site: str, variants: Sequence[Variant]) -> int | None:
        if (name := self.names.get(site)) is None:
            return None
        return next((number for number, variant in enumerate(variants) if str(variant) == name), None)

    def choose(self, site: str, variants: Sequence[Variant]) -> int:
        return self.position(site, variants) or 0

    def add(self, names: Mapping[str, str]) -> None:
        self.names = {**self.names, **self._read(), **names}  # another process may have added some
        document = {"version": _VERSION, "adapter": self._adapter, "winners": self.names}
        try:
            with atomic_write(self.path) as file:
                file.write(json.dumps(document, indent=1).encode())
        except StorageError as error:
            warnings.warn(f"the tuning holds for this process only: {error}", TinyInferWarning, stacklevel=2)

    def _read(self) -> dict[str, str]:
        """Nothing, if the file is missing, damaged or of another version: it can always be measured again."""
        try:
            match json.loads(self.path.read_bytes()):
                case {"version": version, "winners": dict(names)} if version == _VERSION:
                    return {site: name for site, name in names.items() if isinstance(name, str)}
        except (OSError, ValueError, RecursionError):
            pass
        return {}
