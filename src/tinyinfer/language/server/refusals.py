"""Errors, in OpenAI's form."""

import logging
import traceback
from dataclasses import dataclass
from typing import Any

from werkzeug.exceptions import HTTPException

from tinyinfer.errors import InputError, TinyInferError

_log = logging.getLogger(__name__)


@dataclass
class Refusal(Exception):
    message: str
    status: int = 400
    param: str | None = None
    code: str | None = None

    def body(self) -> dict[str, Any]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        return {"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}}


def refusal_for(error: Exception) -> Refusal:
    """Logs the errors that are the server's own."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(str(error.description), error.code or 500)
    if isinstance(error, InputError):
        return Refusal(str(error))
    if isinstance(error, TinyInferError):
        _log.error("A request failed: %s", error)
        return Refusal(str(error), 500)
    # Without its message, which might quote a prompt.
    _log.error(
        "A request failed with %s:\n%s", type(error), "".join(traceback.format_tb(error.__traceback__))
    )
    return Refusal(f"a fault in tinyinfer: {type(error).__name__}. The server's log says where", 500)
