"""A file's text, however it was saved."""

import codecs
import re
from pathlib import Path

from gpuload.clips.limits import MAX_BYTES
from gpuload.clips.readers.rows import At

_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8"),
)
_PACKED = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1")
_UTF8_CHARACTER = re.compile(rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}")


def read_text(path: Path) -> str:
    """Decoded, with no byte-order mark, and with ``\\n`` at the ends of lines."""
    if not path.exists():
        raise FileNotFoundError(f"{path}: no such file. Check the path and the working directory.")
    with At(path) as at:
        if path.is_dir():
            raise ValueError("is a folder. Give an annotation file, or use ClipSet.from_folder().")
        if not path.is_file():
            raise ValueError("is not a regular file. Give the annotation file itself.")
        if (size := path.stat().st_size) > MAX_BYTES:
            raise ValueError(
                f"has {size >> 20:,} MiB, and an annotation file may have {MAX_BYTES >> 20}. "
                "Split it, and join the sets with +."
            )
        data = path.read_bytes()
        if data.startswith(_PACKED):
            raise ValueError("is a workbook or an archive. Unpack it, or save it as CSV.")
        encoding = _encoding(data)
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            text = data[: error.start].decode(encoding, "replace") + "\0"
        if "\0" in text:
            at.place = text.count("\n", 0, text.index("\0")) + 1
            raise ValueError(
                "is not text, or is damaged. Give an annotation file, saved as UTF-8, UTF-16 or "
                "Windows-1252."
            )
        if not text.strip("\ufeff \t\r\n"):
            raise ValueError("is empty.")
    # Files that were joined have a mark at the start of each part. DOS ended text with ^Z.
    text = text.replace("\r\n", "\n").replace("\r", "\n").replace("\n\ufeff", "\n")
    return text.lstrip("\ufeff").rstrip("\x1a")


def _encoding(data: bytes) -> str:
    for mark, encoding in _MARKS:
        if data.startswith(mark):
            return encoding
    start = data[:4096]
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if abs(even - odd) > len(start) // 4:  # Every other byte of Latin text in UTF-16 is zero.
        return "utf-16-le" if odd > even else "utf-16-be"
    try:
        data.decode()
    except UnicodeDecodeError:
        # With some good UTF-8 in it, it is damaged UTF-8, and Windows-1252 would garble the rest.
        return "utf-8" if _UTF8_CHARACTER.search(data) else "windows-1252"
    return "utf-8"
