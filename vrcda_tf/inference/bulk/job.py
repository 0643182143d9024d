"""Captions a source's images into the files that were asked for, and resumes where it stopped."""

import collections
import contextlib
import dataclasses
import itertools
import json
import os
import pathlib
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import filelock

from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError, require
from tfrecords_tools.io.terminal import log
from vrcda_tf.inference.bulk import outputs
from vrcda_tf.inference.bulk.sources import Features, Image, Photos
from vrcda_tf.inference.caption import Name, Ranked
from vrcda_tf.inference.model import Model

if TYPE_CHECKING:
    from vrcda_tf.inference.bulk.sidecars import TextSidecars, XmpSidecars

Results = Iterator[tuple[Image, Ranked | UserError]]
_FOREIGN = "exists, and `vrcda caption` did not write it. Remove it, or give another --out."
_SAME_MODEL = 0.02  # How far one model's log-probability of one caption may differ between two machines.


@dataclasses.dataclass
class Job:
    source: Photos | Features
    images: list[Image]  # Those of the source's that are to be captioned.
    out: str | None
    sidecars: "Sequence[TextSidecars | XmpSidecars]" = ()
    min_confidence: float = 0.0  # Of a caption that is written beside its photo.

    def __post_init__(self) -> None:
        self.written = collections.Counter[str]()  # Sidecars, by their kind.
        self.withheld: dict[str, float] = {}  # The confidence of each photo's caption that was too low.

    def run(self, model: Model, flags: Mapping[str, Any]) -> Results:
        """Yields each image's captions or its error, and at the end writes `out`.

        Args:
            model: The captioner.
            flags: The options that it was loaded with. A job resumes only with the same ones.
        """
        results = self._into(self.out, model, flags) if self.out else self.source.caption(model, self.images)
        for image, result in results:
            try:
                if isinstance(result, Ranked):
                    self._write_beside(image.name, result)
            except UserError as error:
                result = error
            yield image, result

    def _write_beside(self, photo: str, caption: Ranked) -> None:
        for sidecars in self.sidecars:
            if sidecars.has_caption(photo):
                continue
            if caption.confidence is not None and caption.confidence < self.min_confidence:
                self.withheld[photo] = caption.confidence
                continue
            try:
                sidecars.write(photo, caption)
            except OSError as error:
                raise UserError(f"Its {sidecars.kind} cannot be written: {error.strerror}.") from None
            self.written[sidecars.kind] += 1

    def _into(self, out: str, model: Model, flags: Mapping[str, Any]) -> Results:
        with PartialResults.locked(out, self._identity(model, flags)) as partial:
            keys = {image: self.source.key(image) for image in self.images}
            done = {image: partial.done[key] for image, key in keys.items() if key in partial.done}
            if done:
                log.info(f"Resuming from {partial.path}: {len(done):,} of {len(keys):,} images are done.")
            yield from done.items()
            results = self.source.caption(model, [image for image in keys if image not in done])
            while batch := list(itertools.islice(results, model.batch_size)):
                require(
                    not model.is_remote or partial.is_of(self._identity(model, flags)),
                    f"The server has changed its model. {partial.path} holds the captions of the earlier "
                    "one: serve that again to finish the job, or remove the file to start again.",
                )
                for image, result in batch:
                    if isinstance(result, UserError):
                        require(
                            not self.source.has_vanished(image),
                            f"{image.name} has gone since the job began. The same command resumes it.",
                        )
                    else:
                        partial.add(keys[image], result)
                        done[image] = result
                    yield image, result
            if done:
                outputs.require_no_loss(out, [image for image in keys if image not in done])
                outputs.write(out, {image: done[image] for image in keys if image in done})
                log.info(f"Wrote the captions of {len(done):,} of {len(keys):,} images to {out}.")
            files.remove(partial.path)

    def _identity(self, model: Model, flags: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(probe := self.source.probe(model), UserError):
            raise probe
        return {"settings": flags, "probe": probe.n_best[0][1], "model": model.settings}


class PartialResults:
    """The captions of an unfinished job, kept in `FILE.partial` so that the same command resumes it.

    The first JSON line describes the model and its options, and each later one holds an image's captions.

    Args:
        path: The partial file.
        identity: The flags as `settings`, the `model`'s own settings, and as `probe` its log-probability for
            a fixed input, which tells retrained weights from the same ones.
    """

    def __init__(self, path: str, identity: Mapping[str, Any]) -> None:
        self.path, self._identity = path, identity
        header, *rows = self._read() or [{}]
        require(
            not rows or self.is_of(header),
            f"{self.path} holds captions from another model or other options. Run the command that began it "
            "to finish it, or remove that file to start again.",
        )
        self.done = {row["key"]: _ranked(row) for row in rows}
        lines = [identity, *rows]  # Written anew, without any half line.
        storage.write_bytes(self.path, "".join(json.dumps(line) + "\n" for line in lines).encode())

    @staticmethod
    def path_of(out: str) -> str:
        """A remote file's partial file is in the current folder."""
        return f"{os.path.basename(out) if files.is_remote(out) else out}.partial"

    @classmethod
    @contextlib.contextmanager
    def locked(cls, out: str, identity: Mapping[str, Any]) -> Iterator[Self]:
        """The partial file of `out`, for one job at a time."""
        path = cls.path_of(out)
        is_foreign = os.path.exists(f"{path}.lock") and os.path.getsize(f"{path}.lock")
        require(not is_foreign, f"{path}.lock {_FOREIGN}")
        try:
            held = filelock.FileLock(f"{path}.lock").acquire(timeout=0)
        except filelock.Timeout:
            raise UserError(f"Another job is writing {out}. Wait for it, or give another --out.") from None
        with held:
            try:
                yield cls(path, identity)
            finally:
                files.remove(f"{path}.lock")

    def is_of(self, identity: Mapping[str, Any]) -> bool:
        """Whether a model is the one whose captions these are."""
        settings = {key: value for key, value in identity.items() if key != "probe"}
        is_alike = all(self._identity.get(key) == value for key, value in settings.items())
        return is_alike and abs(identity["probe"] - self._identity["probe"]) < _SAME_MODEL

    def add(self, key: str, ranked: Ranked) -> None:
        row = {"key": key, "captions": ranked.n_best, "confidence": ranked.confidence, "names": ranked.names}
        with open(self.path, "a") as file:
            file.write(json.dumps(row) + "\n")

    def _read(self) -> list[dict[str, Any]]:
        content = pathlib.Path(self.path).read_bytes() if os.path.exists(self.path) else b""
        require(content.startswith(b'{"settings"') or not content, f"{self.path} {_FOREIGN}")
        lines = []
        with contextlib.suppress(ValueError):  # A job that was killed may have left half a line.
            for line in content.splitlines():
                lines.append(json.loads(line))
        return lines


def _ranked(row: Mapping[str, Any]) -> Ranked:
    names = row.get("names")
    return Ranked([*map(tuple, row["captions"])], row.get("confidence"), names and [*map(Name._make, names)])
