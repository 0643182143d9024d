import contextlib
import pathlib

import hypothesis
import pytest
from hypothesis import strategies as st

from tests.annotations.conftest import read
from tfrecords_tools.annotations.photo_folder import PhotoFolder
from tfrecords_tools.io.errors import UserError


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("root")
    inside = ["a.jpg", "val2017/000000000042.jpg", "x/twin.jpg", "y/twin.jpg", "x/Cafe\u0301.JPG"]
    for name in ["secret.jpg", "photos2/secret.jpg", *(f"photos/{name}" for name in inside)]:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def locate(root, name):
    return pathlib.Path(PhotoFolder(str(root / "photos")).locate(name.replace("ROOT", str(root))))


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("./x/../a.jpg", "a.jpg"),
        ("a", "a.jpg"),
        ("images/a.jpg", "a.jpg"),
        ("ROOT/photos/x/twin.jpg", "x/twin.jpg"),
        ("C:\\Users\\me\\y\\twin.jpg", "y/twin.jpg"),
        ("/another/machine/a.jpg", "a.jpg"),
        ("000000000042.jpg", "val2017/000000000042.jpg"),
        ("42", "val2017/000000000042.jpg"),
        ("café.jpg", "x/Cafe\u0301.JPG"),
    ],
)
def test_a_name_finds_its_file(root, name, file):
    assert locate(root, name) == root / "photos" / file


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("../secret.jpg", "leads outside"),
        ("x/../../secret.jpg", "leads outside"),
        ("..\\secret.jpg", "leads outside"),
        ("ROOT/secret.jpg", "leads outside"),
        ("ROOT/photos2/secret.jpg", "leads outside"),
        ("ROOT/photos/../secret.jpg", "leads outside"),
        ("file://ROOT/secret.jpg", "is not in"),
        ("a\0.jpg", "is not in"),
        ("z/twin.jpg", "is not in"),
        ("twin.jpg", "may be x/twin.jpg or y/twin.jpg"),
    ],
)
def test_a_name_that_leads_outside_or_nowhere_is_refused(root, name, message):
    with pytest.raises(UserError, match=message):
        locate(root, name)


@hypothesis.settings(max_examples=200)
@hypothesis.given(
    st.lists(st.sampled_from(["..", ".", "", "x", "photos", "photos2", "ROOT"]), max_size=5),
    st.sampled_from(["/", "\\", "//"]),
    st.sampled_from(["secret.jpg", "a.jpg"]),
)
def test_no_name_leads_outside(root, folders, slash, file):
    with contextlib.suppress(UserError):
        assert locate(root, slash.join([*folders, file])).resolve() == (root / "photos/a.jpg").resolve()


def test_an_image_does_not_take_its_namesakes_photo(save, tmp_path):
    save("cats/1.jpg", b"cat")
    found = read(save("c.csv", "cats/1.jpg,A cat\ndogs/1.jpg,A dog\n"))
    cat, dog = found.images
    assert found.photo(cat, str(tmp_path / "cats")) == b"cat"
    with pytest.raises(UserError, match=r"dogs/1.jpg is not in"):
        found.photo(dog, str(tmp_path / "cats"))
