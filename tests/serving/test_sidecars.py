"""`vrcda caption --sidecars` and `--xmp` on folders that hold work already. ExifTool reads the XMP."""

import json
import os
import pathlib
import shutil
import subprocess

import pytest

from tests.serving import scripted
from tests.serving.scripted import CAPTION, DOUBTFUL, save_photo
from tfrecords_tools import annotations

needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool on the PATH")
KEYWORDS = ["crème brûlée", "wren"]
EDITED = """<?xpacket begin="\ufeff" id="W5M0MpCehiHzreSzNTczkc9d"?>
<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">
 <rdf:Description rdf:about="" xmlns:d="http://purl.org/dc/elements/1.1/" xmp:Rating="4" own:note="a&#10;b"
   xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmlns:own="http://example.org/own/">
  <!-- a comment -->
  <own:history><rdf:Seq><rdf:li own:step="crop"/></rdf:Seq></own:history>
  <d:subject><rdf:Bag><rdf:li>Wren</rdf:li><rdf:li>trip</rdf:li></rdf:Bag></d:subject>
  <d:description><rdf:Alt><rdf:li xml:lang="x-default"> </rdf:li></rdf:Alt></d:description>
 </rdf:Description>
</rdf:RDF></x:xmpmeta>
<?xpacket end="w"?>"""


@pytest.fixture(autouse=True)
def model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return scripted.load(monkeypatch)


@pytest.fixture
def caption(vrcda):
    return lambda *flags, **status: vrcda("caption", "--model_dir=scripted", *flags, ".", **status).err


def lay_out(contents):
    for name, text in contents.items():
        pathlib.Path(name).parent.mkdir(exist_ok=True)
        save_photo(name) if text is None else pathlib.Path(name).write_text(text, "utf-8")


def snapshot():
    return {str(path): path.read_bytes() for path in pathlib.Path().rglob("*") if path.is_file()}


def exiftool(*arguments):
    return subprocess.run(["exiftool", *arguments], capture_output=True, check=True).stdout


def tag(path, *values):
    exiftool("-overwrite_original", *values, path)


def tags(path):
    [found] = json.loads(exiftool("-json", "-XMP:all", "-validate", "-warning", path))
    assert found.pop("Validate") == "OK", found
    return {name: value for name, value in found.items() if name not in ("SourceFile", "XMPToolkit")}


@pytest.mark.parametrize(
    ("files", "new"),
    [
        ({"a.txt": "Typed.", "b.txt": "", "c.TXT": "\ufeff \r\n"}, []),
        ({"a.caption": "Typed.", "b.txt": ""}, ["c.txt"]),
        ({"a.TXT": "Typed."}, ["b.txt", "c.txt"]),
        ({"a.jpg.txt": "", "a.txt": "Typed.", "b.jpg.txt": ""}, ["c.txt"]),
        ({"a.caption": "", "a.txt": "Typed."}, ["b.txt", "c.txt"]),
        ({"a.caption": "Typed."}, ["b.caption", "c.caption"]),
        ({"a.caption": "Typed.", "a.txt": "tag, tag", "b.txt": "tag, tag"}, ["b.caption", "c.caption"]),
        ({"a.json": '{"description": "Typed."}', "b.json": '{"description": ""}'}, ["b.txt", "c.txt"]),
    ],
)
def test_the_writer_and_the_reader_agree_on_what_has_a_caption(files, new, caption):
    lay_out(dict.fromkeys(["a.jpg", "b.jpg", "c.jpg", "other/d.jpg"]) | files | {"other/d.txt": "Typed."})
    before = snapshot()
    assert "2 of 4 photos have a caption" in caption("--sidecars")
    assert sorted(snapshot().keys() - before.keys()) == new
    found = {image.name: image.captions for image in annotations.read(annotations.Source((".",))).images}
    assert found == {
        "a.jpg": ("Typed.",),
        "b.jpg": (CAPTION,),
        "c.jpg": (CAPTION,),
        "other/d.jpg": ("Typed.",),
    }
    assert "4 of 4 photos have a caption" in caption("--sidecars")


def test_a_text_file_in_another_encoding_is_a_caption(caption):
    save_photo("a.jpg"), pathlib.Path("a.txt").write_bytes(b"Caf\xe9")
    assert "1 of 1 photos have a caption" in caption("--sidecars")


def test_doubtful_captions_are_named_and_not_written(caption, model):
    save_photo("sure.jpg"), save_photo("dark.jpg", DOUBTFUL)
    printed = caption("--sidecars", "--xmp")
    assert "dark.jpg: Not written" in printed and "Left out 1 doubtful caption," in printed
    assert sorted(snapshot()) == ["dark.jpg", "sure.jpg", "sure.jpg.xmp", "sure.txt"]
    assert "doubtful" not in caption("--sidecars", "--xmp", "--min_confidence=0")
    assert {"dark.txt", "dark.jpg.xmp"} < snapshot().keys() and model.batches == [2, 1]
    assert "from 0 to 1" in caption("--xmp", "--min_confidence=50", status=1)
    assert "is for --sidecars and --xmp" in caption("--min_confidence=0.9", status=1)


@needs_exiftool
def test_a_new_sidecar_holds_the_caption_as_text_and_the_written_names(caption, model):
    lay_out({"a.jpg": None, "a.png": None})
    photos = snapshot()
    assert "Wrote 2 XMP sidecars" in caption("--xmp")
    assert tags("a.png.xmp") == {
        "Description": CAPTION,
        "AltTextAccessibility": CAPTION,
        "Subject": KEYWORDS,
        "HierarchicalSubject": KEYWORDS,
    }
    written = snapshot()
    assert "2 of 2 photos have a caption" in caption("--xmp")
    assert snapshot() == written and photos.items() < written.items() and model.batches == [2]


@needs_exiftool
@pytest.mark.parametrize(
    ("name", "encoding"), [("a.jpg.xmp", "utf-8"), ("a.xmp", "utf-8-sig"), ("a.XMP", "utf-16")]
)
def test_a_sidecar_keeps_all_that_it_holds(name, encoding, caption):
    save_photo("a.jpg")
    (sidecar := pathlib.Path(name)).write_text(EDITED, encoding)
    sidecar.chmod(0o600)
    before = {"Rating": 4, "Note": "a\nb", "HistoryStep": "crop"}
    caption("--xmp")
    keywords = ["Wren", "trip", "crème brûlée"]
    added = {"Description": CAPTION, "AltTextAccessibility": CAPTION}
    assert tags(name) == before | added | {"Subject": keywords, "HierarchicalSubject": keywords}
    assert all(
        part in sidecar.read_text("utf-8") for part in ("<!-- a comment -->", "a&#10;b", "<?xpacket end")
    )
    assert len(snapshot()) == 2 and sidecar.stat().st_mode & 0o777 == 0o600


@needs_exiftool
def test_no_description_is_replaced_or_hidden(caption):
    described = {
        "exif.jpg": "-EXIF:ImageDescription=Grandma",
        "iptc.jpg": "-IPTC:Caption-Abstract=Grandma",
        "comment.jpg": "-EXIF:UserComment=Grandma in Köln",
        "windows.jpg": "-XPComment=Grandma at home",
        "text.png": "-PNG:Description=Grandma",
        "exif.tif": "-EXIF:ImageDescription=Grandma",
        **{
            f"xmp.{kind}": "-XMP-dc:Description-de=Oma"
            for kind in ("jpg", "png", "tif", "webp", "heic", "avif")
        },
    }
    lay_out(dict.fromkeys([*described, "own.jpg", "shared.jpg", "shared.png"]))
    described |= {"own.jpg.xmp": "-XMP-tiff:ImageDescription=Grandma", "shared.xmp": "-Description=Grandma"}
    commands = ([value, name, "-execute"] for name, value in described.items())
    exiftool(*(part for command in commands for part in command), "-common_args", "-overwrite_original")
    before = snapshot()
    assert "Wrote 0 XMP sidecars" in caption("--xmp") and "Wrote 0 XMP" in caption("--xmp", "--json")
    assert snapshot() == before


@needs_exiftool
def test_a_new_sidecar_hides_nothing_of_the_photo_or_of_a_raw_files_sidecar(caption):
    lay_out({"a.jpg": None, "a.cr2": "raw", "a.xmp": EDITED})
    filler = "-EXIF:ImageDescription=OLYMPUS DIGITAL CAMERA  ", "-XMP:Description=OLYMPUS DIGITAL CAMERA"
    tag(
        "a.jpg",
        *filler,
        "-UserComment=filter: 0; mode: 1",
        "-XMP:Label=Red",
        "-IPTC:Keywords=own",
        "-EXIF:Artist=Zoë",
    )
    lay_out({"b.jpg": None})
    tag("b.jpg", "-IPTC:Keywords=Köln", "-TagsList=Places/Köln", "-AltTextAccessibility=Mine")
    before = snapshot()
    caption("--xmp")
    assert before.items() < snapshot().items()
    wanted = {"Description": CAPTION, "Rating": 4, "Label": "Red", "Creator": "Zoë"}
    assert snapshot()["a.jpg.xmp"].count(b"http://purl.org/dc/elements/1.1/") == 1  # One prefix, for Exiv2.
    wanted["Subject"] = ["Wren", "trip", "own", "crème brûlée"]
    assert wanted.items() < tags("a.jpg.xmp").items()
    assert tags("b.jpg.xmp") == {
        "Description": CAPTION,
        "AltTextAccessibility": "Mine",
        "Subject": ["Köln", *KEYWORDS],
        "HierarchicalSubject": ["Köln", *KEYWORDS],
        "TagsList": ["Places/Köln", *KEYWORDS],
    }


@pytest.mark.parametrize("content", [EDITED[:400], "<html/>", "my notes"])
def test_a_damaged_sidecar_is_named_and_left(content, caption):
    lay_out({"a.jpg": None, "a.jpg.xmp": content, "b.jpg": None, "b.jpg.xmp": ""})
    printed = caption("--xmp", status=1)
    assert "a.jpg.xmp cannot be read as XMP" in printed and "Wrote 1 XMP sidecar." in printed
    assert snapshot()["a.jpg.xmp"] == content.encode()


def test_a_linked_sidecar_stays_a_link(caption):
    lay_out({"a.jpg": None, "store/a.xml": EDITED})
    os.symlink("store/a.xml", "a.jpg.xmp")
    caption("--xmp")
    assert os.path.islink("a.jpg.xmp") and "brûlée".encode() in snapshot()["store/a.xml"]
