import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation import results

CAPTIONS = {1: "一只狗在草地上跑", "b.jpg": "A naïve café's “sign”"}
ENTRIES = [{"image_id": image, "caption": caption} for image, caption in CAPTIONS.items()]
CLEAN = json.dumps(ENTRIES, ensure_ascii=False, indent=1)


@given(st.dictionaries(st.integers() | st.text().map("x{}".format), st.text(), min_size=1))
def test_what_is_written_is_read(tmp_path_factory, captions):
    path = str(tmp_path_factory.getbasetemp() / "results.json")
    results.write(path, captions)
    assert results.read(path) == captions


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(": 1,", ": 1.0,").encode(),
        "\n\n".join(json.dumps({"image": i, "caption": c}) for i, c in CAPTIONS.items()).encode(),
        "".join(json.dumps([entry]) for entry in ENTRIES).encode(),
        json.dumps([{"id": 9, **entry, "caption": [entry["caption"]]} for entry in ENTRIES]).encode(),
        json.dumps(
            [*ENTRIES, {"image": "c.jpg", "error": "cut off"}, {"image_id": 4, "caption": None}]
        ).encode(),
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    (tmp_path / "r.json").write_bytes(content)
    assert results.read(str(tmp_path / "r.json")) == CAPTIONS


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "holds no captions"),
        (CLEAN[:-9], "is not JSON.*line 8"),
        ("image,caption\na.jpg,a dog", "is not JSON"),
        ("[" * 100_000, "is not JSON"),
        ('["a dog"]', "entry 1 is not an object"),
        ('{"images": [], "annotations": []}', "holds references"),
        ('[{"caption": "a dog"}]', 'no "image_id"'),
        ('[{"image_id": 1.5, "caption": "a dog"}]', 'no "image_id"'),
        ('[{"image_id": 1, "text": "a dog"}]', 'no "caption"'),
        ('[{"image_id": 1, "caption": ["a", "dog"]}]', "not one string"),
        (json.dumps([{"image_id": 1, "caption": "a " * 2501}]), "limit of 5,000"),
        (json.dumps([*ENTRIES, {"image_id": "1", "caption": "a"}]), r"duplicate ids: 1 \(1\)"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(content, message, tmp_path):
    (tmp_path / "r.json").write_text(content)
    with pytest.raises(UserError, match=f"r.json.*{message}"):
        results.read(str(tmp_path / "r.json"))
