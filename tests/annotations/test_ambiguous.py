"""Files that have two readings. Each gives the right one, or a message that names the cause."""

import io
import json
import tarfile

import pytest

from tests.annotations.conftest import captions, read, splits
from tests.annotations.test_shards import parquet
from tfrecords_tools.io.errors import UserError


def tar(*names):
    """Each member holds its own name."""
    with tarfile.open(fileobj=(file := io.BytesIO()), mode="w") as archive:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(name)
            archive.addfile(member, io.BytesIO(name.encode()))
    return file.getvalue()


@pytest.mark.parametrize(
    ("encoding", "caption"),
    [
        ("cp1252", "El niño"),
        ("cp1251", "Собака бежит"),
        ("shift_jis", "犬が走る"),
        ("big5", "一隻狗"),
        ("gbk", "一只狗"),
    ],
)
def test_a_legacy_encoding_needs_its_flag(save, encoding, caption):
    path = save("c.csv", f"image,caption\r\na.jpg,A dog\r\nb.jpg,{caption}\r\n", encoding)
    with pytest.raises(UserError, match=r"line 3 is not UTF-8.*CSV UTF-8.*--encoding"):
        read(path)
    assert captions(path, encoding=encoding)["b.jpg"] == [caption]


@pytest.mark.parametrize(
    "texts",
    [
        {"a.jpg": "", "a.txt": "{other}", "b.jpg": "", "b.txt": "{odd}"},
        {"a.jpg": "", "a.json": '{{"caption": "{odd}"}}', "b.jpg": "", "b.json": '{{"caption": "{other}"}}'},
        {"train.csv": "a.jpg,{odd}", "val.csv": "b.jpg,{other}"},
        {"train.txt": "a.jpg\t{odd}", "val.txt": "b.jpg\t{other}"},
    ],
    ids=" ".join,
)
@pytest.mark.parametrize(
    ("other", "encoding", "is_advised"),
    [("Un café noir", "utf-8", False), ("Un café noir", "cp1252", True), ("A black coffee", "utf-8", True)],
)
def test_the_flag_is_not_advised_where_it_would_garble_others(save, texts, other, encoding, is_advised):
    for name, text in texts.items():
        path = save(
            name, text.format(odd="El niño corre", other=other), "cp1252" if "odd" in text else encoding
        )
    with pytest.raises(UserError, match=r"line 1 is not UTF-8.*Save the file as UTF-8") as error:
        read(path.parent)
    assert ("--encoding" in str(error.value)) == is_advised


def test_a_byte_order_mark_wins_over_the_flag(save):
    assert captions(save("c.csv", "a.jpg,Café noir\n", "utf-8-sig"), encoding="cp1252") == {
        "a.jpg": ["Café noir"]
    }


@pytest.mark.parametrize(
    ("members", "expected"),
    [
        ("6.1.jpg 6.1.txt 6.2.txt 6.3.jpg 6.3.txt", {"6.1.jpg": ["6.1.txt"], "6.3.jpg": ["6.3.txt"]}),
        ("1.depth.png 1.jpg 1.txt", {"1.jpg": ["1.txt"]}),
        ("1.rgb.png 1.txt", {"1.rgb.png": ["1.txt"]}),
        ("1.jpg 1.0.txt 1.1.txt", {"1.jpg": ["1.0.txt", "1.1.txt"]}),
    ],
)
def test_a_samples_texts_go_to_its_own_photo(save, members, expected):
    assert captions(save("s.tar", tar(*members.split()))) == expected


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (tar("1.jpg", "1.txt", "1.jpg", "1.txt"), "holds 1.jpg twice"),
        (tar("1.jpg", "1.png", "1.txt"), "1.txt may belong to 1.jpg or 1.png"),
        (tar("1.left.jpg", "1.right.jpg", "1.txt"), "1.txt may belong to"),
        (tar("1.jpg", "1.txt") + tar("2.jpg", "2.txt"), "another is joined"),
        (tar("1.jpg", "1.txt", "2.jpg", "2.txt")[:2048], "not a whole tar"),
        (tar("1.jpg", "1.txt", "2.jpg", "2.txt")[:2100], "not a whole tar"),
        (tar("1.jpg", "1.txt", "2.jpg", "2.txt").replace(b"2.jpg", b"3.jpg"), "not a whole tar"),
    ],
    ids=range(7),
)
def test_a_shard_that_is_ambiguous_or_damaged_is_refused(save, content, cause):
    with pytest.raises(UserError, match=cause):
        read(save("s.tar", content))


def test_a_shards_folders_name_its_splits(save):
    path = save("s.tar", tar(*(f"{split}/0.{kind}" for split in ("train", "val") for kind in ("jpg", "txt"))))
    assert splits(path) == {"train/0.jpg": "train", "val/0.jpg": "val"}


@pytest.mark.parametrize("header", ["caption,image", "text,file_name"])
def test_a_joined_table_with_another_header_is_refused(save, header):
    with pytest.raises(UserError, match="line 4 is the header of another table"):
        read(
            save(
                "c.csv", f"image,caption\na.jpg,A dog runs.\nb.jpg,A cow eats.\n{header}\nA cat sits.,c.jpg\n"
            )
        )


def test_columns_in_two_scripts_are_not_one_series(save):
    path = save(
        "c.tsv", "a.jpg\tA red kite flies.\tКрасный змей летит.\nb.jpg\tTwo cats sleep.\tДве кошки спят.\n"
    )
    with pytest.raises(UserError, match="--caption_columns"):
        read(path)


@pytest.mark.parametrize(
    "table",
    [
        "SourceFile,FileName,Description\n2020/1.jpg,1.jpg,A dog\n2021/1.jpg,1.jpg,A cat\n",
        "Directory,FileName,Description\n2020,1.jpg,A dog\n2021,1.jpg,A cat\n",
    ],
)
def test_namesakes_in_two_folders_stay_apart(save, table):
    assert captions(save("c.csv", table)) == {"2020/1.jpg": ["A dog"], "2021/1.jpg": ["A cat"]}


def test_a_shops_addresses_find_their_first_photo(save, tmp_path):
    for name in "a.jpg", "back.jpg":
        save(name, name)
    cell = "https://shop.example/a.jpg?v=17, https://shop.example/back.jpg?v=18"
    found = read(save("c.csv", f'Handle,Image Src,Description\nkite,"{cell}",A red kite.\n'))
    assert found.photo(found.images[0], str(tmp_path)) == b"a.jpg" and "several photos" in found.notes[0]


def test_decimals_are_compared_as_numbers(save):
    row = {"image": "a.jpg", "c": [{"text": "best", "score": 31.5}, {"text": "worst", "score": 9.2}]}
    assert captions(save("c.json", [row]), caption_columns=("max_by(c, &score).text",)) == {"a.jpg": ["best"]}


def test_a_nan_in_parquet_is_no_caption(save):
    rows = [{"image": "a.jpg", "caption1": "A dog.", "caption2": float("nan")}]
    assert captions(save("c.parquet", parquet(rows))) == {"a.jpg": ["A dog."]}


@pytest.mark.parametrize("ending", [".json", ".jpg.supplemental-metadata.json"])
def test_a_json_file_beside_each_photo(save, tmp_path, ending):
    save("metadata.json", {"title": "Holiday"})
    for name in "a", "b":
        save(f"{name}.jpg", name)
        save(f"{name}{ending}", json.dumps({"description": f"Photo {name} here."}))
    assert captions(tmp_path) == {"a.jpg": ["Photo a here."], "b.jpg": ["Photo b here."]}
    with pytest.raises(UserError, match="names no image"):
        read(tmp_path / f"a{ending}")


def test_paragraphs_are_one_caption_or_several_as_the_user_says(save, tmp_path):
    save("a.jpg", b"")
    save("a.txt", "A kite.\n\nIt is\nred.\n")
    with pytest.raises(UserError, match="--whole_files"):
        read(tmp_path)
    assert captions(tmp_path, whole_files=True) == {"a.jpg": ["A kite.\n\nIt is\nred."]}
    assert captions(tmp_path, whole_files=False) == {"a.jpg": ["A kite.", "It is", "red."]}


def test_a_nas_and_a_recycle_bin_hold_no_photos(save, tmp_path):
    for name in "a", "@eaDir/a.jpg/thumb", "#recycle/old", "$RECYCLE.BIN/S-1/$R1":
        save(f"{name}.jpg", name)
        save(f"{name}.txt", "A dog")
    assert [*captions(tmp_path)] == ["a.jpg"]


def test_the_copies_of_a_photo_are_drawn_into_one_split(save, tmp_path):
    for number in range(90):
        save(f"{number}.jpg", f"photo {number % 30:02}")
        save(f"{number}.txt", "A dog")
    drawn = splits(tmp_path)
    assert all(drawn[f"{number}.jpg"] == drawn[f"{number % 30}.jpg"] for number in range(90))
    assert [[*drawn.values()].count(split) for split in ("val", "test")] == [9, 9]
