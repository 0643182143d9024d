import pytest

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation.references import References

IMAGES = [
    ("val2014/COCO_val2014_000000000042.jpg", 42, "test"),
    ("7", 7, "test"),
    ("dog.v2.jpg", 0, "test"),
    ("cats/1.png", "cats/1.png", "val"),
    ("cows/1.png", "cows/1.png", "val"),
    ("hen.jpg", 2, "train"),
    ("hen.png", 3, "train"),
    ("3.jpg", 4, "train"),
]
REFERENCES = References([CaptionedImage(*image, captions=(f"of {image[0]}",)) for image in IMAGES])


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        (42, 42),
        ("42", 42),
        ("000000000042", 42),
        ("COCO_val2014_000000000042.jpg", 42),
        ("photos/000000000007.jpg", 7),
        ("/home/me/dog.v2.jpg", 0),
        ("dog.v2", 0),
        ("C:\\photos\\cats\\1.png", "cats/1.png"),
        ("./cows/1.png", "cows/1.png"),
        ("hen.png", 3),
        (3, 3),
        ("3.jpg", 4),
    ],
)
def test_an_id_or_a_file_name_finds_its_image(given, meant):
    assert REFERENCES.match({given: "text"}, "r.json") == {meant: "text"}


@pytest.mark.parametrize("stranger", [99, "pigs/1.png", "dog.jpg", "2.jpg", ""])
def test_a_stranger_is_given_to_no_image(stranger):
    assert REFERENCES.match({42: "a", stranger: "b"}, "r.json") == {42: "a", stranger: "b"}


@pytest.mark.parametrize(
    ("ids", "message"),
    [
        (["1.png"], "any of 2 .cats/1.png, cows/1.png"),
        ([0, "dog.v2.jpg"], "duplicate ids: 0 and dog.v2.jpg"),
        ([98, 99], "No id in r.json has a reference.*98, 99.*42, 7, 0"),
    ],
)
def test_mistakes_are_named(ids, message):
    with pytest.raises(UserError, match=message):
        REFERENCES.match(dict.fromkeys(ids, "text"), "r.json")


def test_only_the_scored_splits_can_be_missing_and_only_others_can_be_copied():
    assert list(REFERENCES.around([7, 99])) == [42, 7, 0]
    assert REFERENCES.training_captions([7]) == ["of hen.jpg", "of hen.png", "of 3.jpg"]
    assert REFERENCES.training_captions([2]) is None
