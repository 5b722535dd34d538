"""Who may use the server, and how much of it. A request is refused before any of its body is read."""

import asyncio
import hmac
import ipaddress
import logging
import traceback
from collections import Counter
from contextlib import suppress
from urllib.parse import urlsplit

from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, HTTPConnection
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from latticework.errors import FileError, LatticeworkError, lack_of_memory
from latticework.server import MEGABYTE, Refusal, ServerOptions

IDLE_SECONDS = 60
"""A client that sends nothing for this long, in an upload or a stream, loses its place."""


def is_loopback(host: str | None) -> bool:
    with suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def as_refusal(error: Exception) -> Refusal:
    """What to tell the client. It holds no path of the server's."""
    if isinstance(error, Refusal):
        return error
    if isinstance(error, HTTPException):
        return Refusal(error.status_code, error.detail)
    if isinstance(error, LatticeworkError):
        return Refusal(400, error.cause if isinstance(error, FileError) else str(error))
    # An error's own message may quote a user's words, so the log has only its class and its place.
    place = "".join(traceback.format_tb(error.__traceback__))
    logging.getLogger("latticework").warning("A request failed with %s:\n%s", type(error).__name__, place)
    return Refusal(500, lack_of_memory(error) or "the server failed; its log says where")


def _release(error: BaseException | None) -> None:
    """An error from a thread is in a cycle with its frames, which hold the audio until a full collection."""
    while error:
        traceback.clear_frames(error.__traceback__)
        error.__traceback__, error = None, error.__context__


class Gate:
    """ASGI middleware around all routes."""

    def __init__(self, app: ASGIApp, options: ServerOptions) -> None:
        self._app, self._options = app, options
        self._limits = {"requests": options.max_requests, "streams": options.max_streams}
        self._open: Counter[str] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            return await self._app(scope, receive, send)
        kind = "streams" if scope["type"] == "websocket" else "requests" * (scope["method"] == "POST")
        try:
            self._admit(HTTPConnection(scope))
            if kind and self._open[kind] >= self._limits[kind]:
                cause = f"the server is at its limit of {self._limits[kind]} {kind} at once; try again"
                raise Refusal(429, cause, code="rate_limit_exceeded")
            self._open[kind] += 1
            try:
                await self._app(scope, self._metered(receive) if kind == "requests" else receive, send)
            finally:
                self._open[kind] -= 1
        except ClientDisconnect:
            pass
        except Exception as error:
            refusal = as_refusal(error)
            _release(error)
            headers = {429: {"Retry-After": "1"}, 401: {"WWW-Authenticate": "Bearer"}}.get(refusal.status)
            await JSONResponse(refusal.document(), refusal.status, headers)(scope, receive, send)

    def _admit(self, client: HTTPConnection) -> None:
        headers, key = client.headers, self._options.api_key
        host = headers.get("host", "").lower()
        # A browser sends forms and opens WebSockets across origins without asking, but says where from.
        is_foreign = "origin" in headers and headers["origin"].lower().partition("://")[2] != host
        if is_foreign or headers.get("sec-fetch-site") in ("cross-site", "same-site"):
            raise Refusal(403, "pages of other origins may not use this server", code="forbidden_origin")
        if not key:
            # By DNS rebinding, a page can be of the same origin as a server on loopback, but not by its name.
            with suppress(ValueError):
                host = urlsplit(f"//{host}").hostname or ""
            if not is_loopback(host):
                raise Refusal(
                    403, "without a key, this server answers only to localhost", code="forbidden_host"
                )
        elif client.scope["path"] != "/health":
            scheme, _, given = headers.get("authorization", "").partition(" ")
            if scheme.lower() != "bearer" or not hmac.compare_digest(given.encode("latin-1"), key.encode()):
                raise Refusal(401, "send this server's key as Authorization: Bearer", code="invalid_api_key")
        self._check_size(int(headers.get("content-length", 0)))

    def _check_size(self, size: int) -> None:
        if size > self._options.max_upload_mb * MEGABYTE:
            cause = f"the upload is past the limit of {self._options.max_upload_mb:g} MB"
            raise Refusal(413, cause, "file", "upload_too_large")

    def _metered(self, receive: Receive) -> Receive:
        """A body that is sent in chunks states no length."""
        size, is_whole = 0, False

        async def metered() -> Message:
            nonlocal size, is_whole
            try:
                async with asyncio.timeout(None if is_whole else IDLE_SECONDS):
                    message = await receive()
            except TimeoutError:
                raise Refusal(408, f"the upload stalled for {IDLE_SECONDS} s") from None
            size, is_whole = size + len(message.get("body", b"")), not message.get("more_body")
            self._check_size(size)
            return message

        return metered
