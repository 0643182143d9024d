"""Captions a source's images into the files that were asked for, and resumes where it stopped."""

import dataclasses
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from tfrecords_tools.io.errors import UserError
from vrcda_tf.inference.bulk import outputs
from vrcda_tf.inference.bulk.partial import PartialResults
from vrcda_tf.inference.bulk.sidecars import Sidecars
from vrcda_tf.inference.bulk.sources import Image, Ranked, Source
from vrcda_tf.inference.model import Model


@dataclasses.dataclass
class Job:
    source: Source
    images: list[Image]  # Those of the source's that are to be captioned.
    out: str | None
    sidecars: Sidecars | None
    report: Callable[[str], None]

    def run(self, model: Model, settings: Mapping[str, Any]) -> Iterator[tuple[Image, Ranked | UserError]]:
        """Yields each image's captions or its error, and at the end writes `out`.

        Args:
            model: The captioner.
            settings: The options that it was loaded with. A job resumes only with the same ones.
        """
        results = (
            self._into(self.out, model, settings) if self.out else self.source.caption(model, self.images)
        )
        for image, result in results:
            if self.sidecars and not isinstance(result, UserError):
                self.sidecars.write(image.name, result[0][0])
            yield image, result

    def _into(
        self, out: str, model: Model, settings: Mapping[str, Any]
    ) -> Iterator[tuple[Image, Ranked | UserError]]:
        if isinstance(probe := self.source.probe(model), UserError):
            raise probe
        partial = PartialResults(out, settings, probe[0][1])
        keys = {image: self.source.key(image) for image in self.images}
        done = {image: partial.done[key] for image, key in keys.items() if key in partial.done}
        if done:
            self.report(f"Resuming from {partial.path}: {len(done):,} of {len(keys):,} images are done.")
        yield from done.items()
        for image, result in self.source.caption(model, [image for image in keys if image not in done]):
            if not isinstance(result, UserError):
                partial.add(keys[image], result)
                done[image] = result
            yield image, result
        if done:
            outputs.write(out, {image: done[image] for image in keys if image in done})
            self.report(f"Wrote the captions of {len(done):,} of {len(keys):,} images to {out}.")
        partial.remove()
