"""Who is answered."""

import hashlib
import hmac

from werkzeug.wrappers import Request

from tinyinfer.language.server.refusals import Refusal
from tinyinfer.viewer.hosts import Hosts


class Access:
    def __init__(self, bound_to: str, api_key: str | None) -> None:
        self._hosts = Hosts(bound_to)
        self._key_digest = None if api_key is None else _digest(api_key)

    def require(self, request: Request) -> None:
        host = request.headers.get("Host", "")
        self._hosts.require(host)
        # Any page can make its visitor's browser post here, though it cannot read the answer.
        is_cross_site = request.headers.get("Sec-Fetch-Site") in ("cross-site", "same-site")
        if is_cross_site or request.origin not in (None, f"http://{host}", f"https://{host}"):
            raise Refusal("requests from web pages on other sites are refused", 403)
        if self._key_digest:
            scheme, _, key = request.headers.get("Authorization", "").partition(" ")
            if not (
                hmac.compare_digest(_digest(key.strip()), self._key_digest) and scheme.lower() == "bearer"
            ):
                message = "the API key is missing or wrong. Send it as `Authorization: Bearer KEY`"
                raise Refusal(message, 401, code="invalid_api_key")


def _digest(key: str) -> bytes:
    """Of one length, so that the time to compare says nothing about the key's."""
    return hashlib.sha256(key.encode()).digest()
