import time

import hypothesis
import pytest
from hypothesis import strategies as st

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io.matching import Matcher
from tfrecords_tools.io.names import NameIndex


def matcher(*images):
    """Each image is a name, or a name and an id."""
    pairs = [(image, image) if isinstance(image, str) else image for image in images]
    return Matcher(CaptionedImage(name, number, "test", ()) for name, number in pairs)


def names(match):
    return [image and image.name for image in match.images]


COUNTED_FROM_ZERO = matcher(*((f"{number + 1}.tif", number) for number in range(4)))


@pytest.mark.parametrize(
    ("key", "meant"),
    [
        (42, "val/COCO_val2014_000000000042.jpg"),
        ("000000000042", "val/COCO_val2014_000000000042.jpg"),
        ("42.jpg", "val/COCO_val2014_000000000042.jpg"),
        ("photos/CAFE\u0301.JPG", "Café.jpg"),
        ("C:\\photos\\cats\\1.png", "cats/1.png"),
        ("cats/1", "cats/1.png"),
        ("birds/1.png", None),
        ("hen.png", "hen.png"),
        ("x/Ab.jpg", "Ab.jpg"),
        ("", None),
    ],
)
def test_a_key_finds_its_image(key, meant):
    images = ["Café.jpg", "cats/1.png", "cows/1.png", "hen.jpg", "hen.png", "aB.jpg", "Ab.jpg"]
    match = matcher(("val/COCO_val2014_000000000042.jpg", 42), *images).match([key, "hen.jpg"])
    assert names(match) == [meant, "hen.jpg"]
    assert not match.notes and not match.ambiguous


def test_a_key_that_fits_several_images_gets_none():
    match = matcher("cats/1.png", "cows/1.png").match(["1.png"])
    assert names(match) == [None]
    assert [image.name for image in match.ambiguous["1.png"]] == ["cats/1.png", "cows/1.png"]


@pytest.mark.parametrize(
    ("keys", "stems", "note"),
    [
        ([0, 1, 2, 3], [1, 2, 3, 4], None),
        ([1, 2, 3, 4], [1, 2, 3, 4], "read as names"),
        ([1, 2, 3], [2, 3, 4], "1 means 2.tif by id, and 1.tif by name"),
        (["01", "02"], [1, 2], "read as names"),
        (["1.tif", "2.tif"], [1, 2], None),
    ],
)
def test_one_reading_holds_for_the_whole_file(keys, stems, note):
    match = COUNTED_FROM_ZERO.match(keys)
    assert names(match) == [f"{stem}.tif" for stem in stems]
    assert note in match.notes[0] if note else not match.notes


def test_a_file_name_wins_over_a_counter():
    match = matcher("1.jpg", "2.jpg").match([1, 2], names=["photos/2.jpg", "photos/1.jpg"])
    assert names(match) == ["2.jpg", "1.jpg"]
    assert "file names are used" in match.notes[0]
    match = matcher("x/1.jpg", "x/2.jpg").match([1, 2], names=["photos/2.jpg", "photos/9.jpg"])
    assert names(match) == ["x/2.jpg", None]


def test_folders_are_ignored_only_if_none_agrees():
    images = matcher("cats/1.jpg", "dogs/2.jpg")
    assert names(images.match(["birds/1", "dogs/2"])) == [None, "dogs/2.jpg"]
    match = images.match(["part0/1", "part1/2"])
    assert names(match) == ["cats/1.jpg", "dogs/2.jpg"] and "file names alone" in match.notes[0]


def test_namesakes_take_linear_time():
    paths = [f"item{number}/front.jpg" for number in range(10_000)]
    start = time.process_time()
    assert names(matcher(*paths).match([*paths, *["front.jpg"] * 10_000]))[:10_000] == paths
    assert time.process_time() - start < 10  # Comparing every pair takes minutes.


PATHS = st.lists(st.sampled_from("abc"), max_size=3).map(lambda folders: [*folders, "x.jpg"])


@hypothesis.settings(max_examples=200)
@hypothesis.given(st.lists(PATHS, max_size=6), PATHS)
def test_the_index_agrees_with_comparing_every_path(paths, name):
    def fit(path):
        shared = min(len(path), len(name))
        return (shared, path == name) if path[-shared:] == name[-shared:] else None

    best = max(filter(None, map(fit, paths)), default=None)
    expected = [position for position, path in enumerate(paths) if best and fit(path) == best]
    assert list(NameIndex(map("/".join, paths)).find("/".join(name))) == expected
