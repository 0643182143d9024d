"""A model on a server: TF Serving by REST or gRPC, or `vrcda serve`."""

import contextlib
import random
import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Self

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference.model import BATCH_SIZE, Model
from vrcda_tf.inference.servable import DETAILS, NO_PHOTOS, InvalidInputError, Row
from vrcda_tf.serving.transports import Address, Rest, ServerTimeout, Unavailable

if TYPE_CHECKING:
    from vrcda_tf.serving.grpc_transport import Grpc

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 10.0  # Seconds. The pause doubles from one retry to the next.


class Client(Model):
    """A model on a server, with the methods of `Model`.

    Each photo is checked, turned upright and converted before it is sent.

    Args:
        url: `http://HOST:8501` or `grpc://HOST:8500`, optionally followed by `/v1/models/NAME`.
        batch_size: Photos in one request.
        timeout: Seconds to wait for the answer to one request.
        retries: Times to ask again when the server is busy, silent or away.
    """

    is_remote = True

    def __init__(
        self, url: str, batch_size: int = BATCH_SIZE, timeout: float = 60.0, retries: int = 3
    ) -> None:
        super().__init__(self._ask, batch_size)
        require(0 < timeout <= 86_400, f"--timeout must be above 0 and at most 86,400, not {timeout}.")
        require(0 <= retries <= 1000, f"--retries must be from 0 to 1,000, not {retries}.")
        self.address, self.retries = Address.parse(url), retries
        self._transport = _connect(self.address, timeout)

    @property
    def settings(self) -> dict[str, Any]:  # type: ignore[override]
        """A server tells only its model's version."""
        return {"version": self._transport.version()}

    def close(self) -> None:
        self._transport.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _ask(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        try:
            return self._persist(signature, batch)
        except InvalidInputError:
            if isinstance(batch[0], bytes) and self._wants_features():
                raise UserError(NO_PHOTOS) from None
            if len(batch) > 1 or not self.retries:
                raise
        return self._persist(signature, batch)  # TF Serving may have batched it with another's bad photo.

    def _persist(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        for retry in range(self.retries):
            with contextlib.suppress(Unavailable):
                return self._attempt(signature, batch)
            time.sleep(min(FIRST_PAUSE * 2**retry, LONGEST_PAUSE) * random.uniform(0.75, 1.25))
        try:
            return self._attempt(signature, batch)
        except ServerTimeout as error:
            raise UserError(
                f"{self.address} ran out of its own time ({error}), which --timeout does not change. "
                "Lower --batch_size, or start TF Serving with a higher --rest_api_timeout_in_ms."
            ) from None
        except Unavailable as error:
            raise UserError(
                f"{self.address} gave no answer ({error}). Check that it runs and that the port is the one "
                "for this protocol, or raise --timeout or --retries."
            ) from None

    def _attempt(self, signature: str, batch: Sequence[Any]) -> list[Row]:
        try:
            rows = self._transport.predict(signature, batch)
        except UserError:
            raise
        except (ValueError, LookupError, TypeError, AttributeError):  # The answer has another shape.
            rows = []
        wanted = "words" if signature == DETAILS else "caption"
        require(
            len(rows) == len(batch) and all(wanted in row for row in rows),
            f"{self.address} did not answer with captions. Give the address of a vrcda export.",
        )
        return rows

    def _wants_features(self) -> bool:
        with contextlib.suppress(ValueError, LookupError, TypeError):
            return self._transport.input_names() == ["features"]
        return False


def _connect(address: Address, timeout: float) -> "Rest | Grpc":
    if not address.scheme.startswith("grpc"):
        return Rest(address, timeout)
    from vrcda_tf.serving.grpc_transport import Grpc  # It imports TensorFlow, which REST does not need.

    return Grpc(address, timeout)
