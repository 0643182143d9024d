import collections

import hypothesis
import pytest
from hypothesis import strategies as st

from tests.annotations.conftest import read, splits
from tfrecords_tools.io.errors import UserError


def rows(numbers, split=""):
    return "".join(f"{n}.jpg,{split},A dog runs\n{n}.jpg,{split},A pup runs\n" for n in numbers)


def table(*parts):
    return "image,split,caption\n" + "".join(parts)


def test_data_without_splits_gets_a_seeded_split_by_image(save):
    path = save("c.csv", table(rows(range(200))))
    assert collections.Counter(splits(path).values()) == {"train": 160, "val": 20, "test": 20}
    assert all(len(image.captions) == 2 for image in read(path).images)
    assert splits(path) == splits(path, split_seed=0) != splits(path, split_seed=1)
    counts = collections.Counter(splits(path, val_fraction=0.25, test_fraction=0).values())
    assert counts == {"train": 150, "val": 50}


@hypothesis.given(st.integers(3, 40).flatmap(lambda count: st.permutations(range(count))))
def test_the_draw_ignores_the_order_of_rows_and_fills_every_split(tmp_path_factory, numbers):
    path = tmp_path_factory.getbasetemp() / "order.csv"
    results = []
    for order in (numbers, sorted(numbers)):
        path.write_text(table(rows(order)))
        results.append(splits(path))
    assert results[0] == results[1]
    assert set(results[0].values()) == {"train", "val", "test"}


def test_a_missing_validation_split_is_drawn_from_training_alone(save):
    found = splits(save("c.csv", table(rows(range(20), "train"), rows(range(20, 25), "test"))))
    assert collections.Counter(found.values()) == {"train": 18, "val": 2, "test": 5}
    assert {found[f"{n}.jpg"] for n in range(20, 25)} == {"test"}


def test_an_image_in_two_splits_is_held_out(save):
    found = read(save("c.csv", table(rows([1, 2], "train"), rows([2], "val"))))
    assert [(i.name, i.split, len(i.captions)) for i in found.images] == [
        ("1.jpg", "train", 2),
        ("2.jpg", "val", 2),
    ]
    assert found.notes == ["Images in two splits, kept in the held-out one only: 1 (2.jpg)."]


def test_split_lists_beside_the_captions(save):
    path = save("Flickr8k.token.txt", "".join(f"{name}.jpg#0\tA dog\n" for name in "abcd"))
    save("Flickr_8k.trainImages.txt", "\ufeffa.jpg\r\n\r\n")
    save("Flickr_8k.devImages.txt", "b.jpg")
    save("test.txt", "c\n")
    assert splits(path) == {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}
    assert [image.name for image in read(path).listed if not image.split] == ["d.jpg"]


@pytest.mark.parametrize("fractions", [(-0.1, 0.1), (0.6, 0.6), (float("nan"), 0.1), (0.1, float("nan"))])
def test_impossible_fractions_are_refused(fractions):
    with pytest.raises(UserError, match="--val_fraction"):
        read("c.csv", val_fraction=fractions[0], test_fraction=fractions[1])


def test_lists_under_other_names_count_only_as_a_set(save):
    path = save("c.csv", "".join(f"{name}.jpg,A dog\n" for name in "abc"))
    save("latest.txt", "a\n")
    assert "not used as splits: 1 (latest.txt)" in read(path).notes[0]
    for split, name in {"train": "a", "val": "images/B.JPG", "test": "c"}.items():
        save(f"set8k{split}_ids.txt", name)
    assert splits(path) == {"a.jpg": "train", "b.jpg": "val", "c.jpg": "test"}


def test_names_that_differ_in_case_are_one_photo_unless_they_are_two_files(save):
    path = save("c.csv", "p0.jpg,train,A dog\nP0.JPG,test,A pup\n")
    assert splits(path) == {"p0.jpg": "test"}
    first = save("p0.jpg", b"one")
    assert splits(path) == {"p0.jpg": "test"}
    if not save("P0.JPG", b"two").samefile(first):
        assert splits(path) == {"p0.jpg": "train", "P0.JPG": "test"}


def test_other_files_named_for_splits_are_no_lists(save):
    path = save("c.csv", table(rows(range(10))))
    drawn = splits(path)
    save("labels_train.txt", "0\n1\n0\n1\n"), save("labels_test.txt", "1\n1\n"), save("x_val.txt", b"PK\3\4")
    assert splits(path) == drawn


@pytest.mark.parametrize(("photos", "val"), [(249, 25), (250, 50), (400, 50), (700, 70)])
def test_the_default_draw_holds_out_enough_for_validation_if_a_fifth_does(save, photos, val):
    path = save("c.csv", table(rows(range(photos))))
    counts = collections.Counter(splits(path).values())
    assert (counts["val"], counts["test"]) == (val, round(photos / 10))
    assert collections.Counter(splits(path, val_fraction=0.1).values())["val"] == round(photos / 10)


@pytest.mark.parametrize("kind", ["sidecars", "metadata", "named one by one"])
@pytest.mark.parametrize(
    "expected",
    [
        dict.fromkeys(["beakers", "flasks", "test_tubes"]),
        dict.fromkeys(["bus", "car", "train"]),
        dict.fromkeys(["road/bus", "road/train", "lab/test_tubes"]),
        {"train/bus": "train", "train/train": "train", "test/bus": "test", "test/train": "test"},
        {"train/test_tubes": "train", "val/test_tubes": "val"},
        {"first/train2017": "train", "second/val2017": "val"},
        {"trainval": "train", "test": "test"},
        {"coco/train": "train", "coco/val": "val", "mine/cats": "train"},
    ],
    ids=" ".join,
)
def test_a_folder_is_a_split_only_if_its_siblings_are(save, tmp_path, expected, kind):
    for folder in expected:
        save(f"{folder}/a.jpg", folder)
        save(
            *(
                (f"{folder}/metadata.csv", "a.jpg,A dog")
                if kind == "metadata"
                else (f"{folder}/a.txt", "A dog")
            )
        )
    given = [tmp_path / folder for folder in expected] if kind == "named one by one" else [tmp_path]
    found = splits(*given, val_fraction=0, test_fraction=0)
    assert found == {f"{folder}/a.jpg": split or "train" for folder, split in expected.items()}
    if not any(expected.values()):
        assert set(splits(*given).values()) == {"train", "val", "test"}


def test_split_folders_beside_another_get_a_note(save, tmp_path):
    for folder in "train", "val", "extra":
        save(f"{folder}/a.jpg", folder), save(f"{folder}/a.txt", "A dog")
    assert "The folders train, val are not read as splits" in read(tmp_path).notes[0]
