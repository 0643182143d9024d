"""`vrcda report` on trained runs, read in Chromium."""

import json
import re
import shutil

import pytest
from playwright.sync_api import expect
from pycocoevalcap.cider.cider import Cider

from tests.report.seeing import in_view
from tfrecords_tools.records import pipeline
from vrcda_tf.cli.main import main
from vrcda_tf.decoding.options import Decoding
from vrcda_tf.inference.predictor import Predictor

pytestmark = pytest.mark.usefixtures("browser")


def report(folder, runs, *flags):
    paths = ",".join(run.path for run in runs)
    assert main(["report", f"--run_dir={paths}", f"--out={folder}/r.html", "--nojava", *flags]) == 0
    return folder / "r.html"


@pytest.fixture(scope="module")
def single(tiny_run, tmp_path_factory):
    return report(tmp_path_factory.mktemp("single"), [tiny_run()])


@pytest.fixture(scope="module")
def pair(tiny_run, tmp_path_factory):
    return report(tmp_path_factory.mktemp("pair"), [tiny_run("updown"), tiny_run()])


def cards(page):
    """What the gallery shows, in its order."""
    return page.locator(".card").evaluate_all("""all => all.map(card => {
        const texts = selector => [...card.querySelectorAll(selector)].map(part => part.innerText);
        return {
            name: texts(".name")[0], captions: texts(".caption"), references: texts(".references li"),
            ciders: texts(".cider").map(text => +text.split(" ")[1]),
        };
    })""")


def row(page, label):
    cells = page.locator("#scores tr", has=page.get_by_role("rowheader", name=label, exact=True)).locator(
        "td span"
    )
    return [float(text.replace("−", "-")) for text in cells.all_inner_texts()]


def test_captions_and_scores_are_those_of_evaluate_and_pycocoevalcap(
    single, visit, vrcda, tiny_run, tiny_data, tmp_path
):
    run = shutil.copytree(tiny_run().path, tmp_path / "run")
    printed = vrcda("evaluate", f"--run_dir={run}", f"--results={tmp_path}/r.json", "--nojava", "--json")
    results = {e["image_id"]: [e["caption"]] for e in json.loads((tmp_path / "r.json").read_text())}
    truth = {image.name: list(image.captions) for image in tiny_data.images("test")}
    ciders = Cider().compute_score(truth, {name: results[name] for name in truth})[1]
    page = visit(single)
    assert {card.pop("name"): card for card in cards(page)} == {
        name: {"captions": results[name], "references": truth[name], "ciders": [round(100 * cider)]}
        for name, cider in zip(truth, ciders, strict=True)
    }
    for label, key in {"BLEU-4": "Bleu_4", "ROUGE-L": "ROUGE_L", "CIDEr": "CIDEr"}.items():
        assert row(page, label) == [round(100 * json.loads(printed.out)[key], 1)]


def test_both_phases_have_their_curves(single, visit, tiny_run):
    xe, scst = ([row for row in tiny_run().history() if row["phase"] == phase] for phase in ("xe", "scst"))
    drawn = [
        [float(label.split(": ")[1]) for label in figure.locator("circle").all_text_contents()]
        for figure in visit(single).locator("#curves figure").all()
    ]
    assert drawn == [
        [round(100 * row["CIDEr"], 1) for row in xe],
        [round(row["loss"], 3) for row in xe],
        [round(100 * row["CIDEr"], 1) for row in scst],
        [round(row["reward"], 3) for row in scst],
    ]


def test_each_photo_opens_with_its_own_words_gates_draft_and_tree(single, visit, tiny_run, tiny_data):
    [batch] = pipeline.in_order(tiny_data, "test", 100)
    details = Predictor.of([tiny_run()], Decoding()).details(batch.regions, batch.mask)
    page = visit(single)
    for number, image in enumerate(tiny_data.images("test")):
        own = {name: value[number].numpy() for name, value in details.items()}
        words = [word.decode() for word in own["words"] if word]
        page.get_by_role("button", name=image.name).click()
        assert page.locator(".vrcda-tile b").all_inner_texts() == words
        assert page.locator(".vrcda-draft [dir]").inner_text() == own["draft"].decode()
        for name, selector in {"beta": ".vrcda-gate", "distance": ".vrcda-leaf small"}.items():
            shown = [float(text.split()[-1]) for text in page.locator(selector).all_inner_texts()]
            assert shown == pytest.approx(own[name][: len(words)], abs=0.006)
        assert "3 × 3 grid" in page.get_by_role("dialog").inner_text()
        page.get_by_role("button", name="Close").click()


def test_the_gallery_sorts(pair, visit):
    page = visit(pair)
    orders = {
        "Worst": lambda a, b: a + b,
        "Best": lambda a, b: -a - b,
        "A ahead": lambda a, b: b - a,
        "B ahead": lambda a, b: a - b,
    }
    for label, key in orders.items():
        page.get_by_label(label).check()
        keys = [key(*card["ciders"]) for card in cards(page)]
        assert keys == pytest.approx(sorted(keys), abs=2)  # The page rounds them.
        assert keys[-1] - keys[0] > 10
    page.get_by_label("Name", exact=True).check()
    names = [card["name"] for card in cards(page)]
    assert names == sorted(names)


def test_the_gallery_searches(single, visit):
    page = visit(single)
    everything = cards(page)
    name, thing = everything[0]["name"], re.search(r"large (\w+ \w+)", everything[0]["references"][0])[1]

    def check(query, scope, fits):
        page.get_by_role("searchbox").fill(query)
        page.get_by_label("Search in").select_option(label=scope)
        assert cards(page) == (expected := [card for card in everything if fits(card)])
        assert page.locator("#controls output").inner_text() == f"{len(expected)} of {len(everything)} shown"

    check(name.upper(), "everywhere", lambda card: card["name"] == name)
    check(name, "in captions", lambda card: False)
    check(f'"{thing}"', "in references", lambda card: thing in card["references"][0])
    check("small there", "in references", lambda card: False)
    check("near small", "in references", lambda card: "small" in card["references"][0])
    check(".*", "everywhere", lambda card: False)
    check("", "everywhere", lambda card: True)


def test_the_keyboard_alone_reaches_a_word_of_the_worst_photos(single, visit):
    page = visit(single)

    def press(*keys):
        for key in keys:
            page.keyboard.press(key)
        return page.locator(":focus").inner_text()

    best = cards(page)[0]
    press("/", "Tab", "Tab", "ArrowRight")
    shown = cards(page)
    assert shown[0]["ciders"] < best["ciders"]
    assert press("Tab", "Tab", "ArrowDown", "ArrowRight", "ArrowUp") == shown[1]["name"]
    assert press("Enter", "Home", "ArrowRight").split()[0] == shown[1]["captions"][0].split()[1]
    assert press("n", "n", "p", "End").split()[0] == shown[2]["captions"][0].split()[-1]
    assert page.get_by_role("dialog", name=shown[2]["name"]).is_visible()
    press("Escape")
    page.locator(".name:focus", has_text=shown[2]["name"]).wait_for()
    assert not page.get_by_role("dialog").is_visible()


def test_two_runs_lie_side_by_side(single, pair, visit):
    alone, page = visit(single), visit(pair)
    assert {c["name"]: c["captions"][1:] for c in cards(page)} == {
        c["name"]: c["captions"] for c in cards(alone)
    }
    first, second, difference = row(page, "CIDEr")
    assert [second] == row(alone, "CIDEr")
    assert difference == pytest.approx(second - first, abs=0.11)
    page.locator(".card img").first.click()
    left, right = page.locator(".drawing").all()
    assert left.bounding_box()["y"] == right.bounding_box()["y"]
    parts = ".vrcda-gate, .vrcda-draft, .vrcda-tree"
    assert left.locator(parts).count() == 0 < right.locator(parts).count()
    assert left.locator(".vrcda-caption").inner_text() == cards(page)[0]["captions"][0]
    assert page.locator(".other-data").count() == 0

    right.get_by_role("radio").first.click()
    page.get_by_role("button", name="Next").click()
    page.keyboard.press("ArrowRight")  # It goes to the run that was used last.
    expect(right.get_by_role("radio").first).to_be_checked()
    assert left.get_by_role("radio", checked=True).count() == 0


def test_each_of_two_runs_is_labelled_on_a_phone(pair, visit):
    page = visit(pair, 390, 720)
    page.locator(".card img").first.click()
    for letter, heading in zip("AB", page.locator("dialog section h3").all(), strict=True):
        expect(heading.locator(".badge")).to_be_visible()
        assert heading.inner_text().startswith(letter)


def test_no_label_covers_the_buttons_on_a_phone(pair, visit):
    page = visit(pair, 390, 720)
    page.locator(".card img").first.click()
    dialog, button = page.get_by_role("dialog"), page.get_by_role("button", name="Next")
    for top in range(0, dialog.evaluate("at => at.scrollHeight"), 15):
        dialog.evaluate("(at, top) => at.scrollTop = top", top)
        assert in_view(button), top


@pytest.mark.parametrize("width", [320, 390, 768])
def test_nothing_is_wider_than_a_small_screen(single, pair, visit, width):
    for path in (single, pair):
        page = visit(path, width)
        page.get_by_text("Settings").click()
        assert page.evaluate("document.documentElement.scrollWidth") == width
        page.locator(".name").first.click()
        assert page.get_by_role("dialog").evaluate("at => at.scrollWidth - at.clientWidth") == 0
