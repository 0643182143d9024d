"""Drawn pictures, whose captions are known: blanks, noise, text, banners, icons and silhouettes."""

import colorsys
import pathlib
import random
import re
import string
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageEnhance, ImageFont, ImageOps

Example = tuple[Image.Image, str, str]  # A picture, its caption, and the subject as the caption spells it.
Color = tuple[int, int, int]

_HUES = {"red": 0, "orange": 30, "yellow": 55, "green": 125, "blue": 220, "purple": 278, "pink": 330}
_LEVELS = {"white": (248, 255), "gray": (90, 190), "black": (0, 10)}
_LIGHT = {"white", "yellow", "pink", "orange"}
_COLOR_WORD = re.compile(rf"\b({'|'.join([*_HUES, *_LEVELS])}|brown|gold|silver|beige|colorful|sun|bright)")
_SYMBOLS = {
    "☎": "telephone",
    "✂": "scissors",
    "✈": "airplane",
    "✉": "envelope",
    "♥": "heart",
    "★": "star",
    "☂": "umbrella",
    "⚓": "anchor",
    "☀": "sun",
    "♫": "music note",
    "⚙": "gear",
    "✔": "check mark",
    "☕": "coffee cup",
    "⚠": "warning sign",
    "♻": "recycling",
    "☁": "cloud",
    "❄": "snowflake",
    "➜": "arrow",
    "⬅": "arrow",
    "⬆": "arrow",
    "☺": "smiley face",
    "⚑": "flag",
    "✎": "pencil",
    "☠": "skull",
    "●": "circle",
    "■": "square",
    "▲": "triangle",
    "✚": "plus sign",
    "?": "question mark",
    "♛": "crown",
    "☾": "crescent moon",
    "⚡": "lightning bolt",
    "♿": "wheelchair",
    "✿": "flower",
    "⚖": "scales",
}
_FONTS = pathlib.Path(matplotlib.get_data_path(), "fonts", "ttf")
_FACES = (
    *(
        "DejaVuSans",
        "DejaVuSans-Bold",
        "DejaVuSerif",
        "DejaVuSerif-Bold",
        "DejaVuSansMono",
        "cmr10",
        "cmss10",
    ),
    *("STIXGeneral", "STIXGeneralBolIta"),
)


class Drawer:
    """Draws examples from a seed. `sources` are captioned training pictures, as rows of `everyday`'s list."""

    def __init__(self, seed: int, folder: pathlib.Path, sources: Sequence[dict[str, Any]]) -> None:
        self._random, self._folder = random.Random(seed), folder
        self._words = [word for row in sources[:2000] for word in re.findall("[a-z]+", row["captions"][0])]
        self._colorless = [row for row in sources if not _COLOR_WORD.search(row["captions"][0].lower())]
        cut_out = (row for row in sources if row["source"] == "emoji")
        self._outlined = [row for row in cut_out if _has_outline(self._open(row))]

    def examples(self, share: float = 1.0) -> Iterator[Example]:
        counts: dict[Callable[[], Example], int] = {self.blank: 150, self.gradient: 80, self.noise: 100}
        counts |= {
            self.page: 150,
            self.banner: 350,
            self.icon: 450,
            self.silhouette: 250,
            self.dim_photo: 400,
        }
        for draw, count in counts.items():
            yield from (draw() for _ in range(round(share * count)))

    def blank(self) -> Example:
        name, color = self._color()
        return Image.new("RGB", self._size(), color), f"A blank {name} picture.", "picture"

    def gradient(self) -> Example:
        (first, start), (second, end) = sorted(self._contrasting())
        ramp = Image.linear_gradient("L").rotate(90 * self._random.randrange(4)).resize(self._size())
        return ImageOps.colorize(ramp, start, end), f"A smooth gradient of {first} and {second}.", "gradient"

    def noise(self) -> Example:
        side, is_gray = self._random.choice([64, 128, 224, 400, 640]), self._random.random() < 0.5
        numbers = np.random.default_rng(self._random.getrandbits(32))
        pixels = numbers.normal(128, self._random.uniform(40, 120), (side, side, 1 if is_gray else 3))
        picture = Image.fromarray(pixels.clip(0, 255).astype(np.uint8).squeeze())
        return picture, f"Random {'gray' if is_gray else 'colored'} noise.", "noise"

    def page(self) -> Example:
        usual = ("black", (0, 0, 0)), ("white", (255, 255, 255))
        (ink, fill), (paper, ground) = usual if self._random.random() < 0.6 else self._contrasting()
        picture, size = Image.new("RGB", self._size(), ground), self._random.randint(11, 30)
        pen, font, margin = ImageDraw.Draw(picture), self._font(size), self._random.randint(15, 70)
        for top in range(margin, picture.height - margin, round(size * self._random.uniform(1.2, 1.8))):
            line = self._text(30)
            while pen.textlength(line, font) > picture.width - 2 * margin:
                line = line.rpartition(" ")[0]
            pen.text((margin, top), line if self._random.random() < 0.9 else "", fill, font)
        return picture, f"A page of {ink} text on {_a(paper)} background.", "text"

    def banner(self) -> Example:
        (ink, fill), (paper, ground) = self._contrasting()
        is_wide = self._random.random() < 0.6
        picture = Image.new("RGB", (900, self._random.randint(120, 380)) if is_wide else self._size(), ground)
        cases: list[Callable[[str], str]] = [str.upper, string.capwords, str.capitalize]
        case = self._random.choice(cases)
        text = "\n".join(
            case(self._text(self._random.randint(1, 3))) for _ in range(self._random.randint(1, 3))
        )
        self._write_centered(picture, text, fill, self._random.choice(_FACES))
        return picture, f"A banner with {ink} text on {_a(paper)} background.", "banner"

    def icon(self) -> Example:
        (ink, fill), (paper, ground) = self._contrasting()
        symbol, name = self._random.choice([*_SYMBOLS.items()])
        picture = Image.new("RGB", (256, 256), ground)
        self._write_centered(picture, symbol, fill, self._random.choice(_FACES[:2]))
        return picture, f"{_a(ink).capitalize()} {name} icon on {_a(paper)} background.", name

    def silhouette(self) -> Example:
        row, usual = self._random.choice(self._outlined), (("black", (0, 0, 0)), ("white", (255, 255, 255)))
        (ink, fill), (paper, ground) = usual if self._random.random() < 0.5 else self._contrasting()
        shape = ImageOps.expand(self._open(row).convert("RGBA").getchannel("A"), self._random.randint(4, 40))
        shape = ImageOps.mirror(shape) if self._random.random() < 0.5 else shape
        subject = row["subjects"][0]
        thing = subject if subject.endswith("s") else _a(subject)
        caption = f"{_a(ink).capitalize()} silhouette of {thing} on {_a(paper)} background."
        return ImageOps.colorize(shape, ground, fill), caption, subject

    def dim_photo(self) -> Example:
        """A photo that is dark or washed out keeps its caption, so that it is not taken for a blank."""
        row = self._random.choice(self._colorless)
        picture = ImageEnhance.Color(self._open(row).convert("RGB")).enhance(self._random.choice([0, 0.5, 1]))
        change = self._random.choice([ImageEnhance.Brightness, ImageEnhance.Contrast])
        return (
            change(picture).enhance(self._random.uniform(0.08, 0.35)),
            row["captions"][0],
            row["subjects"][0],
        )

    def _color(self) -> tuple[str, Color]:
        name, uniform = self._random.choice([*_HUES, *_LEVELS, "white", "black"]), self._random.uniform
        if name in _LEVELS:
            level = self._random.randint(*_LEVELS[name])
            return name, (level, level, level)
        saturation = uniform(0.3, 0.55) if name == "pink" else uniform(0.7, 1)
        value = uniform(0.95, 1) if name in _LIGHT else uniform(0.55, 0.9)
        rgb = colorsys.hsv_to_rgb((_HUES[name] + uniform(-5, 5)) / 360 % 1, saturation, value)
        red, green, blue = (round(255 * x) for x in rgb)
        return name, (red, green, blue)

    def _contrasting(self) -> tuple[tuple[str, Color], tuple[str, Color]]:
        first, second = self._color(), self._color()
        return (first, second) if (first[0] in _LIGHT) != (second[0] in _LIGHT) else self._contrasting()

    def _size(self) -> tuple[int, int]:
        return self._random.randint(400, 800), self._random.randint(400, 800)

    def _text(self, words: int) -> str:
        return " ".join(self._random.choices(self._words, k=words))

    def _font(self, size: float, face: str | None = None) -> ImageFont.FreeTypeFont:
        return ImageFont.truetype(_FONTS / f"{face or self._random.choice(_FACES)}.ttf", size)

    def _write_centered(self, picture: Image.Image, text: str, fill: Color, face: str) -> None:
        pen = ImageDraw.Draw(picture)
        left, top, right, bottom = pen.textbbox((0, 0), text, self._font(100, face), align="center")
        fit = min(picture.width / (right - left), picture.height / (bottom - top)) * self._random.uniform(
            0.5, 0.9
        )
        corner = (picture.width - fit * (left + right)) / 2, (picture.height - fit * (top + bottom)) / 2
        pen.text(corner, text, fill, self._font(100 * fit, face), align="center")

    def _open(self, row: dict[str, Any]) -> Image.Image:
        return Image.open(self._folder / row["file_name"])


def _has_outline(picture: Image.Image) -> bool:
    """Whether a cut-out can be told by its outline: a disc or a square cannot."""
    return 0.1 < np.asarray(picture.convert("RGBA").getchannel("A")).mean() / 255 < 0.5


def _a(word: str) -> str:
    return f"{'an' if word[0].lower() in 'aeiou' else 'a'} {word}"
