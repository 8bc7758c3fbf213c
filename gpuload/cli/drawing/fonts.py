"""Writing text in any script. Pillow alone draws the same box for each letter a font lacks."""

from contextlib import suppress
from functools import cache

from PIL import ImageDraw, ImageFont

_LINUX_FONTS = ("DejaVuSans.ttf", "NotoSansCJK-Regular.ttc", "DroidSansFallbackFull.ttf")
_MACOS_AND_WINDOWS_FONTS = ("Arial Unicode.ttf", "arial.ttf", "msyh.ttc")
_NOT_A_CHARACTER = "\uffff"
_MOST_CHARACTERS = 300

_Font = ImageFont.FreeTypeFont | ImageFont.ImageFont


def write(
    draw: ImageDraw.ImageDraw, at: tuple[int, int], text: str, *, size: int, fill: str, width: int
) -> None:
    """Write one line of at most ``width`` pixels. What no font has is written as an escape."""
    text = " ".join(text.split())[:_MOST_CHARACTERS]
    font = max(_fonts(size), key=lambda font: sum(_has(font, letter) for letter in text))
    text = "".join(letter if _has(font, letter) else ascii(letter)[1:-1] for letter in text)
    while len(text) > 3 and font.getlength(text) > width:
        text = text[:-4] + "..."
    draw.text(at, text, fill, font)


@cache
def _fonts(size: int) -> list[_Font]:
    """Pillow's own font has little but ASCII. It comes first, and so wins a tie."""
    fonts: list[_Font] = [ImageFont.load_default(size)]
    for name in _LINUX_FONTS + _MACOS_AND_WINDOWS_FONTS:
        with suppress(OSError):
            fonts.append(ImageFont.truetype(name, size))
    return fonts


def _has(font: _Font, letter: str) -> bool:
    if not letter.isprintable():
        return False
    return letter.isascii() or bytes(font.getmask(letter)) != bytes(font.getmask(_NOT_A_CHARACTER))
