"""Each format but plain tables and tensorflow-datasets."""

import collections
import contextlib
import json

import hypothesis
import pytest
from hypothesis import strategies as st

from tests.annotations.conftest import captions, read, splits
from tfrecords_tools.io.errors import UserError

EXPECTED = {"a.jpg": ['" Hi " , says a dog', "A pup | its ball"], "b.jpg": ["A cat #1"]}
PAIRS = [(name, caption) for name, held in EXPECTED.items() for caption in held]
RECORDS = [{"file_name": name, "text": caption} for name, caption in PAIRS]
TOKENS = "".join(f"{name}#{n}\t{caption}\r\n" for n, (name, caption) in enumerate(PAIRS))
BARS = 'a.jpg| 0| " Hi " , says a dog\na.jpg| 1| A pup | its ball\nb.jpg| 4   A cat #1\n'


def coco(**captions_by_name):
    ids = {name: ord(name) for name in captions_by_name}
    return {
        "images": [{"id": number, "file_name": f"{name}.jpg"} for name, number in ids.items()],
        "annotations": [
            {"image_id": str(ids[name]), "caption": caption}
            for name, held in captions_by_name.items()
            for caption in held
        ],
    }


def karpathy(name, split, held=("A dog",), **more):
    return {
        "filename": name,
        "split": split,
        "sentences": [{"raw": c, "tokens": ["x"]} for c in held],
        **more,
    }


FORMS = {
    "token file": ("Flickr token", TOKENS),
    "token file with a title": ("Flickr token", f"\ufeffCaptions\n\n{TOKENS}\t\n"),
    "results.csv": ("Kaggle", f"image_name| comment_number| comment\n{BARS}||\n"),
    "results.csv with no header": ("Kaggle", BARS),
    "COCO": ("COCO", coco(a=EXPECTED["a.jpg"], b=EXPECTED["b.jpg"])),
    "Karpathy": ("Karpathy", {"images": [karpathy(n, "test", held) for n, held in EXPECTED.items()]}),
    "lines": ("JSON lines", "\r\n\r\n".join(map(json.dumps, RECORDS))),
    "lines of lists": (
        "JSON lines",
        "\n".join(json.dumps({"image": name, "captions": held}) for name, held in EXPECTED.items()),
    ),
    "records": ("JSON", RECORDS),
    "columns": ("JSON", {key: [record[key] for record in RECORDS] for key in RECORDS[0]}),
    "by name": ("JSON", EXPECTED),
}


@pytest.mark.parametrize("form", FORMS)
def test_the_format_is_known_by_its_content(save, form):
    format, content = FORMS[form]
    path = save("no_extension", content)
    assert captions(path) == EXPECTED
    assert read(path).format.startswith(format)


def test_karpathy_ids_folders_and_restval(save):
    images = [
        karpathy("a.jpg", "restval", filepath="val2014", cocoid=42, imgid=0),
        karpathy("b.jpg", "train", imgid=0),
        karpathy("c.jpg", "val"),
    ]
    path = save("dataset.json", {"images": images})
    assert [(image.name, image.id, image.split) for image in read(path).images] == [
        ("val2014/a.jpg", 42, "train"),
        ("b.jpg", 0, "train"),
        ("c.jpg", "c.jpg", "val"),
    ]
    assert splits(path, restval=False) == {"b.jpg": "train", "c.jpg": "val"}


def test_coco_files_take_their_splits_from_their_names_or_from_the_flag(save, tmp_path):
    train = save("test/annotations/captions_train2017.json", coco(a=["A dog"], c=[]))
    val = save("test/annotations/captions_val2017.json", coco(b=["A cat"]))
    save("test/annotations/instances_val2017.json", {"images": [{"id": 1}], "annotations": []})
    for given in ([train, val], [tmp_path / "test"], [train.parent / "captions_*.json"]):
        assert splits(*given) == {"a.jpg": "train", "b.jpg": "val"}
    assert splits(f"val={train}", f"test={val}") == {"a.jpg": "val", "b.jpg": "test"}
    assert "Images with no caption, left out: 1 (c.jpg)." in read(train, val).notes


def test_a_hugging_face_folder_keeps_namesakes_apart(save, tmp_path):
    save("train/metadata.jsonl", {"file_name": "1.jpg", "text": "A dog"})
    save("validation/metadata.csv", "file_name,text\n1.jpg,A cat\n")
    save("train/1.jpg", b"dog"), save("validation/1.jpg", b"cat")
    found = read(tmp_path)
    assert found.format.startswith("Hugging Face")
    assert [(image.split, image.captions, found.photo(image, None)) for image in found.images] == [
        ("train", ("A dog",), b"dog"),
        ("val", ("A cat",), b"cat"),
    ]


def test_a_text_file_beside_each_photo(save, tmp_path):
    for name in ("a.JPG", "more/b.png", "bare.jpg", ".hidden.jpg"):
        save(name, b"")
    save("a.txt", "A dog, running\r\nCafé\r\n", "utf-16")
    save("more/b.png.txt", "A cat")
    save("notes.txt", "Buy milk")
    assert captions(tmp_path) == {"a.JPG": ["A dog, running", "Café"], "more/b.png": ["A cat"]}
    notes = " ".join(read(tmp_path).notes)
    assert "(notes.txt)" in notes and "(bare.jpg)" in notes


def test_odd_json_values(save):
    lines = (
        r'{"image": "a.jpg", "caption": [1.50, null, "cut \ud83d"]} {"image": "\ud83d.jpg", "caption": "x"}'
    )
    path = save("c.jsonl", lines)
    assert captions(path) == {"a.jpg": ["1.5", "cut \ufffd"], "\ufffd.jpg": ["x"]}
    assert captions(save("k.json", {"images": [karpathy("\ud83d.jpg", "test")]})) == {}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"images": [\n{"filename": "a', "line 2, column 14 is not valid JSON"),
        (
            {"images": [{"id": 1}], "annotations": [{"image_id": 1, "bbox": []}]},
            "lists photos but has no captions",
        ),
        ({"images": 5, "annotations": [{"image_id": 1}]}, "not a list"),
        (
            {"images": [{"id": 1, "file_name": n} for n in "ab"], "annotations": []},
            "gives id 1 to a and to b",
        ),
        ({"images": [karpathy("a.jpg", "train"), karpathy("", "train")]}, "image 2 has no filename"),
        (f"{TOKENS}the rest of a caption\n", "line 4 is not like the others"),
        pytest.param('{"a":' * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(save, content, message):
    with pytest.raises(UserError, match=message):
        read(save("c.json", content))


def test_a_missing_file_and_a_folder_of_several_are_refused(save, tmp_path):
    with pytest.raises(UserError, match="write tfds:coco_captions"):
        read("coco_captions")
    save("one.csv", "a.jpg,A dog"), save("two.csv", "a.jpg,A cat")
    with pytest.raises(UserError, match=r"several caption files \(one.csv, two.csv\)"):
        read(tmp_path)


KEYS = ["images", "annotations", "id", "image_id", "file_name", "filename", "sentences", "caption", "split"]
VALUES = st.recursive(
    st.sampled_from([None, True, 1, 1.5, "", "a.jpg", "A dog", "val"]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
)
PIECES = ["a.jpg", "image", "caption", "A dog", "#0", "1", "train", *',;|\t"\n\r [{\0']


@hypothesis.settings(max_examples=200)
@hypothesis.given(VALUES.map(json.dumps) | st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_is_read_or_refused_with_a_message(tmp_path_factory, text):
    path = tmp_path_factory.getbasetemp() / "anything"
    path.write_bytes(text.encode())
    with contextlib.suppress(UserError):
        for image in read(path).images:
            assert image.split in ("train", "val", "test")
            assert image.captions and all(map(str.strip, image.captions))


def test_real_flickr8k_is_the_same_in_both_forms(shared):
    tokens, kaggle = (read(shared / "flickr8k" / name) for name in ("Flickr8k.token.txt", "captions.txt"))
    assert tokens.images == kaggle.images
    counts = collections.Counter((image.split, len(image.captions)) for image in tokens.images)
    assert counts == {("train", 5): 6000, ("val", 5): 1000, ("test", 5): 1000}


def test_real_coco_keeps_every_caption_and_finds_every_photo(shared):
    found = read(shared / "coco")
    for split in ("train", "val"):
        document = json.loads((shared / f"coco/annotations/captions_{split}2017.json").read_text())
        held = [(i.id, caption) for i in found.images if i.split == split for caption in i.captions]
        assert sorted(held) == sorted((a["image_id"], a["caption"]) for a in document["annotations"])
    for image in found.images:
        assert found.locate(image, None) == str(shared / f"coco/{image.split}2017" / image.name)


def test_a_spreadsheets_quotes_around_a_tab_are_dropped_from_a_token_file(save):
    path = save("token.txt", 'a.jpg#0\tA dog runs .\na.jpg#1\t"A dog\tand a cat ."\n')
    assert captions(path) == {"a.jpg": ["A dog runs .", "A dog\tand a cat ."]}
