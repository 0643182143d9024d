import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.evaluation import scenes
from tfrecords_tools.io.errors import UserError
from vrcda_tf.evaluation import results

CAPTIONS = {1: "一只狗在草地上跑", "b.jpg": "A naïve café's “sign”"}
ENTRIES = [{"image_id": image, "caption": caption} for image, caption in CAPTIONS.items()]
CLEAN = json.dumps(ENTRIES, ensure_ascii=False, indent=1)


@given(st.dictionaries(st.integers(0, 10**17) | st.text("a犬 /.").map("x{}y".format), st.text(), min_size=1))
def test_what_is_written_is_read(tmp_path_factory, captions):
    path = str(tmp_path_factory.getbasetemp() / "results.json")
    scenes.write_results(path, captions)
    assert results.read(path) == captions


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.replace("\n", "\r\n").encode("utf-16"),
        CLEAN.replace(": 1,", ": 1.0,").encode(),
        "\n\n".join(json.dumps({"image": i, "caption": c}) for i, c in CAPTIONS.items()).encode(),
        json.dumps({"model": "ours", "results": ENTRIES}).encode(),
        json.dumps([{**entry, "score": 3, "split": "karpathy_test"} for entry in ENTRIES]).encode(),
        json.dumps([{**entry, "file_name": None} for entry in ENTRIES]).encode(),
        "".join(json.dumps([entry]) for entry in ENTRIES).encode(),
        json.dumps([{"id": 9, **entry, "caption": [entry["caption"]]} for entry in ENTRIES]).encode(),
        json.dumps(
            [*ENTRIES, {"image_id": "c.jpg", "error": "cut off"}, {"image_id": 4, "caption": None}]
        ).encode(),
    ],
)
def test_files_as_people_save_them(content, tmp_path):
    (tmp_path / "r.json").write_bytes(content)
    assert results.read(str(tmp_path / "r.json")) == CAPTIONS


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("r.csv", "image,caption\na.jpg,A dog runs.\nb.jpg,A cat sits.\nc.jpg,\n"),
        ("r.csv", "image,reference,prediction\na.jpg,A big dog.,A dog runs.\nb.jpg,A big cat.,A cat sits.\n"),
        ("r.csv", "image,prompt,answer\na.jpg,Describe it.,A dog runs.\nb.jpg,Describe it.,A cat sits.\n"),
        ("r.txt", "a.jpg\tA dog runs.\nb.jpg\tA cat sits.\n"),
        ("r.json", '{"a.jpg": "A dog runs.", "b.jpg": ["A cat sits."]}'),
        ("r.json", '[{"img": "a.jpg", "text": "A dog runs."}, {"img": "b.jpg", "text": "A cat sits."}]'),
        (
            "r.jsonl",
            '{"image": "a.jpg", "caption": "A big dog.", "generated_caption": "A dog runs."}\n'
            '{"image": "b.jpg", "caption": "A big cat.", "generated_caption": "A cat sits."}',
        ),
        (
            "r.jsonl",
            '{"image_id": 0, "file_name": "a.jpg", "caption": "A dog runs."}\n'
            '{"image_id": 0, "file_name": "b.jpg", "caption": "A cat sits."}',
        ),
    ],
)
def test_results_in_other_shapes(name, content, tmp_path):
    (tmp_path / name).write_text(content)
    assert results.read(tmp_path / name) == {"a.jpg": "A dog runs.", "b.jpg": "A cat sits."}


@pytest.mark.parametrize("key", ["caption", "prediction"])
def test_a_file_name_beside_an_id_is_kept(key, tmp_path):
    (tmp_path / "r.json").write_text(json.dumps([{"image_id": 1, key: "A dog.", "file_name": "4.jpg"}]))
    assert results.read_entries(tmp_path / "r.json") == [(1, "A dog.", "4.jpg")]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("[]", "holds no captions"),
        (CLEAN[:-9], "line 8.*not valid JSON"),
        ("[" * 100_000, ""),
        (json.dumps([*ENTRIES, "a dog"]), "record 3 is not like"),
        (json.dumps([*ENTRIES, {"caption": "a dog"}]), "record 3 has a caption but no image"),
        (json.dumps([*ENTRIES, {"image_id": 3, "text": "a dog"}]), "--results_caption_column"),
        ('[{"caption": "a dog"}]', "--results_image_column"),
        ('[{"image_id": 1, "caption": "a dog", "pred": "cat"}]', "--results_caption_column"),
        ('[{"image": "a.jpg", "error": "The file is empty."}]', "--results_caption_column"),
        ('[{"image_id": 1, "caption": ["a", "dog"]}]', "duplicate ids"),
        ('{"a.jpg": ["A dog runs.", "A dog."]}', "duplicate ids.*holds references"),
        (json.dumps([{"image_id": 1, "caption": "a " * 2501}]), "limit of 5,000"),
        (json.dumps([*ENTRIES, {"image_id": "1", "caption": "a"}]), r"duplicate ids: 1 \(1\)"),
    ],
    ids=lambda value: value[:20],
)
def test_mistakes_are_named(content, message, tmp_path):
    (tmp_path / "r.json").write_text(content)
    with pytest.raises(UserError, match=f"r.json.*{message}"):
        results.read(str(tmp_path / "r.json"))
