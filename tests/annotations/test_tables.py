"""CSV and TSV as people save them."""

import csv
import io

import hypothesis
import pytest
from hypothesis import strategies as st

from tests.annotations.conftest import captions, read, splits
from tfrecords_tools.io.errors import UserError

ROWS = [("a.jpg", "A dog runs, fast."), ("a.jpg", 'A "Stop" sign; red.'), ("b 2.png", "Café crème in a cup")]
EXPECTED = {"a.jpg": ["A dog runs, fast.", 'A "Stop" sign; red.'], "b 2.png": ["Café crème in a cup"]}
HEADER = ("image", "caption")


def table(rows, **dialect):
    text = io.StringIO(newline="")
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


SAVED = {
    "clean": table([HEADER, *ROWS], lineterminator="\n"),
    "CRLF": table([HEADER, *ROWS]),
    "CR": table([HEADER, *ROWS], lineterminator="\r"),
    "semicolons": table([HEADER, *ROWS], delimiter=";"),
    "tabs": table([HEADER, *ROWS], delimiter="\t"),
    "bars": table([HEADER, *ROWS], delimiter="|"),
    "all quoted": table([HEADER, *ROWS], quoting=csv.QUOTE_ALL),
    "no header": table(ROWS),
    "other names": table([("File Name", "Description"), *ROWS]),
    "unknown names": table([("Bild", "Beschreibung"), *ROWS]),
    "reversed": table(row[::-1] for row in [HEADER, *ROWS]),
    "index": table([("", *HEADER), *((n, *row) for n, row in enumerate(ROWS))]),
    "index, no header": table((n, *row) for n, row in enumerate(ROWS)),
    "title": table([("My captions", "May 2024"), (), HEADER, *ROWS]),
    "title, no header": table([("My captions",), (), *ROWS]),
    "title that names a photo": table([("From a.jpg",), HEADER, *ROWS]),
    "empty rows": table([HEADER, (), ROWS[0], ("", ""), *ROWS[1:], (" ",)]),
    "joined files": table([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "empty last column": table((*row, "") for row in [HEADER, *ROWS]),
    "Excel's separator line": "sep=;\n" + table([HEADER, *ROWS], delimiter=";"),
    "typed without quotes": "".join(f"{name},{caption}\n" for name, caption in [HEADER, *ROWS]),
    "numbered columns": table(
        [("image", "caption_2", "caption_1"), ("a.jpg", ROWS[1][1], ROWS[0][1]), ("b 2.png", "", ROWS[2][1])]
    ),
    "Python lists": table([HEADER, *((name, repr(held)) for name, held in EXPECTED.items())]),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_table_reads_the_same_however_it_is_saved(save, form):
    assert captions(save("captions.txt", SAVED[form])) == EXPECTED


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        *((encoding, "一只狗, café ½") for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-32")),
        ("utf-8", "½½½½ Ã© ¿¿¿"),
    ],
)
def test_unicode_encodings_need_no_flag(save, encoding, caption):
    found = read(save("c.csv", table([HEADER, ("a.jpg", caption)]), encoding))
    assert found.images[0].captions == (caption,)


@pytest.mark.parametrize(
    "caption",
    ["NA", "null", "007", "1.50", "=1+1", "#1 fan", "[dog]", "train", "cat.jpg", '"Stop" sign', 'A 12" pie'],
)
@pytest.mark.parametrize("separator", ",\t")
def test_captions_stay_as_typed(save, caption, separator):
    path = save("c.csv", f"image{separator}caption\na.jpg{separator}{caption}\n")
    assert captions(path) == {"a.jpg": [caption]}


@hypothesis.settings(max_examples=150)
@hypothesis.given(
    texts=st.lists(st.text("ab 1,;|\t\"\n'#é狗", min_size=1).map(str.strip).filter(bool), min_size=1),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_whatever_a_csv_writer_saves_comes_back(tmp_path_factory, texts, separator, quoting):
    rows = [(f"{number}.jpg", text) for number, text in enumerate(texts)]
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(table([HEADER, *rows], delimiter=separator, quoting=quoting).encode())
    assert captions(path) == {name: [text] for name, text in rows}


def test_id_and_split_columns(save):
    path = save("c.csv", "image_id,file,Split,text\n7.0,a.jpg,Validation,A dog\n007,b.jpg,TRAIN,A cat\n")
    assert [(image.id, image.split) for image in read(path).images] == [(7, "val"), ("007", "train")]
    assert splits(save("d.csv", "a.jpg,dev,A dog\nb.jpg,test,A cat\n")) == {"a.jpg": "val", "b.jpg": "test"}


@pytest.mark.parametrize(
    ("text", "message", "settings", "expected"),
    [
        (
            "image,english,german\na.jpg,A dog runs,Ein Hund rennt\n",
            "line 2: .*--caption_columns",
            {"caption_columns": ("German",)},
            {"a.jpg": ["Ein Hund rennt"]},
        ),
        (
            "a.jpg,A dog runs,Ein Hund rennt\n",
            "line 1: .*--caption_columns",
            {"caption_columns": ("2", "3")},
            {"a.jpg": ["A dog runs", "Ein Hund rennt"]},
        ),
        (
            "left,right,caption\na.jpg,b.jpg,A dog\n",
            "line 2: .*--image_column",
            {"image_column": "2"},
            {"b.jpg": ["A dog"]},
        ),
        (
            "image,caption\nb.jpg,A cat\na.jpg,A dog,a pup\n",
            "line 3 .*--caption_columns=2 if",
            {"caption_columns": ("2",)},
            {"a.jpg": ["A dog,a pup"], "b.jpg": ["A cat"]},
        ),
        (
            "image,caption\na.jpg,A dog,a pup\n",
            "line 2 .*--caption_columns=2,3",
            {"caption_columns": ("2", "3")},
            {"a.jpg": ["A dog", "a pup"]},
        ),
    ],
)
def test_ambiguity_names_the_file_the_line_and_a_flag_that_works(save, text, message, settings, expected):
    path = save("c.csv", text)
    with pytest.raises(UserError, match=f"c.csv, {message}"):
        read(path)
    assert captions(path, **settings) == expected


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("image,caption\n", "holds no captions"),
        ("Some prose\nand more\n", "no known caption format"),
        ('image,caption\na.jpg,"A dog\nb.jpg,A cat\n', "line 2 has a quote that is not closed"),
        ("image,caption\na.jpg,A dog\n,A pup\n", "line 3 has a caption but no image"),
        ("image,split,caption\na.jpg,later,A dog\n", "line 2: 'later' is not a split"),
        ("A dog runs, very fast\nA cat sits, all still\n", "which column names the images.*paste"),
        ("a.jpg\nb.jpg\n", "lists photos but has no captions.*paste"),
        (b"PK\3\4rest of a workbook", "Save the captions as CSV"),
        ("a.jpg,A dog".encode("utf-16-le"), "--encoding"),
        pytest.param("a.jpg" + ",x" * 200_000, "over 1,000 cells", id="cells"),
        pytest.param("a.jpg," + "x " * 20_000, "limit of 20,000 characters", id="characters"),
    ],
)
def test_a_bad_table_is_refused_with_the_cause(save, content, message):
    with pytest.raises(UserError, match=message):
        read(save("c.csv", content))
