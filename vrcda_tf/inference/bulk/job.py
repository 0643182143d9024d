"""Captions a source's images into the files that were asked for, and resumes where it stopped."""

import dataclasses
import itertools
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tfrecords_tools.io.errors import UserError, require
from vrcda_tf.inference.bulk import outputs
from vrcda_tf.inference.bulk.partial import PartialResults
from vrcda_tf.inference.bulk.sidecars import Sidecars
from vrcda_tf.inference.bulk.sources import Image, Source
from vrcda_tf.inference.caption import Ranked
from vrcda_tf.inference.model import Model

Results = Iterator[tuple[Image, Ranked | UserError]]


@dataclasses.dataclass
class Job:
    source: Source
    images: list[Image]  # Those of the source's that are to be captioned.
    out: str | None
    sidecars: Sidecars | None
    report: Callable[[str], None]

    def run(self, model: Model, flags: Mapping[str, Any]) -> Results:
        """Yields each image's captions or its error, and at the end writes `out`.

        Args:
            model: The captioner.
            flags: The options that it was loaded with. A job resumes only with the same ones.
        """
        results = self._into(self.out, model, flags) if self.out else self.source.caption(model, self.images)
        for image, result in results:
            try:
                if self.sidecars and not isinstance(result, UserError):
                    self.sidecars.write(image.name, result.text)
            except UserError as error:
                result = error
            yield image, result

    def _into(self, out: str, model: Model, flags: Mapping[str, Any]) -> Results:
        with PartialResults.locked(out, self._identity(model, flags)) as partial:
            keys = {image: self.source.key(image) for image in self.images}
            done = {image: partial.done[key] for image, key in keys.items() if key in partial.done}
            if done:
                self.report(f"Resuming from {partial.path}: {len(done):,} of {len(keys):,} images are done.")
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
                outputs.write(out, {image: done[image] for image in keys if image in done})
                self.report(f"Wrote the captions of {len(done):,} of {len(keys):,} images to {out}.")
            partial.remove()

    def _identity(self, model: Model, flags: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(probe := self.source.probe(model), UserError):
            raise probe
        return {"settings": flags, "probe": probe.n_best[0][1], "model": model.settings}
