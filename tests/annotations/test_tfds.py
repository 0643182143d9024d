"""Reads data sets that tensorflow-datasets itself builds here."""

import io

import numpy as np
import pytest
import tensorflow_datasets as tfds
from PIL import Image

from tests.annotations.conftest import captions, read, splits
from tfrecords_tools.io.errors import UserError


def photo(shade):
    file = io.BytesIO()
    Image.new("RGB", (8, 8), (shade, 0, 0)).save(file, "PNG")
    file.seek(0)
    return file


class TinyCoco(tfds.core.GeneratorBasedBuilder):
    """The features and splits of `coco_captions`."""

    VERSION = tfds.core.Version("1.1.0")
    BUILDER_CONFIGS = (tfds.core.BuilderConfig(name="2014"),)

    def _info(self):
        features = {
            "image": tfds.features.Image(),
            "image/filename": tfds.features.Text(),
            "image/id": np.int64,
            "objects": tfds.features.Sequence({"id": np.int64, "bbox": tfds.features.BBoxFeature()}),
            "captions": tfds.features.Sequence({"text": np.str_, "id": np.int64}),
        }
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        ids = {"train": [0, 1, 2], "restval": [3], "val": [4], "test": [5]}
        return {split: self._generate_examples(held) for split, held in ids.items()}

    def _generate_examples(self, ids):
        for n in ids:
            texts = [{"text": text, "id": 9} for text in (f"Dog number {n}", "一只狗")]
            names = {"image/filename": f"COCO_{n}.jpg", "image/id": n}
            yield n, {"image": photo(n), **names, "objects": [], "captions": texts}


class Nameless(tfds.core.GeneratorBasedBuilder):
    VERSION = tfds.core.Version("1.0.0")

    def _info(self):
        features = {"picture": tfds.features.Image(), "caption": tfds.features.Text()}
        return self.dataset_info_from_configs(features=tfds.features.FeaturesDict(features))

    def _split_generators(self, dl_manager):
        return {"train": self._generate_examples()}

    def _generate_examples(self):
        return ((n, {"picture": photo(n), "caption": f"Shade {n}"}) for n in range(10))


@pytest.fixture(scope="module", autouse=True)
def data_dir(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tfds")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
        patch.setattr(tfds.core.constants, "DATA_DIR", str(folder))  # Where TFDS_DATA_DIR goes at import.
        for builder in (TinyCoco, Nameless):
            offline = tfds.download.DownloadConfig(try_download_gcs=False)
            builder(data_dir=folder).download_and_prepare(download_config=offline)
        yield folder


def shade(found, image):
    return Image.open(io.BytesIO(found.photo(image, None))).getpixel((0, 0))[0]


def test_a_set_like_coco_captions_is_read_by_name():
    found = read("tfds:tiny_coco")
    expected = enumerate(["train"] * 4 + ["val", "test"])
    assert sorted((i.id, i.name, i.split, i.captions, shade(found, i)) for i in found.images) == [
        (n, f"COCO_{n}.jpg", split, (f"Dog number {n}", "一只狗"), n) for n, split in expected
    ]
    assert "COCO_3.jpg" not in splits("tfds:tiny_coco", restval=False)


def test_a_full_name_or_the_built_folder_gives_the_same(data_dir):
    folder = data_dir / "tiny_coco/2014/1.1.0"
    assert captions("tfds:tiny_coco") == captions("tfds:tiny_coco/2014:1.1.0") == captions(folder)


def test_a_set_with_no_names_and_one_split():
    found = read("tfds:nameless")
    assert sorted(image.split for image in found.images) == ["test", *["train"] * 8, "val"]
    assert all(image.captions == (f"Shade {shade(found, image)}",) for image in found.images)


@pytest.mark.parametrize(
    ("name", "settings", "message"),
    [
        ("coco_captions", {}, 'builder."coco_captions"..download_and_prepare'),
        ("not a name!", {}, "cannot open"),
        ("tiny_coco", {"image_column": "file"}, "no feature file"),
    ],
)
def test_mistakes(name, settings, message):
    with pytest.raises(UserError, match=message):
        read(f"tfds:{name}", **settings)


def test_a_shard_is_opened_once_for_all_its_photos(opened):
    found = read("tfds:nameless")
    opened.clear()
    assert sorted(shade(found, image) for image in reversed(found.images)) == list(range(10))
    assert len(opened) == 1
