"""A file's text, however it was saved."""

import codecs
import io
import logging
import re
from collections.abc import Iterator
from functools import cached_property
from itertools import chain, filterfalse
from typing import Any

import chardet

from gpuload._common.checks import require
from gpuload._common.errors import BadVideoError
from gpuload._common.messages import Message
from gpuload.clips.limits import MAX_BYTES
from gpuload.clips.readers.places import Locator
from gpuload.sources import folders
from gpuload.sources.archives.formats import is_archive_name
from gpuload.sources.files import open_source, version_of
from gpuload.sources.locations import Location, Url
from gpuload.sources.versions import CHANGED

# Each further encoding takes files from these: cp949 some in GBK, and cp1250 some in cp1252.
_CODE_PAGES = ("cp1252", "cp1251", "cp932", "gb18030")
_UNICODE = ("utf-8", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be")
_GUESSED = ("ascii", *_UNICODE, *_CODE_PAGES)
_WORD = re.compile(rb"[@-\xff]+")  # In Shift-JIS and GBK, a second byte may be as low as "@".
_AS_LETTERS = bytes.maketrans(bytes(range(0x21, 0x7F)), b"a" * 94)
_PLAIN_ASCII = re.compile(rb"[\t\n\r -~]*")
_ARCHIVE_STARTS = (b"PK\x03\x04", b"\x1f\x8b", b"\xd0\xcf\x11\xe0", b"PAR1")
_NOT_TEXT = (
    "is not text, or is damaged, if read as {tried}. Give an annotation file, and name the "
    "encoding that it was saved in with {encoding=}."
)
_BYTE_ORDER_MARKS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE)
_ENOUGH_WORDS, _ENOUGH_BYTES = 100_000, 1 << 20
_PIECE_LETTERS = 1 << 18
_AS_NUL = "gpuload.as_nul"
_log = logging.getLogger("gpuload")


def _as_nul(error: Any) -> tuple[str, int]:
    return "\0", error.end


codecs.register_error(_AS_NUL, _as_nul)


class Text:
    """A file's text, with no byte-order mark and with ``\\n`` at the ends of lines.

    It stays as bytes, since one emoji would make a whole ``str`` four times their size.
    """

    def __init__(self, data: bytes, encoding: str) -> None:
        self._data, self._encoding = data, codecs.lookup(encoding).name
        if self._encoding in ("utf-16", "utf-32") and not data.startswith(_BYTE_ORDER_MARKS):
            self._encoding += "-le"

    def pieces(self) -> Iterator[str]:
        """Yield whole lines, many at a time. A NUL stands for what cannot be decoded."""
        stream = io.TextIOWrapper(io.BytesIO(self._data), self._encoding, _AS_NUL)
        while piece := stream.read(_PIECE_LETTERS) + stream.readline():
            # Files that were joined have a mark at the start of each part. DOS ended text with ^Z.
            yield piece.replace("\n\ufeff", "\n").lstrip("\ufeff").rstrip("\x1a")

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(map(io.StringIO, self.pieces()))

    @cached_property
    def start(self) -> str:
        """Its first lines, as far as some that are not blank."""
        pieces = []
        for piece in self.pieces():
            pieces.append(piece)
            if piece.strip("\ufeff \t\n"):
                break
        return "".join(pieces)


def read_text(path: Location, encoding: str | None, *, is_class_file: bool) -> Text:
    with Locator(path) as locator:
        require(_is_encoding(encoding), "encoding", encoding, "a name such as 'cp1251', or None")
        data = _read_bytes(path)
        # The user's encoding is not meant for a manifest, which is plain ASCII, or for a class file
        # in Unicode, which is still as it was downloaded.
        guess = _guess_encoding(data)
        is_doubtful = not encoding and guess in _CODE_PAGES
        if not encoding or _PLAIN_ASCII.fullmatch(data) or (is_class_file and "utf" in guess):
            encoding = guess
        text, line = Text(data, encoding), 1
        for piece in text.pieces():
            if "\0" in piece:
                locator.place = line + piece.count("\n", 0, piece.index("\0"))
                raise ValueError(Message(_NOT_TEXT, tried=encoding))
            line += piece.count("\n")
        if not text.start.strip("\ufeff \t\n"):
            raise ValueError("is empty.")
    if is_doubtful:  # Any bytes pass for one of these, so a wrong guess would go unnoticed.
        note = "gpuload reads %s as %s. If names look wrong, give its encoding."
        _log.warning(note, f"{path}", guess)
    return text


def _read_bytes(path: Location) -> bytes:
    if not folders.is_file(path):
        if folders.is_folder(path):
            raise ValueError("is a folder. Give an annotation file, or use ClipSet.from_folder().")
        if folders.exists(path):
            raise ValueError("is not a regular file. Give the annotation file itself.")
        what = "the URL" if isinstance(path, Url) else "the path and the working directory"
        raise FileNotFoundError(f"{path}: no such file. Check {what}.")
    if is_archive_name(path):
        raise ValueError("is an archive. Name a file in it, as in lists.zip/train.csv.")
    version = version_of(path)
    if not (size := version.size):
        raise ValueError("is empty.")
    if size > MAX_BYTES:
        raise ValueError(
            f"has {size >> 20:,} MiB, and an annotation file may have {MAX_BYTES >> 20:,}. "
            "Split it, and join the sets with +."
        )
    try:  # This is one request, which even a server that knows no ranges can answer.
        with open_source(path, version.fingerprint) as file:
            data = file.read_at(0, size)
    except BadVideoError as error:
        reason = "changed while it was read. Try again." if str(error) == CHANGED else str(error)
        raise ValueError(reason) from None
    if data.startswith(_ARCHIVE_STARTS):
        raise ValueError("is a workbook or an archive. Unpack it, or save it as CSV.")
    return data


def _guess_encoding(data: bytes) -> str:
    """Ask chardet, which judges only the first 16 kB, and expects prose instead of a table."""
    if b"\0" in data:  # In UTF-16, rows of digits would pass for Chinese in the other byte order.
        sample = data[:_ENOUGH_BYTES].translate(_AS_LETTERS)
    else:
        # Paths and repeats would drown a few class names, so it sees each word that is not ASCII
        # once. An English header tips a close call, such as a lone "café", to Windows-1252.
        words: dict[bytes, None] = {}
        for line in filterfalse(bytes.isascii, () if data.isascii() else io.BytesIO(data)):
            words.update(dict.fromkeys(filterfalse(bytes.isascii, _WORD.findall(line))))
            if len(words) > _ENOUGH_WORDS:
                break
        sample = b"\n".join([b"path,start,end,label,subset", *words, b""])
    found = chardet.detect(
        sample, max_bytes=len(sample), include_encodings=_GUESSED, compat_names=False
    )
    return found["encoding"] or "utf-8"  # A binary file gets no name, and is refused as UTF-8.


def _is_encoding(name: str | None) -> bool:
    try:
        return name is None or bool("a".encode(name))
    except (LookupError, TypeError, ValueError):
        return False
