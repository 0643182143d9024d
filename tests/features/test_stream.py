import base64
import gzip
import json
import tracemalloc

import h5py
import hypothesis
import numpy as np
import pytest
from hypothesis import strategies as st

from tests.notes import logged
from tfrecords_tools import annotations, features
from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io import files
from tfrecords_tools.io.errors import UserError

BOX = np.float32([20, 10, 100, 100])  # In a photo of 200 × 100.
FRACTIONS = [0.1, 0.1, 0.5, 1]


def regions(key, count=3, channels=8):
    return np.random.default_rng(key).random((count, channels), np.float32)


def row(key, count=3, channels=8):
    arrays = np.tile(BOX, count), regions(key, count, channels)
    return b"\t".join([b"%d\t200\t100\t%d" % (key, count), *map(base64.b64encode, arrays)]) + b"\r\n"


def coco(*ids):
    return [CaptionedImage(f"val2014/COCO_val2014_{n:012}.jpg", n, "train", ("A dog",)) for n in ids]


def named(*names):
    return [CaptionedImage(name, name, "train", ("A dog",)) for name in names]


def stream(path, images):
    """Each image's arrays by its id, and the reports."""
    with logged() as reports:
        found = [(image.id, arrays) for image, *arrays in features.stream(str(path), images)]
    assert len(dict(found)) == len(found)
    return dict(found), "\n".join(reports)


@pytest.mark.parametrize("given", ["", "f.tsv", "f.tsv.*", "f.tsv.0,{}/f.tsv.1"])
def test_tsv_shards_with_any_number_of_regions(tmp_path, given):
    (tmp_path / "f.tsv.0").write_bytes(row(1, 10) + row(99))
    (tmp_path / "f.tsv.1").write_bytes(row(2, 100))
    found, reports = stream(tmp_path / given.format(tmp_path), coco(1, 2))
    assert list(found) == [1, 2] and not reports
    for key, count in {1: 10, 2: 100}.items():
        np.testing.assert_array_equal(found[key][0], regions(key, count))
        np.testing.assert_allclose(found[key][1], [FRACTIONS] * count)


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace(b"\r\n", b"\n\n").rstrip(),
        lambda text: b"\xef\xbb\xbf" + text,
        lambda text: b"image_id\timage_w\timage_h\tnum_boxes\tboxes\tfeatures\n" + text,
        lambda text: (
            b'"image_id"\t"image_w"\n"' + text.replace(b"\t", b'"\t"').replace(b"\r\n", b'"\n"')[:-1]
        ),
    ],
)
def test_a_tsv_saved_another_way(tmp_path, saved):
    (tmp_path / "features").write_bytes(saved(row(1) + row(2)))
    found, reports = stream(tmp_path / "features", coco(1, 2))
    np.testing.assert_array_equal([found[1][0], found[2][0]], [regions(1), regions(2)])
    assert not reports


@hypothesis.settings(max_examples=100)
@hypothesis.given(st.integers(1, len(row(7)) - 3))
def test_a_row_cut_anywhere_is_reported_and_a_later_copy_is_used(tmp_path_factory, length):
    path = tmp_path_factory.getbasetemp() / "cut.tsv"
    path.write_bytes(row(7)[:length] + b"\n" + row(8) + row(7))
    found, reports = stream(path, coco(7, 8))
    np.testing.assert_array_equal(found[7][0], regions(7))
    assert "cut.tsv, line 1 (image 7): the row is cut" in reports


def test_rows_join_by_cocoid_and_not_by_imgid(tmp_path):
    images = [
        {"filename": f"{name}.jpg", "cocoid": cocoid, "imgid": imgid, "sentences": [{"raw": name}]}
        for name, cocoid, imgid in [("dog", 1, 2), ("cat", 2, 1), ("cow", 5, 3)]
    ]
    (tmp_path / "k.json").write_text(json.dumps({"images": images}))
    (tmp_path / "f.tsv").write_bytes(row(1) + row(2) + row(3))
    read = annotations.read(annotations.Source((str(tmp_path / "k.json"),)))
    with logged() as reports:
        found = {i.name: held for i, held, _ in features.stream(str(tmp_path), read.images)}
    np.testing.assert_equal(found, {"dog.jpg": regions(1), "cat.jpg": regions(2)})
    assert reports == [f"Images with no features in {tmp_path}: 1 (cow.jpg)."]


def test_memory_does_not_grow_with_the_file(tmp_path):
    rest = row(0, 36, 2048)[1:]
    with open(tmp_path / "f.tsv", "wb") as file:
        file.writelines(b"%d%b" % (key, rest) for key in range(100))  # 39 MB
    tracemalloc.start()
    try:
        assert sum(1 for _ in features.stream(str(tmp_path), coco(*range(100)))) == 100
        assert tracemalloc.get_traced_memory()[1] < 8_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("key", ["feat", "features", "x", "z"])
@pytest.mark.parametrize("name", ["42", "000000000042", "COCO_val2014_000000000042.jpg"])
def test_npz_keys_and_names(tmp_path, key, name):
    np.savez(tmp_path / f"{name}.npz", **{key: regions(1)}, bbox=[BOX] * 3, image_w=200, image_h=100)
    found, _ = stream(tmp_path, coco(42))
    np.testing.assert_array_equal(found[42][0], regions(1))
    np.testing.assert_allclose(found[42][1], [FRACTIONS] * 3)


def test_grids_and_vectors(tmp_path):
    grid = regions(1, 6).reshape(2, 3, 8)
    for name, array in {"last": grid, "first": grid.transpose(2, 0, 1)[None], "vector": grid[0, 0]}.items():
        np.save(tmp_path / name, array)
    found, _ = stream(tmp_path, named("last.jpg", "first.jpg", "vector.jpg"))
    for name in ("last.jpg", "first.jpg"):
        np.testing.assert_array_equal(found[name][0], regions(1, 6))
        np.testing.assert_allclose(found[name][1][4], [1 / 3, 0.5, 2 / 3, 1])
    np.testing.assert_array_equal(found["vector.jpg"][0], regions(1, 1))


def test_namesakes_are_told_apart_by_their_folders(tmp_path):
    for key, folder in enumerate(["train", "val"]):
        (tmp_path / folder).mkdir()
        np.save(tmp_path / folder / "a", regions(key))
    found, _ = stream(tmp_path, named("val/a.jpg", "train/a.jpg"))
    np.testing.assert_array_equal([found["train/a.jpg"][0], found["val/a.jpg"][0]], [regions(0), regions(1)])


def test_damaged_files_are_named_and_the_rest_go_on(tmp_path):
    np.savez(tmp_path / "0", feat=regions(0))
    (tmp_path / "1.npz").write_bytes((tmp_path / "0.npz").read_bytes()[:-30])
    (tmp_path / "2.npy").touch()
    np.save(tmp_path / "3", regions(3) * np.nan)
    np.save(tmp_path / "4", regions(4) * 1e6)
    np.savez(tmp_path / "5", one=regions(5), other=regions(5))
    np.savez_compressed(tmp_path / "6", feat=np.zeros((1000, 20_000), np.float32))
    found, reports = stream(tmp_path, coco(*range(7)))
    assert list(found) == [0]
    causes = ["zip file", "not a NumPy file", "NaN", "beyond float16", "holds one, other", "limit of 64 MiB"]
    for number, (cause, report) in enumerate(zip(causes, reports.splitlines()[:-1], strict=True), start=1):
        assert f"(image {number})" in report and cause in report


def test_hdf5(tmp_path):
    with h5py.File(tmp_path / "detections.hdf5", "w") as file:
        file.update({"1_features": regions(1), "1_boxes": [FRACTIONS] * 3, "1_cls_prob": regions(9, 3, 5)})
        file["2"] = regions(2, 5)
    found, reports = stream(tmp_path / "detections.hdf5", coco(1, 2))
    np.testing.assert_equal([found[1][0], found[2][0]], [regions(1), regions(2, 5)])
    np.testing.assert_allclose(found[1][1], [FRACTIONS] * 3)
    assert not reports


def test_remote_paths_go_through_gfile():
    import tensorflow as tf

    with tf.io.gfile.GFile("ram://features/f.tsv", "wb") as file:
        file.write(row(1) + row(2))
    assert list(stream("ram://features/f.tsv", coco(1, 2))[0]) == [1, 2]
    with files.open_bytes("ram://features/f.tsv") as file:  # As h5py reads.
        assert file.seek(-4, 2) == len(row(1) + row(2)) - 4
        assert file.read() == row(2)[-4:]


def test_features_of_other_images_get_a_hint(tmp_path):
    (tmp_path / "f.tsv").write_bytes(row(150367))
    found, reports = stream(tmp_path, named("dog.jpg"))
    assert not found and "keys like 150367" in reports and "names like dog.jpg" in reports


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("f.tsv", None, "does not exist"),
        ("f.tsv", b"", "not a bottom-up TSV"),
        ("f.tsv", b"a.jpg\tA dog\n", "not a bottom-up TSV"),
        ("f.h5", b"\x89HDF and no more", "not a whole HDF5 file"),
    ],
)
def test_a_wrong_file_is_refused(tmp_path, name, content, message):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(UserError, match=message):
        stream(tmp_path / name, coco(1))


def test_features_of_two_widths_are_refused(tmp_path):
    np.save(tmp_path / "1", regions(1)), np.save(tmp_path / "2", regions(2, channels=16))
    with pytest.raises(UserError, match="16 channels, and the features before it 8"):
        stream(tmp_path, coco(1, 2))


def test_real_bottom_up_rows(shared):
    [path] = (shared / "bottom_up").glob("*.tsv")
    rows = [line.split("\t") for line in path.read_text().splitlines()]
    found, reports = stream(path, coco(*(int(fields[0]) for fields in rows)))
    assert len(found) == 10 and not reports
    for key, width, height, _, *encoded in rows:
        boxes, expected = (np.frombuffer(base64.b64decode(text), "<f4").reshape(36, -1) for text in encoded)
        np.testing.assert_array_equal(found[int(key)][0], expected)
        np.testing.assert_allclose(found[int(key)][1] * ([int(width), int(height)] * 2), boxes, rtol=1e-5)


def test_real_npz_files(shared):
    images = annotations.read(annotations.Source((str(shared / "bottom_up/npz_captions.jsonl"),))).images
    found, reports = stream(shared / "bottom_up/npz", images)
    assert len(found) == 8 and not reports
    for name, (held, boxes) in found.items():
        np.testing.assert_array_equal(held, np.load(shared / f"bottom_up/npz/{name}.npz")["x"])
        assert (boxes[:, 2:] > boxes[:, :2]).all() and boxes.max() <= 1


def test_a_namesake_in_another_folder_is_never_used(tmp_path):
    for key, name in enumerate(["birds/1", "cats/1", "dogs/2", "birds/3", "x/4", "y/4"]):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        np.save(tmp_path / name, regions(key))
    found, reports = stream(tmp_path, named("cats/1.jpg", "dogs/2.jpg", "cats/3.jpg", "4.jpg"))
    np.testing.assert_equal(
        {n: held[0] for n, held in found.items()}, {"cats/1.jpg": regions(1), "dogs/2.jpg": regions(2)}
    )
    assert "4.jpg may be x/4 or y/4" in reports and "2 (cats/3.jpg, 4.jpg)" in reports


def test_a_tsvs_keys_are_all_read_as_names_if_those_fit_more(tmp_path):
    (tmp_path / "f [1].tsv.0.gz").write_bytes(gzip.compress(row(1) + row(2) + row(3)))
    images = [CaptionedImage(f"{number + 1}.tif", number, "train", ("A dog",)) for number in range(3)]
    found, reports = stream(tmp_path / "f [1].tsv", images)
    np.testing.assert_equal([found[number][0] for number in range(3)], [regions(key) for key in (1, 2, 3)])
    assert "read as names" in reports
