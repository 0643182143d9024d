import pytest

from tfrecords_tools.annotations import CaptionedImage
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation.references import References
from vrcda_tf.evaluation.results import Entry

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
        (["1.png"], "could be cats/1.png or cows/1.png"),
        ([0, "dog.v2.jpg"], "duplicate ids: 0 and dog.v2.jpg"),
        ([98, 99], "No id in r.json has a reference.*98, 99.*42, 7, 0"),
    ],
)
def test_mistakes_are_named(ids, message):
    with pytest.raises(UserError, match=message):
        REFERENCES.match(dict.fromkeys(ids, "text"), "r.json")


def test_only_the_scored_splits_can_be_missing_and_only_others_can_be_copied():
    assert list(REFERENCES.for_splits_of([7, 99])) == [42, 7, 0]
    assert REFERENCES.training_captions([7]) == ["of hen.jpg", "of hen.png", "of 3.jpg"]
    assert REFERENCES.training_captions([2]) is None


# As in Sydney-Captions, the ids count from 0 and the files from 1.
OFFSET = References([CaptionedImage(f"{i + 1}.tif", i, "test", ("text",)) for i in range(6)])


def test_one_reading_serves_a_whole_file_and_a_note_tells_of_the_other():
    notes = []
    assert OFFSET.match([Entry(str(n), f"{n}") for n in range(1, 7)], "r.json") == {
        n - 1: f"{n}" for n in range(1, 7)
    }
    OFFSET.match([Entry(str(n), "") for n in range(1, 6)], "r.json", notes)
    assert "means 2.tif by id, and 1.tif by name" in notes[0]


def test_a_mapping_of_the_references_own_ids_is_taken_as_it_is():
    notes = []
    assert OFFSET.match({1: "a", 2: "b"}, "run", notes) == {1: "a", 2: "b"}
    assert notes == []


def test_an_unknown_name_is_not_taken_for_an_id():
    matched = OFFSET.match([Entry(0, "stray"), *(Entry(f"0{n}", "") for n in range(2, 7))], "r.json")
    assert matched.get(0) is None and len(matched) == 6


@pytest.mark.parametrize("stranger", [[], [Entry(3, "of no image", "photos/9.tif")]])
def test_a_file_name_wins_over_a_counter(stranger):
    entries = [Entry(1, "four", "photos/4.tif"), Entry(2, "one", "photos/1.tif"), *stranger]
    matched = OFFSET.match(entries, "r.json")
    assert {key: text for key, text in matched.items() if isinstance(key, int)} == {3: "four", 0: "one"}


def test_accents_and_letter_case_do_not_matter():
    references = References([CaptionedImage(name, name, "test", ("text",)) for name in ("Café.jpg", "b.jpg")])
    matched = references.match({"photos/Cafe\u0301.jpg": "a", "photos/B.JPG": "b"}, "r.json")
    assert matched == {"Café.jpg": "a", "b.jpg": "b"}
