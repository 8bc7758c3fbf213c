"""Writing text in any script on a picture, with whatever fonts the machine has."""

from contextlib import suppress
from functools import cache

from PIL import ImageDraw, ImageFont

_SYSTEM_FONTS = (
    *("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "DroidSansFallbackFull.ttf"),  # Linux.
    *("Arial Unicode.ttf", "arial.ttf", "msyh.ttc"),  # macOS and Windows.
)
_NOT_A_CHARACTER = "\uffff"
_MOST_CHARACTERS = 300

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def write(
    draw: ImageDraw.ImageDraw, at: tuple[int, int], text: str, *, size: int, fill: str, width: int
) -> None:
    """Write one line of at most ``width`` pixels. What no font has is written as an escape."""
    text = " ".join(text.split())[:_MOST_CHARACTERS]
    font = _own_font(size)
    if not all(_has(font, letter) for letter in text):
        fonts = (font, *_system_fonts(size))
        font = max(fonts, key=lambda font: sum(_has(font, letter) for letter in text))
        text = "".join(letter if _has(font, letter) else ascii(letter)[1:-1] for letter in text)
    while len(text) > 3 and font.getlength(text) > width:
        text = text[:-4] + "..."
    draw.text(at, text, fill, font)


@cache
def _own_font(size: int) -> _Font:
    """Pillow's, which has little but ASCII."""
    return ImageFont.load_default(size)


@cache
def _system_fonts(size: int) -> list[_Font]:
    fonts: list[_Font] = []
    for name in _SYSTEM_FONTS:
        with suppress(OSError):
            fonts.append(ImageFont.truetype(name, size))
    return fonts


def _has(font: _Font, letter: str) -> bool:
    if not letter.isprintable() or letter.isascii():
        return letter.isprintable()
    return bytes(font.getmask(letter)) != bytes(font.getmask(_NOT_A_CHARACTER))
