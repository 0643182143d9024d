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
