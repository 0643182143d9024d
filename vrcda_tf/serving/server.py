"""Runs the service on a socket, and keeps other sites' pages from using one on loopback."""

import contextlib
import ipaddress
import os
import socket
import threading
import urllib.parse
from collections.abc import Collection, Sequence

import uvicorn
from starlette.datastructures import Headers
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.serving.limits import Limits
from vrcda_tf.serving.service import Service
from vrcda_tf.serving.versions import Versions


def listen(host: str, port: int) -> socket.socket:
    """Port 0 is any free one."""
    require(0 <= port <= 65535, f"--port must be from 0 to 65535, not {port}.")
    require(host, "--host is empty. Give an address, such as 127.0.0.1, or 0.0.0.0 for all of them.")
    try:
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    except OSError as error:
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "no such host"
        raise UserError(f"Cannot listen on {host}:{port} ({cause}). Give another --port or --host.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # Or each answer would wait 40 ms.
    return listener


class Server:
    def __init__(
        self,
        listener: socket.socket,
        versions: Versions,
        limits: Limits = Limits(),
        access_log: bool = False,
        allowed_hosts: Sequence[str] = (),
    ) -> None:
        self._listener, self._versions = listener, versions
        host, port = listener.getsockname()[:2]
        self.url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        app = Service(versions, limits, access_log).app
        app = guarded(app, allowed_hosts) if is_loopback(host) else app
        self._uvicorn = uvicorn.Server(
            # uvicorn's own `log_config` would close every log handler of the process.
            uvicorn.Config(
                app, lifespan="off", log_config=None, log_level="warning", timeout_graceful_shutdown=60
            )
        )

    def run(self) -> None:
        """Serves until a signal or `stop`, and then finishes the requests in progress."""
        stopped = threading.Event()
        threading.Thread(target=self._versions.watch, args=[stopped], daemon=True).start()
        try:
            self._uvicorn.run([self._listener])
        finally:
            stopped.set()

    def stop(self) -> None:
        self._uvicorn.should_exit = True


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
