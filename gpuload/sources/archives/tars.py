"""Going through the headers of a tar, in the ustar, GNU, pax and older forms.

Python's ``tarfile`` takes a damaged header for the end of the archive, which would lose members
silently, and it is several times slower.
"""

import zlib
from collections.abc import Iterator

from gpuload.sources.archives.types import ArchiveError, Found, Kind, Member
from gpuload.sources.archives.window import Window

BLOCK = 512

_ZEROS = bytes(BLOCK)
_MOST_PADDING = 2 << 20
"""No writer pads a tar with more zeros, but a download may reserve its space with them."""
_LONGEST_EXTENSION = 1 << 20
_FILES = b"0\x007"
_HARD_LINK, _SYMBOLIC_LINK, _OLD_SPARSE = b"12S"
_FOLDERS = b"5D"
_WITHOUT_DATA = b"123456"
_LONG_NAMES = {ord("L"): b"path", ord("K"): b"linkpath"}
_EXTENSIONS = b"LKxXgV"
"""These describe the next member, or the whole archive."""


def is_header(block: bytes) -> bool:
    """Whether it has the right checksum: the sum of its bytes, with spaces for the sum itself."""
    try:
        stated = _number(block[148:156])
    except ValueError:
        return False
    # The low half of Adler-32 is 1 more than the sum of up to 256 bytes, and is far quicker.
    halves = zlib.adler32(block[:148] + block[156:256]), zlib.adler32(block[256:])
    total = (halves[0] & 0xFFFF) + (halves[1] & 0xFFFF) - 2 + 8 * ord(" ")
    return len(block) == BLOCK and stated == total


def walk_tar(window: Window) -> Iterator[Found]:
    """Yield each member while the window is at its header."""
    position: int | None = 0
    extended: dict[bytes, bytes] = {}
    while position is not None:
        header = window.read(position, BLOCK)
        if header == _ZEROS:
            position = _after_padding(window, position)
            continue
        if len(header) < BLOCK:
            raise _cut_short(window)
        try:
            found, position = _read_member(window, header, position + BLOCK, extended)
        except ArchiveError:
            raise
        except ValueError:
            raise _damaged(position) from None
        if found:
            extended = {}
            yield found


def _read_member(
    window: Window, header: bytes, start: int, extended: dict[bytes, bytes]
) -> tuple[Found | None, int]:
    """Return the member, or add to ``extended``. Also return where the next header is."""
    if not is_header(header):
        raise ValueError
    flag, size = header[156], _number(header[124:136])
    if flag in _WITHOUT_DATA:
        size = 0
    elif b"size" in extended and flag not in _EXTENSIONS:
        size = int(extended[b"size"])
    if flag == _OLD_SPARSE:
        start = _after_sparse_map(window, header, start)
    if size < 0:
        raise ValueError
    if start + size > window.size:
        raise _cut_short(window)
    following = start + size + -size % BLOCK
    if flag not in _EXTENSIONS:
        return _found(header, extended, start, size), following
    if size > _LONGEST_EXTENSION:
        raise ValueError
    if flag in _LONG_NAMES:
        extended[_LONG_NAMES[flag]] = window.read(start, size)
    elif flag in b"xX":
        extended |= _pax_records(window.read(start, size))
    return None, following


def _found(header: bytes, extended: dict[bytes, bytes], start: int, size: int) -> Found:
    flag, name = header[156], _text(header[:100])
    if header[345] and header[257:263] == b"ustar\0":  # GNU's form keeps times there.
        name = f"{_text(header[345:500])}/{name}"
    is_sparse = flag == _OLD_SPARSE
    if extended:
        name = _text(extended.get(b"GNU.sparse.name") or extended.get(b"path", b"")) or name
        is_sparse |= b"GNU.sparse.major" in extended or b"GNU.sparse.size" in extended
    if is_sparse:
        return Found(name, Member(Kind.SPARSE, start, size))
    if flag in _FILES and not name.endswith("/"):
        return Found(name, Member(Kind.PLAIN, start, size))
    if flag in _FILES or flag in _FOLDERS:
        return Found(name, Member(Kind.FOLDER))
    if flag in (_HARD_LINK, _SYMBOLIC_LINK):
        target = _text(extended.get(b"linkpath") or header[157:257])
        return Found(name, Member(Kind.PLAIN if flag == _HARD_LINK else Kind.LINK, start), target)
    return Found(name, Member(Kind.SPECIAL, start))


def _pax_records(data: bytes) -> dict[bytes, bytes]:
    """Each is ``LENGTH KEY=VALUE`` and a new line, and its length counts all of that."""
    records, start = {}, 0
    while start < len(data) and data[start]:
        space = data.index(b" ", start)
        end = start + int(data[start:space])
        if not space < end <= len(data) or data[end - 1 : end] != b"\n":
            raise ValueError
        key, _, value = data[space + 1 : end - 1].partition(b"=")
        records[key], start = value, end
    return records


def _after_sparse_map(window: Window, header: bytes, position: int) -> int:
    goes_on = bool(header[482])
    while goes_on:
        goes_on = any(window.read(position + 504, 1))
        position += BLOCK
    return position


def _after_padding(window: Window, position: int) -> int | None:
    """Return where another tar was joined on, as by ``cat``, or ``None`` at the true end."""
    zeros = 0
    while (block := window.read(position + zeros, BLOCK)) == _ZEROS:
        zeros += BLOCK
        if zeros > _MOST_PADDING:
            raise _damaged(position)
    if not any(block):
        return None
    if zeros == BLOCK:  # A tar ends with two such blocks, so this is a header that was wiped.
        raise _damaged(position)
    return position + zeros


def _number(field: bytes) -> int:
    if field[:1] == b"\x80":  # GNU's form for 8 GiB and more.
        return int.from_bytes(field[1:])
    return int(field.partition(b"\0")[0].strip() or b"0", 8)


def _text(field: bytes) -> str:
    return field.partition(b"\0")[0].decode(errors="surrogateescape")


def _cut_short(window: Window) -> ArchiveError:
    return ArchiveError(f"is cut short at byte {window.size:,}. Download or make it again.")


def _damaged(position: int) -> ArchiveError:
    return ArchiveError(f"is damaged at byte {position:,}. Download or make it again.")
