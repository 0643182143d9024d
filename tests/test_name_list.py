"""The file of `--names`, as people have it."""

import pytest

from tfrecords_tools.io.errors import UserError
from vrcda_tf.naming.name_list import read_names


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (path := tmp_path / "names.txt").write_bytes(text.encode(encoding))
        return read_names(path)

    return read


def test_names_stay_as_typed(read):
    names = [
        *("the Eiffel Tower", "African elephants", "3D printer", "7-Eleven", "Boeing 747", "1967 Mustang"),
        *("2.5 mm jack", "St. John's wort", "'Peace' rose", "M&M's", "crème brûlée", "柴犬", "label"),
    ]
    assert read("\n".join(names)) == names


@pytest.mark.parametrize(
    "text",
    [
        "Golden_Retriever\nwren\n",
        "\ufeff Golden  Retriever \r\n\r\nwren\r\nWren\r\n",
        "Golden\xa0Retriever\rwren",
        "__background__\n???\nGolden Retriever\nN/A\nwren\n???\n",
        'common_name\n"Golden Retriever"\n"wren"\n',
        "Scientific name\nGolden Retriever\nwren\n",
        "Species,,\nGolden Retriever,,\n,,\nwren,,\n",
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_list_as_it_is_saved(read, text, encoding):
    assert read(text, encoding) == ["Golden Retriever", "wren"]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("n01440764 tench, Tinca tinca", "several names"),
        ('"tench, Tinca tinca"', "several names"),
        *((f"3{separator}tench", "columns") for separator in ",;|\t"),
        *((f"{number}tench", "class number") for number in ("0 ", "17 ", "3: ", "1. ", "001.", "04_", "04-")),
        ("n02085620-Chihuahua", "an id"),
        ("Numida meleagris (helmeted guineafowl)", "brackets"),
        ("- tench", "bullet"),
        ("Fishes:", "heading"),
        ("/a/airfield", "path"),
        ("'tench',", "quotes"),
        ('"tench', "quotes"),
        ("```csv", "quotes"),
        ("Common name", "header"),
        ("12", "no name"),
        ("tench.jpg", "no name"),
        ("x" * 201, "200 characters"),
    ],
)
def test_a_line_that_is_no_plain_name_is_named(read, line, cause):
    with pytest.raises(UserError, match=rf"line 3: .*{cause}.* one plain name on each line"):
        read(f"wren\n\n{line}\nrobin\n")


def test_two_unicode_forms_of_a_name_are_one(read):
    assert read("café\ncafe\u0301\n") == ["café"]


def test_class_numbers_after_the_names(read):
    with pytest.raises(UserError, match=r"line 1: 'cat 0' ends with a class number.* too: 2, 3\.$"):
        read("cat 0\ndog 1\nred fox 2\n")
    assert read("iPhone 14\niPhone 15\n") == ["iPhone 14", "iPhone 15"]


def test_quotes_keep_a_name_that_looks_like_a_label(read):
    assert read('"2 euro coin"\n"F/A-18"\n"12"" record"\n') == ["2 euro coin", "F/A-18", '12" record']


def test_no_names_and_too_many(read):
    with pytest.raises(UserError, match="holds no names"):
        read("\n???\n")
    with pytest.raises(UserError, match="over 20,000"):
        read("".join(f"thing{number}\n" for number in range(20_001)))
