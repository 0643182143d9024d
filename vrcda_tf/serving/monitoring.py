"""The local server's Prometheus metrics and access log."""

import datetime
import sys
import time
import urllib.parse
from collections.abc import Callable

import prometheus_client as prometheus
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SECONDS = (0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)
_IMAGES = (1, 2, 4, 8, 16, 32, 64)


class Metrics:
    """Each server has its own registry, so that it leaves a program's other metrics alone."""

    def __init__(self) -> None:
        self._registry = registry = prometheus.CollectorRegistry()
        prometheus.ProcessCollector(registry=registry)
        self.requests = prometheus.Counter(
            "vrcda_requests", "Requests that were answered.", ["route", "status"], registry=registry
        )
        self.seconds = prometheus.Histogram(
            "vrcda_request_seconds", "Time to answer.", ["route"], buckets=_SECONDS, registry=registry
        )
        self.batch_size = prometheus.Histogram(
            "vrcda_batch_size", "Images in each batch.", buckets=_IMAGES, registry=registry
        )

    def gauge(self, name: str, description: str, read: Callable[[], float]) -> None:
        """Adds a value that is read whenever the metrics are."""
        prometheus.Gauge(name, description, registry=self._registry).set_function(read)

    async def respond(self, request: Request) -> Response:
        text = prometheus.generate_latest(self._registry)
        return Response(text, media_type="text/plain; version=0.0.4")


def monitored(app: ASGIApp, metrics: Metrics, access_log: bool) -> ASGIApp:
    """The application, with each request counted, timed, and logged if `access_log` is set."""

    async def call(scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def record_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                seconds = time.perf_counter() - start
                # The route's name and not the path, of which clients could send any number.
                route = getattr(scope.get("route"), "name", "other")
                metrics.requests.labels(route, message["status"]).inc()
                metrics.seconds.labels(route).observe(seconds)
                if access_log:
                    print(_log_line(scope, message["status"], seconds), file=sys.stderr, flush=True)
            await send(message)

        await app(scope, receive, record_and_send)

    return call


def _log_line(scope: Scope, status: int, seconds: float) -> str:
    now = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
    client = scope["client"][0] if scope.get("client") else "-"
    # Quoted, so that a line break in a request cannot forge a line.
    client, path = (urllib.parse.quote(text, safe="/:") for text in (client, scope["path"]))
    return f"{now} {client} {scope['method']} {path} {status} {1000 * seconds:.0f} ms"
