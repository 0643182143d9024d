"""Parquet files and WebDataset tar shards, written here by Arrow and tarfile."""

import concurrent.futures
import io
import json
import random
import tarfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from tests.annotations.conftest import captions, read
from tfrecords_tools.annotations import embedded
from tfrecords_tools.io import files, storage
from tfrecords_tools.io.errors import UserError


def photo(number):
    return b"photo %d" % number


def parquet(rows, **options):
    pq.write_table(pa.Table.from_pylist(rows), file := io.BytesIO(), **options)
    return file.getvalue()


def tar(members, mode="w"):
    with tarfile.open(fileobj=(file := io.BytesIO()), mode=mode) as archive:
        for name, content in members.items():
            header = tarfile.TarInfo(name)
            header.size = len(content)
            archive.addfile(header, io.BytesIO(content))
    return file.getvalue()


def hub_rows(numbers, name="{}.jpg"):
    return [
        {"image": {"bytes": photo(n), "path": name and name.format(n)}, "text": f"Dog {n}", "vector": [0.5]}
        for n in numbers
    ]


def members(numbers, suffix="txt"):
    texts = {n: f"Dog {n}\n" if suffix == "txt" else json.dumps({"caption": f"Dog {n}"}) for n in numbers}
    return {f"{n}.jpg": photo(n) for n in numbers} | {f"{n}.{suffix}": texts[n].encode() for n in numbers}


SHARDS = {
    "Parquet": lambda numbers: parquet(hub_rows(numbers), row_group_size=7),
    "Parquet with no names": lambda numbers: parquet(hub_rows(numbers, None)),
    "Parquet with one name": lambda numbers: parquet(hub_rows(numbers, "image.jpg")),
    "Parquet of plain bytes": lambda numbers: parquet(
        [{"jpg": photo(n), "file": f"{n}.jpg", "captions": [f"Dog {n}"]} for n in numbers]
    ),
    "tar": lambda numbers: tar(members(numbers)),
    "tar with JSON": lambda numbers: tar(members(numbers, "json")),
    "tar.gz": lambda numbers: tar(members(numbers), "w:gz"),
}


def pairs(found, images):
    return sorted((image.captions, found.photo(image, None)) for image in images)


@pytest.mark.parametrize("kind", SHARDS)
def test_each_caption_has_its_own_photo_in_any_order_and_on_threads(save, monkeypatch, kind):
    monkeypatch.setattr(embedded, "_RECENT_BYTES", 30)
    found = read(save("one", SHARDS[kind](range(20))), save("two", SHARDS[kind](range(20, 40))))
    images = random.Random(0).sample(found.images, 40)
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        contents = pool.map(lambda image: found.photo(image, None), images)
        held = sorted(zip((image.captions for image in images), contents, strict=True))
    assert held == sorted(((f"Dog {n}",), photo(n)) for n in range(40))


@pytest.mark.parametrize("kind", ["Parquet with no names", "tar", "tar.gz"])
def test_a_remote_shard_is_opened_once_when_read_by_position(opened, kind):
    for shard in range(6):
        storage.write_bytes(f"ram://shards/{shard}", SHARDS[kind](range(5 * shard, 5 * shard + 5)))
    found = read("ram://shards/*")
    opened.clear()
    assert len(set(pairs(found, sorted(found.images, key=found.position)))) == 30
    assert len(opened) == 6
    files.remove("ram://shards")


def test_a_hub_folder_takes_its_splits_from_the_shards_names(save, tmp_path):
    save("data/train-00000-of-00002.parquet", parquet(hub_rows([0, 0], "0.jpg")))
    save("data/train-00001-of-00002.parquet", parquet(hub_rows([1])))
    save("data/validation-00000-of-00001.parquet", parquet(hub_rows([2], "0.jpg")))
    save("dataset_infos.json", {"default": {}})
    found = read(tmp_path)
    assert [(image.split, len(image.captions), found.photo(image, None)) for image in found.images] == [
        ("train", 2, photo(0)),
        ("train", 1, photo(1)),
        ("val", 1, photo(2)),
    ]


def test_an_img2dataset_folder_is_read_from_its_tars(save, tmp_path):
    save("00000.tar", tar(members([0]) | {"9.txt": b"Of nothing"}))
    save("00000.parquet", parquet([{"key": "0", "caption": "Dog 0"}]))
    save("00000_stats.json", {"count": 1})
    assert captions(tmp_path) == {"0.jpg": ["Dog 0"]}
    assert "with no photo, left out: 1 (9.txt)" in read(tmp_path).notes[0]


@pytest.mark.parametrize("image", ["a.jpg", {"bytes": None, "path": "a.jpg"}])
def test_parquet_without_photos_names_files(save, image):
    save("a.jpg", photo(1))
    found = read(save("c.parquet", parquet([{"image": image, "captions": ["A dog", "A pup"]}])))
    assert pairs(found, found.images) == [(("A dog", "A pup"), photo(1))]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        pytest.param(SHARDS["Parquet"](range(9))[:-20], "not a whole Parquet file", id="Parquet"),
        pytest.param(tar(members([0]) | {"1.jpg": bytes(5000)})[:4000], "not a whole tar file", id="tar"),
        pytest.param(tar({"a.jpg": b"", "all.csv": b"a.jpg,A dog"}), "Unpack it", id="archive"),
    ],
)
def test_a_bad_shard_is_refused_with_the_cause(save, content, message):
    with pytest.raises(UserError, match=message):
        read(save("shard", content))


@pytest.mark.parametrize(("samples", "kept"), [(40, 0.5), (64, 0.5), (40, 0.8), (2, 0.35)])
def test_a_shard_that_ends_in_zeros_is_refused(save, samples, kept):
    whole = tar(members(range(samples)))
    cut = int(kept * len(whole))
    with pytest.raises(UserError, match="not a whole tar file"):
        read(save("s.tar", whole[:cut].ljust(len(whole), b"\0")))


@pytest.mark.parametrize("record", [512, 10_240, 2**20])
def test_a_shard_may_be_padded_to_any_usual_record(save, record):
    content = tar(members(range(12)))[: 24 * 1024 + 1024]
    assert len(captions(save("s.tar", content + bytes(-len(content) % record)))) == 12
