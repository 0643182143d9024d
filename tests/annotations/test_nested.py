"""Captions that lie deep in each record."""

import re

import pytest

from tests.annotations.conftest import captions, read
from tfrecords_tools.io.errors import UserError

ASK, DOG, PUP = "Describe the photo.", "A dog runs.", "A pup runs."


def results(text):
    return [{"result": [{"type": "textarea", "value": {"text": [text]}}]}]


@pytest.mark.parametrize(
    "record",
    [
        {"image": "a.jpg", "conversations": [{"from": "human", "value": ASK}, {"from": "gpt", "value": DOG}]},
        {"images": ["a.jpg"], "turns": [{"role": "user", "text": ASK}, {"role": "assistant", "text": DOG}]},
        {
            "messages": [
                {"role": "user", "content": [{"image": "a.jpg"}, {"text": ASK}]},
                {"role": "assistant", "content": [{"text": DOG}]},
            ]
        },
        {"id": 1, "data": {"my photo": "a.jpg"}, "annotations": results(DOG), "made": "2024-01-01T10:00Z"},
        {"image": "a.jpg", "caption": DOG, "meta": {"source": "A web page", "url": "b.jpg"}},
    ],
)
def test_the_one_path_to_sentences_is_found(save, record):
    assert captions(save("c.json", [record])) == {"a.jpg": [DOG]}


def test_of_two_paths_the_message_suggests_an_expression_that_works(save):
    path = save("c.json", [{"image": "a.jpg", "annotations": results(DOG), "predictions": results(PUP)}])
    with pytest.raises(UserError, match="JMESPath") as error:
        read(path)
    [expression] = re.findall(r'--caption_columns="(.*)"', str(error.value))
    assert captions(path, caption_columns=(expression,)) == {"a.jpg": [DOG]}
    assert captions(path, caption_columns=("predictions",)) == {"a.jpg": [PUP]}


def test_an_expression_survives_the_flags_commas(vrcda, save):
    path = save("c.json", [{"data": {"left": "a.jpg", "right": "b.jpg", "short": DOG, "long": PUP}}])
    flags = ["--image_column=data.right", "--caption_columns=data.[short,long]"]
    out = vrcda("inspect", f"--annotations={path}", "--dump", *flags).out
    assert '"image": "b.jpg"' in out and f'["{DOG}", "{PUP}"]' in out


@pytest.mark.parametrize(
    ("expression", "message"), [("data[", "nor a JMESPath"), ("data.x", "selects no text")]
)
def test_a_wrong_expression(save, expression, message):
    with pytest.raises(UserError, match=message):
        read(save("c.json", [{"image": "a.jpg", "data": {"short": DOG}}]), caption_columns=(expression,))


@pytest.mark.parametrize(
    "record",
    [
        {"image": "a.jpg", "meta": {"caption": "A dog runs."}},
        {"image": "a.jpg", "annotations": [{"id": 1, "caption": "A dog runs."}]},
        {"image": {"path": "a.jpg"}, "caption": {"en": "A dog runs."}},
        {"item": {"file": "a.jpg"}, "labels": {"long": "A dog runs."}},
        {
            "id": 7,
            "image": "a.jpg",
            "conversations": [
                {"from": "human", "value": "What is it?"},
                {"from": "gpt", "value": "A dog runs."},
            ],
        },
    ],
)
def test_json_lines_may_hold_one_nested_record(save, record):
    assert captions(save("c.jsonl", record)) == {"a.jpg": ["A dog runs."]}


@pytest.mark.parametrize(
    "document",
    [
        {"a.jpg": ["A dog."], "b.jpg": ["A cat."]},
        {"data": [{"image": "a.jpg", "caption": "A dog."}, {"image": "b.jpg", "caption": "A cat."}]},
        {"image": {"0": "a.jpg", "1": "b.jpg"}, "caption": {"0": "A dog.", "1": "A cat."}},
    ],
)
def test_a_whole_document_may_be_named_as_json_lines(save, document):
    assert captions(save("c.jsonl", document)) == {"a.jpg": ["A dog."], "b.jpg": ["A cat."]}
