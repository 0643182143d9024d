"""No row is lost, doubled or misread without a word."""

import gzip
import json

import pytest

from tests.annotations.conftest import captions, read, splits
from tfrecords_tools import annotations
from tfrecords_tools.io.errors import UserError

DOG, PUP, CAT = "A dog runs.", "A pup runs.", "A cat sits."


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (
            f'{{"a.jpg": "{DOG}", "a.jpg": ["{PUP}"], "b.jpg": "{CAT}"}}',
            {"a.jpg": [DOG, PUP], "b.jpg": [CAT]},
        ),
        (
            'id\tcaption\n1\t"Big sale\n2\tA cat\n3\tPie of 12"\n',
            {"1": ['"Big sale'], "2": ["A cat"], "3": ['Pie of 12"']},
        ),
        (f"\ufeffimage,text\na.jpg,{DOG}\n\ufeffimage,text\nb.jpg,{CAT}\n", {"a.jpg": [DOG], "b.jpg": [CAT]}),
        (f"a.HEIC,{DOG}\nb.jpg,{CAT}\n", {"a.HEIC": [DOG], "b.jpg": [CAT]}),
        (f"a.CR2,{DOG}\nb.jpg,{CAT}\n", {"a.CR2": [DOG], "b.jpg": [CAT]}),
        (f'image,caption\n"pie 12"".jpg",{DOG}\n', {'pie 12".jpg': [DOG]}),
        (f"a.jpg   In sun, a dog\nmy b.JPG {CAT}\n", {"a.jpg": ["In sun, a dog"], "my b.JPG": [CAT]}),
        (f"image caption\n10_ab {DOG}\n10_ab A pup, wet\n", {"10_ab": [DOG, "A pup, wet"]}),
        (f"01 beach,{DOG}\n02 home,{CAT}\n", {"01 beach": [DOG], "02 home": [CAT]}),
        (
            f'image,caption\na.jpg,"{{""text"": [""{DOG}"", ""{PUP}""]}}"\nb.jpg,{CAT}\n',
            {"a.jpg": [DOG, PUP], "b.jpg": [CAT]},
        ),
        (gzip.compress(f"a.jpg,{DOG}".encode(), mtime=0), {"a.jpg": [DOG]}),
    ],
)
def test_every_row_is_read(save, content, expected):
    assert captions(save("captions", content)) == expected


@pytest.mark.parametrize(
    ("line", "stray"),
    [
        ("{}.jpg#0\tA dog", "the rest of a caption"),
        ("{}.jpg A dog", "the rest of a caption"),
        ("{}.jpg,A dog", "the rest, of a caption"),
        ("{}.jpg,A dog", 'x.jpg,"A cut caption'),
        ("{}.jpg,A dog", ",A caption of nothing"),
        ("{}.jpg,train,A dog", "x.jpg,trian,A dog"),
        ('{{"image": "{}.jpg", "caption": "A dog"}}', '{"image": "x.jpg", "capt'),
        ('{{"image": "{}.jpg", "caption": "A dog"}}', "null"),
    ],
)
def test_one_stray_line_is_reported_and_many_are_refused(save, line, stray):
    lines = [line.format(number) for number in range(20)]
    found = read(save("c.txt", "\n".join([*lines[:3], stray, *lines[3:]])))
    assert {image.name: image.captions for image in found.images} == {
        f"{n}.jpg": ("A dog",) for n in range(20)
    }
    assert "Skipped" in found.notes[0] and "line 4" in found.notes[0]
    if stray != "the rest, of a caption":  # Many such lines could be photos named without extensions.
        with pytest.raises(UserError, match="line 4"):
            read(save("c.txt", "\n".join([*lines[:3], *[stray] * 3, *lines[3:]])))


def test_flagged_captions_are_left_out_and_counted(save):
    rows = [
        {"image_id": 1, "caption": text, "is_rejected": text == PUP, "is_precanned": text == CAT}
        for text in (DOG, PUP, CAT)
    ]
    for document in ({"annotations": rows}, rows):
        found = read(save("c.json", document))
        assert found.images[0].captions == (DOG,) and "left out: 2" in found.notes[0]


def test_a_list_repeated_on_each_row_is_read_once_and_equal_captions_are_kept(save):
    found = read(save("c.json", [{"image": "a.jpg", "references": [DOG, PUP, PUP]}] * 3))
    assert found.images[0].captions == (DOG, PUP, PUP) and "repeated" in found.notes[0]
    assert captions(save("c.csv", f"a.jpg,{DOG}\n" * 2)) == {"a.jpg": [DOG, DOG]}


def test_further_views_are_reported(save):
    found = read(save("c.json", [{"image_path": ["x/0.png", "x/1.png"], "report": DOG}]))
    assert [image.name for image in found.images] == ["x/0.png"] and "only the first" in found.notes[0]


def test_caption_files_win_over_tag_files(save, tmp_path):
    save("a.png", b""), save("a.caption", DOG), save("a.txt", "dog, grass")
    assert captions(tmp_path) == {"a.png": [DOG]}
    assert "--caption_columns=txt" in read(tmp_path).notes[0]
    assert captions(tmp_path, caption_columns=("txt",)) == {"a.png": ["dog, grass"]}


@pytest.mark.parametrize("layout", ["{}/captions.txt", "{}.txt", "text/{}.csv.gz"])
def test_a_folder_of_tables(save, tmp_path, layout):
    for number, split in enumerate(["train", "validation", "test"]):
        row = f"IMG_{number:04}\t{DOG}\n".encode()
        save(layout.format(split), gzip.compress(row) if layout.endswith("gz") else row)
    assert splits(tmp_path) == {"IMG_0000": "train", "IMG_0001": "val", "IMG_0002": "test"}


def test_text_files_alone_still_name_their_photos(save, tmp_path):
    save("a.txt", f"{DOG}\n{PUP}"), save("b.txt", "2 cats sit\n2 cats nap"), save("c.txt", CAT)
    assert captions(tmp_path) == {"a": [DOG, PUP], "b": ["2 cats sit", "2 cats nap"], "c": [CAT]}


def test_images_are_listed_without_captions(save):
    path = save("info.json", {"info": {}, "images": [{"id": 7, "file_name": "a.jpg"}], "categories": []})
    for file in (path, save("info.csv", "image_id,file_name\n7,a.jpg\n")):
        [image] = annotations.list_images(annotations.Source((file,)))
        assert (image.name, image.id) == ("a.jpg", 7)
        with pytest.raises(UserError, match="lists photos but has no captions"):
            read(file)


def test_an_encoding_is_pythons_codec(save):
    for encoding in ("utf-8-sig", "utf-8"):
        assert captions(save("c.csv", "\ufeffa.jpg,Tür"), encoding=encoding) == {"a.jpg": ["Tür"]}
    assert captions(save("c.csv", "a.jpg,Tür"), encoding="latin-1") == {"a.jpg": ["TÃ¼r"]}
    with pytest.raises(UserError, match="is not ASCII text"):
        read(save("c.csv", "a.jpg,Tür"), encoding="ascii")


def test_paths_with_brackets_commas_and_a_tilde(save, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    save("exp [v1]/a,b.csv", f"a.jpg,{DOG}"), save("exp [v1]/c.tsv", f"b.jpg\t{CAT}")
    parts = "val=~/exp [v1]/a,b.csv,test=~/exp [v1]/*.tsv".split(",")  # noqa: SIM905
    assert splits(*parts) == {"a.jpg": "val", "b.jpg": "test"}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (
            json.dumps({"train": [{"image": "a.jpg"}], "tst": [{"image": "b.jpg"}]}),
            "key 'tst' is not a split",
        ),
        ('{"count": 3, "duration": 1.5}', "holds numbers"),
        pytest.param(
            f'[{{"image": "a.jpg", "caption": {"[" * 600}"x"{"]" * 600}}}]', "nested too deeply", id="lists"
        ),
        pytest.param(gzip.compress(b"a.jpg,A dog")[:-9], "not a whole gzip file", id="gzip"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(save, content, message):
    with pytest.raises(UserError, match=message):
        read(save("c.json", content))
