import json
import os
import shlex
import subprocess
import sys

import pytest

from tfrecords_tools.annotations import Source
from tfrecords_tools.annotations.caption_stats import Counts
from vrcda_tf.cli import inspect

CAPTIONS = """image,split,caption
a.jpg,train,A dog runs.
a.jpg,train,"The man's dog, a big one"
b.jpg,train,A cat
c.jpg,val,A zebra runs far
d.jpg,train,A dog
d.jpg,test,A dog
../e.jpg,test,A cat
gone.jpg,test,A cat
"""


def test_the_summary(vrcda, save, tmp_path):
    for name, content in {"a": b"one", "b": b"two", "c": b"one", "d": b"six", "../e": b""}.items():
        save(f"photos/{name}.jpg", content)
    path = save("c.csv", CAPTIONS)
    out, err = vrcda("inspect", f"--annotations={path}", f"--images={tmp_path / 'photos'}", "--tokenizer=ptb")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert lines[0] == "Format: CSV (images: image; captions: caption; splits: split)"
    assert "train 2 3 2 3 7 7 0.0%" in lines
    assert "val 1 1 4 4 4 4 50.0%" in lines  # "zebra" and "far"
    assert "Vocabulary: 9 tokens (--tokenizer=ptb, --min_count=1)" in out
    assert "Missing photos: 2 of 6" in lines
    assert "../e.jpg leads outside" in out and "gone.jpg is not in" in out
    assert "a.jpg (train) = c.jpg (val)" in lines and "under other names: 1" in out
    assert "in two splits, kept in the held-out one only: 1 (d.jpg)" in err

    out = vrcda("inspect", f"--annotations={path}", "--min_count=2", "--tokenizer=ptb").out
    assert "Vocabulary: 2 tokens" in out and "75.0%" in out and "Photos are not checked" in out


def test_chinese_is_counted_by_character(vrcda, save):
    out = vrcda(
        "inspect", f"--annotations={save('c.csv', 'a.jpg,一只狗，一只猫。')}", "--tokenizer=words"
    ).out
    assert "Vocabulary: 4 tokens (--tokenizer=characters" in out


def test_the_dump_is_one_json_line_an_image(vrcda, save):
    typed = ["  Café\u2028\x1b[0m ", "NA"]
    records = [{"image": "a.jpg", "split": "dev", "captions": typed}, {"image": "b.jpg", "captions": []}]
    printed = vrcda("inspect", f"--annotations={save('c.json', records)}", "--dump")
    assert [json.loads(line) for line in printed.out.splitlines()] == [
        {"image": "a.jpg", "split": "val", "captions": typed}
    ]
    assert "no caption, left out: 1 (b.jpg)" in printed.err


def test_the_dump_needs_neither_tensorflow_nor_a_unicode_terminal(save):
    path = save("c.csv", "a.jpg,一只狗")
    program = (
        "import sys; from vrcda_tf.cli.main import main; sys.exit(main() or 'tensorflow' in sys.modules)"
    )
    command = [sys.executable, "-c", program, "inspect", f"--annotations={path}", "--dump"]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert json.loads(out)["captions"] == ["一只狗"]


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--images=nowhere", "nowhere is not a folder"),
        ("--min_count=0", "from 1 to"),
        ("--encoding=klingon", "unknown"),
        ("--encoding=hex", "hex"),
        ("--annotations=nothing.csv", "nothing.csv does not exist"),
    ],
)
def test_mistakes(vrcda, save, flag, message):
    assert message in vrcda("inspect", f"--annotations={save('c.csv', CAPTIONS)}", flag, status=1).err


def test_it_ends_with_commands_that_keep_the_users_flags(vrcda, save):
    path = save("my captions.csv", "".join(f"{n}.jpg,A dog is on the sand\n" for n in range(10)))
    out = vrcda("inspect", f"--annotations={path}", "--val_fraction=0.3", "--norestval").out
    prepare, train = map(shlex.split, out.splitlines()[-2:])
    assert prepare == [
        *("vrcda", "prepare", f"--annotations={path}", "--norestval", "--val_fraction=0.3"),
        *("--images=PHOTO_FOLDER", "--out_dir=data"),
    ]
    assert train == ["vrcda", "train", "--data_dir=data", "--run_dir=run"]


@pytest.mark.parametrize(("photos", "plan"), [(500, "fine-tune the shipped model"), (40_000, "from scratch")])
def test_the_plan_suits_the_size(photos, plan):
    train = Counts(photos, 5 * photos, [2, 10, 17, 50], 0)
    assert plan in inspect._next_steps(Source(("c.csv",)), inspect.InspectFlags(), True, train)[0]


def test_unknown_words_are_a_share_of_words_with_pieces_too(vrcda, save):
    rows = "a.jpg,train,a red mug\nb.jpg,val,a dreg gum\nc.jpg,test,Two zebras drum a quiz\n"
    out = vrcda("inspect", f"--annotations={save('c.csv', rows)}").out
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert "val 1 1 3 3 3 3 0.0%" in lines  # Its words are new, but their letters are not.
    assert "test 1 1 5 5 5 5 60.0%" in lines
    assert "With 1 validation photo," in out
