"""The local server's routes: TF Serving's REST API, /caption, health, metrics and a web page."""

import asyncio
import contextlib
import importlib.resources
import re
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference.display.explanation import explain
from vrcda_tf.inference.export_folder import MODEL_NAME
from vrcda_tf.inference.servable import DEFAULT, DETAILS, NO_PHOTOS, Servable
from vrcda_tf.serving import monitoring, uploads, wire
from vrcda_tf.serving.captioning import Captioning
from vrcda_tf.serving.limits import Busy, Limits, Quota, TooLarge
from vrcda_tf.serving.transports import MODEL_PATH
from vrcda_tf.serving.versions import Version, Versions

BODIES_HELD = 4  # All requests together may hold this many bodies of the largest size.
BODY_SECONDS = 120
_PAGE = {
    "/": ("vrcda_tf.serving", "page.html", "text/html"),
    "/page.css": ("vrcda_tf.serving", "page.css", "text/css"),
    "/page.js": ("vrcda_tf.serving", "page.js", "text/javascript"),
    "/components.css": ("vrcda_tf.inference.display", "components.css", "text/css"),
    "/components.js": ("vrcda_tf.inference.display", "components.js", "text/javascript"),
}
_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src data:"}


class Service:
    """`app` is the ASGI application. Parsing, decoding and predicting run outside its event loop."""

    def __init__(self, versions: Versions, limits: Limits = Limits(), access_log: bool = False) -> None:
        self._versions, self._limits = versions, limits
        metrics = monitoring.Metrics()
        self._captioning = captioning = Captioning(limits, metrics.batch_size.observe)
        self._bytes = Quota(BODIES_HELD * limits.max_body_mb * 10**6)
        self._parser = ThreadPoolExecutor(1, "parse")  # Parsing holds the GIL, and copies of the body.
        metrics.gauge("vrcda_model_version", "The version that is served.", lambda: versions.current.number)
        metrics.gauge("vrcda_images_in_flight", "Images waiting or running.", lambda: captioning.images.used)
        metrics.gauge("vrcda_pixels_in_flight", "Pixels of running photos.", lambda: captioning.pixels.used)
        routes = [
            *(Route(path, _page, name="page") for path in _PAGE),
            Route("/caption", self._caption, methods=["POST"], name="caption"),
            Route("/explain", self._explain, methods=["POST"], name="explain"),
            Route("/health", self._health, name="health"),
            Route("/metrics", metrics.respond, name="metrics"),
            Route("/v1/{rest:path}", self._describe, methods=["GET"], name="status"),
            Route("/v1/{rest:path}", self._predict, methods=["POST"], name="predict"),
        ]
        failures = (HTTPException, UserError, Busy, ClientDisconnect, Exception)
        app = Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _failure))
        self.app = monitoring.monitored(app, metrics, access_log)

    async def _health(self, request: Request) -> Response:
        return JSONResponse({"status": "ok", "version": self._versions.current.number})

    async def _describe(self, request: Request) -> Response:
        path = _model_path(request, "(?P<metadata>/metadata)?")
        if path["metadata"]:
            number, servable, _ = self._version(path)
            return JSONResponse(wire.metadata(servable, number))
        statuses = [
            status
            for status in self._versions.statuses()
            if not path["version"] or int(status["version"]) == int(path["version"])
        ]
        if path["name"] != MODEL_NAME or not statuses:
            wanted = f"version {path['version']}" if path["version"] else "any versions"
            raise HTTPException(404, f"Could not find {wanted} of model {path['name']}")
        return JSONResponse({"model_version_status": statuses})

    async def _predict(self, request: Request) -> Response:
        servable = self._version(_model_path(request, ":predict")).servable
        async with self._body(request) as body:
            asked = await asyncio.wrap_future(self._parser.submit(wire.Prediction.read, body, servable))
            rows = await self._captioning.predict(servable, asked.signature, asked.items)
        return JSONResponse(asked.answer(rows))

    async def _caption(self, request: Request) -> Response:
        async with self._photo(request) as (servable, photo):
            [row] = await self._captioning.predict(servable, DEFAULT, [photo])
        return JSONResponse(wire.as_caption(row))

    async def _explain(self, request: Request) -> Response:
        """From a photo to what the page draws."""
        async with self._photo(request) as (servable, photo):
            [details] = await self._captioning.predict(servable, DETAILS, [photo])
            picture = await self._captioning.picture(photo)
        return JSONResponse({"explanation": explain(details), "photo": picture})

    def _version(self, path: re.Match[str]) -> Version:
        current, name, number = self._versions.current, path["name"], path["version"]
        if name != MODEL_NAME or (number and int(number) != current.number):
            wanted = f"Specific({name}, {number})" if number else f"Latest({name})"
            raise HTTPException(404, f"Servable not found for request: {wanted}")
        return current

    @contextlib.asynccontextmanager
    async def _photo(self, request: Request) -> AsyncIterator[tuple[Servable, bytes]]:
        """The current model, and the one photo in the body."""
        servable = self._versions.current.servable
        require(servable.takes_photos, NO_PHOTOS)
        async with self._body(request) as body:
            reading = self._parser.submit(asyncio.run, uploads.read_photo(body, request.headers))
            yield servable, await asyncio.wrap_future(reading)

    @contextlib.asynccontextmanager
    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        """Bytes count as they arrive, so a sender that stalls holds no place in the queue."""
        self._require_size(int(request.headers.get("content-length", 0)))
        self._captioning.images.require(1)
        with contextlib.ExitStack() as held:
            body = bytearray()
            try:
                async with asyncio.timeout(BODY_SECONDS):
                    async for chunk in request.stream():
                        self._require_size(len(body) + len(chunk))
                        held.enter_context(self._bytes.hold(len(chunk)))
                        body += chunk
            except TimeoutError:
                raise HTTPException(408, f"The body took over {BODY_SECONDS} s to arrive.") from None
            whole = bytes(body)
            del body
            wire.refuse_decoding_options(request.query_params)
            yield whole

    def _require_size(self, size: int) -> None:
        if size > self._limits.max_body_mb * 10**6:
            raise TooLarge(f"The body has over {self._limits.max_body_mb} MB. Send smaller or fewer photos.")


def _model_path(request: Request, ending: str) -> re.Match[str]:
    path = re.fullmatch(MODEL_PATH + ending, request.scope["path"])
    if not path:
        raise UserError(f"Malformed request: {request.method} {request.scope['path'][:200]}")
    require(not path["label"], f"Unrecognized servable version label: {path['label']}")
    return path


async def _page(request: Request) -> Response:
    package, name, kind = _PAGE[request.scope["path"]]
    return Response((importlib.resources.files(package) / name).read_bytes(), 200, _POLICY, kind)


async def _failure(request: Request, error: Exception) -> Response:
    """Every failure has TF Serving's shape: `{"error": message}`."""
    headers = getattr(error, "headers", None)
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, Busy):
        status, message, headers = 503, str(error), {"Retry-After": "1"}
    elif isinstance(error, UserError | ClientDisconnect):
        status, message = 413 if isinstance(error, TooLarge | photos.PhotoTooLarge) else 400, str(error)
    else:
        status, message = 500, f"The server failed with {type(error).__name__}. Its log has the details."
    message = message.encode(errors="replace").decode()  # It may quote JSON, which allows half an emoji.
    return JSONResponse({"error": message}, status, headers)
