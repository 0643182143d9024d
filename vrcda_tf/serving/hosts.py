"""Keeps other sites' pages from using a server on loopback through the user's browser."""

import contextlib
import ipaddress
import urllib.parse
from collections.abc import Collection

from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send


def is_loopback(host: str | None) -> bool:
    with contextlib.suppress(ValueError):
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    return False


def guarded(app: ASGIApp, allowed: Collection[str]) -> ASGIApp:
    """Refuses a Host that is not loopback, and an Origin that is not the Host, unless they are allowed."""
    names = {_hostname(f"//{host}") for host in allowed} - {None}

    async def checked(scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        host, origin = headers.get("host", "localhost"), headers.get("origin")
        is_own_host = is_loopback(name := _hostname(f"//{host}")) or name in names
        is_own_origin = origin is None or origin.partition("://")[2] == host or _hostname(origin) in names
        message = "This Host or Origin is not the server's own. Behind a proxy, give --allowed_hosts."
        respond = app if is_own_host and is_own_origin else JSONResponse({"error": message}, 403)
        await respond(scope, receive, send)

    return checked


def _hostname(url: str) -> str | None:
    try:
        return urllib.parse.urlsplit(url).hostname
    except ValueError:
        return None
