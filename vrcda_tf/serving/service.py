"""The local server's routes: TF Serving's REST API, and a web page."""

import asyncio
import contextlib
import dataclasses
import importlib.resources
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from tfrecords_tools.io import photos
from tfrecords_tools.io.errors import UserError, check_range, require
from vrcda_tf.inference.display import thumbnails
from vrcda_tf.inference.display.explanation import explain
from vrcda_tf.inference.export_folder import MODEL_NAME
from vrcda_tf.inference.model import BATCH_SIZE
from vrcda_tf.inference.servable import NO_PHOTOS, Refused, Row, Servable
from vrcda_tf.inference.signatures import DETAILS
from vrcda_tf.serving import wire
from vrcda_tf.serving.address import MODEL_PATH
from vrcda_tf.serving.batcher import Batcher
from vrcda_tf.serving.versions import Version, Versions

BODIES_HELD = 4  # All requests together may hold this many bodies of the largest size.
BODY_SECONDS = 120
_READERS = 4  # Threads that read bodies and check photos.
_PAGE = {
    "/": ("vrcda_tf.serving", "page.html", "text/html"),
    "/page.css": ("vrcda_tf.serving", "page.css", "text/css"),
    "/page.js": ("vrcda_tf.serving", "page.js", "text/javascript"),
    "/components.css": ("vrcda_tf.inference.display", "components.css", "text/css"),
    "/components.js": ("vrcda_tf.inference.display", "components.js", "text/javascript"),
}
_POLICY = {"Content-Security-Policy": "default-src 'self'; img-src data:"}


@dataclasses.dataclass(frozen=True)
class Limits:
    batch_size: Annotated[int, "The most images in one batch."] = BATCH_SIZE
    queue_size: Annotated[int, "The most images that may be waiting or running. More get 503."] = 256
    max_body_mb: Annotated[int, "The largest request body, in megabytes. A larger one gets 413."] = 100

    def __post_init__(self) -> None:
        check_range(self, "batch_size", 1, 1024)
        check_range(self, "queue_size max_body_mb", 1, 100_000)


class _Allowance:
    """An amount that the requests in progress share."""

    def __init__(self, total: int) -> None:
        self._left = total

    def require(self, amount: int) -> None:
        if amount > self._left:
            raise HTTPException(503, "The server's queue is full. Try again shortly.", {"Retry-After": "1"})

    @contextlib.contextmanager
    def holding(self, amount: int) -> Iterator[None]:
        self.require(amount)
        self._left -= amount
        try:
            yield
        finally:
            self._left += amount


class Service:
    """`app` is the ASGI application. Only reading and predicting leave its event loop."""

    def __init__(self, versions: Versions, limits: Limits = Limits()) -> None:
        self._versions, self._limits = versions, limits
        self._batcher = Batcher(limits.batch_size)
        self._readers = ThreadPoolExecutor(_READERS, "read")
        self._images = _Allowance(limits.queue_size)
        self._bytes = _Allowance(BODIES_HELD * limits.max_body_mb * 10**6)
        routes = [
            *(Route(path, _page) for path in _PAGE),
            Route("/explain", self._explain, methods=["POST"]),
            Route("/v1/{rest:path}", self._describe, methods=["GET"]),
            Route("/v1/{rest:path}", self._predict, methods=["POST"]),
        ]
        failures = (HTTPException, UserError, ClientDisconnect, Exception)
        self.app = Starlette(routes=routes, exception_handlers=dict.fromkeys(failures, _failure))

    async def _describe(self, request: Request) -> Response:
        path = _model_path(request, "(?P<metadata>/metadata)?")
        if path["metadata"]:
            number, servable = self._version(path)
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
            asked = await asyncio.wrap_future(self._readers.submit(wire.Prediction.read, body, servable))
            return JSONResponse(asked.answer(await self._run(servable, asked.signature, asked.items)))

    async def _explain(self, request: Request) -> Response:
        """From a photo's bytes to what the page draws."""
        servable = self._versions.current.servable
        require(servable.takes_photos, NO_PHOTOS)
        async with self._body(request) as body:
            [details] = await self._run(servable, DETAILS, [body])
            photo = await asyncio.wrap_future(self._readers.submit(thumbnails.data_url, body, 200_000))
        return JSONResponse({"explanation": explain(details), "photo": photo})

    def _version(self, path: re.Match[str]) -> Version:
        current, name, number = self._versions.current, path["name"], path["version"]
        if name != MODEL_NAME or (number and int(number) != current.number):
            wanted = f"Specific({name}, {number})" if number else f"Latest({name})"
            raise HTTPException(404, f"Servable not found for request: {wanted}")
        return current

    @contextlib.asynccontextmanager
    async def _body(self, request: Request) -> AsyncIterator[bytes]:
        """Bytes count as they arrive, so a sender that stalls holds no place in the queue."""
        self._require_size(int(request.headers.get("content-length", 0)))
        self._images.require(1)
        with contextlib.ExitStack() as held:
            body = bytearray()
            try:
                async with asyncio.timeout(BODY_SECONDS):
                    async for chunk in request.stream():
                        self._require_size(len(body) + len(chunk))
                        held.enter_context(self._bytes.holding(len(chunk)))
                        body += chunk
            except TimeoutError:
                raise HTTPException(408, f"The body took over {BODY_SECONDS} s to arrive.") from None
            whole = bytes(body)
            del body
            yield whole

    def _require_size(self, size: int) -> None:
        if size > self._limits.max_body_mb * 10**6:
            raise wire.TooLarge(
                f"The body has over {self._limits.max_body_mb} MB. Send smaller or fewer photos."
            )

    async def _run(self, servable: Servable, signature: str, items: Sequence[Any]) -> list[Row]:
        if len(items) > self._limits.queue_size:
            raise wire.TooLarge(f"The request has over {self._limits.queue_size} images. Split it.")
        with self._images.holding(len(items)):
            items = await asyncio.wrap_future(self._readers.submit(_admit, items))
            results = await asyncio.gather(
                *(self._batcher.submit(servable.predict, signature, x) for x in items)
            )
        for position, result in enumerate(results):
            if isinstance(result, Refused):
                raise _about(position, len(items), result)
        return [result for result in results if not isinstance(result, Refused)]


def _admit(items: Sequence[Any]) -> list[Any]:
    admitted = []
    for position, item in enumerate(items):
        try:
            admitted.append(photos.admit(item) if isinstance(item, bytes) else item)
        except UserError as error:
            raise _about(position, len(items), error) from None
    return admitted


def _about(position: int, count: int, error: UserError) -> UserError:
    return type(error)(f"Instance {position}: {error}" if count > 1 else str(error))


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
    if isinstance(error, HTTPException):
        status, message = error.status_code, error.detail
    elif isinstance(error, UserError | ClientDisconnect):
        status, message = 413 if isinstance(error, wire.TooLarge | photos.PhotoTooLarge) else 400, str(error)
    else:
        status, message = 500, f"The server failed with {type(error).__name__}. Its log has the details."
    message = message.encode(errors="replace").decode()  # It may quote JSON, which allows half an emoji.
    return JSONResponse({"error": message}, status, getattr(error, "headers", None))
