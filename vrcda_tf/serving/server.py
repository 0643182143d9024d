"""Runs the service on a socket."""

import os
import socket
import threading
from collections.abc import Sequence

import uvicorn

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.serving import hosts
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
        app = hosts.guarded(app, allowed_hosts) if hosts.is_loopback(host) else app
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
