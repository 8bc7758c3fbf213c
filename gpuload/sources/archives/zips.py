"""Reading a zip's directory, and finding where its members' data starts."""

import stat
import struct
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress

from gpuload._common.errors import BadVideoError
from gpuload.sources.archives.types import LONGEST_NAME, ArchiveError, Found, Kind, Member
from gpuload.sources.archives.window import Window
from gpuload.sources.local_files import LocalFile
from gpuload.sources.ranged_files import RangedFile

MAGIC = b"PK\x03\x04"

_ENTRY_MAGIC = b"PK\x01\x02"
_HEADER = struct.Struct("<4s22xHH")
_METHODS = {zipfile.ZIP_STORED: Kind.STORED, zipfile.ZIP_DEFLATED: Kind.DEFLATED}
_IS_ENCRYPTED, _HAS_UTF8_NAME = 0x1, 0x800
_UNICODE_NAME = 0x7075
_MADE_ON_UNIX = 3
_LAYOUTS_CHECKED = 4
_ZIP_ERRORS = (zipfile.BadZipFile, NotImplementedError, ValueError, OverflowError, zlib.error)


def walk_zip(window: Window) -> Iterator[Found]:
    """Yield the members in the order of the directory, in which the last of a name counts."""
    try:
        with zipfile.ZipFile(window.file) as archive:
            listed = archive.infolist()
            _require_whole(listed)
            members = _placed(window.file, listed, archive.start_dir)
            for info, member in zip(listed, members, strict=True):
                if _is_link(info, member):
                    with archive.open(info) as link:
                        target = link.read(LONGEST_NAME).decode(errors="surrogateescape")
                    yield Found(_name(info), Member(Kind.LINK, member.start), target)
                else:
                    yield Found(_name(info), member)
    except (*_ZIP_ERRORS, EOFError) as error:
        raise ArchiveError(
            f"is cut short, damaged or one part of a split zip ({error}). Download it again, "
            "or join its parts with `zip -s 0`."
        ) from None


def data_start(file: LocalFile | RangedFile, header_start: int) -> int:
    header = file.read_at(header_start, _HEADER.size)
    if len(header) < _HEADER.size or not header.startswith(MAGIC):
        raise BadVideoError("is not where its zip's directory says. Download the zip again.")
    _, name_bytes, extra_bytes = _HEADER.unpack(header)
    return int(header_start + _HEADER.size + name_bytes + extra_bytes)


def _require_whole(listed: list[zipfile.ZipInfo]) -> None:
    """``zipfile`` notices neither of these."""
    for info in listed:
        if info.volume:
            raise ValueError("some members lie in other files")
        if _ENTRY_MAGIC in info.comment or _ENTRY_MAGIC in _name_bytes(info):
            raise ValueError("an entry of its directory runs over the next")


def _placed(
    file: LocalFile | RangedFile, listed: list[zipfile.ZipInfo], directory_start: int
) -> list[Member]:
    """Find the data without reading each member's header, which would be a request for each.

    The directory does not give a header's length, but it shows how much room there is beside the
    data. Members that have the same room and flags were written alike, so the first and the last
    of them speak for all. The header of any other member is read when that is opened.
    """
    members = [_member(info) for info in listed]
    layouts: dict[tuple[int, ...], list[int]] = defaultdict(list)
    end = directory_start
    for number in sorted(range(len(listed)), key=lambda n: -listed[n].header_offset):
        info = listed[number]
        room = end - _after_name(info) - info.compress_size
        end = info.header_offset
        if members[number].kind in _METHODS.values():
            if room < 0 or info.header_offset < 0:
                members[number] = Member(Kind.OVERLAPPING, size=info.file_size)
            else:
                layouts[room, info.flag_bits, len(info.extra)].append(number)
    for numbers in sorted(layouts.values(), key=len, reverse=True)[:_LAYOUTS_CHECKED]:
        with suppress(BadVideoError):
            ends = {listed[numbers[0]], listed[numbers[-1]]}
            extra, *others = {data_start(file, i.header_offset) - _after_name(i) for i in ends}
            for number in () if others else numbers:
                start = _after_name(listed[number]) + extra
                members[number] = members[number]._replace(start=start, starts_with_header=False)
    return members


def _member(info: zipfile.ZipInfo) -> Member:
    if max(info.header_offset, info.file_size, info.compress_size) >> 62:
        raise ValueError("a member has an impossible size")
    if info.orig_filename.endswith(("/", "\\")):
        return Member(Kind.FOLDER)
    kind = _METHODS.get(info.compress_type, Kind.OTHER_METHOD)
    if info.flag_bits & _IS_ENCRYPTED:
        kind = Kind.ENCRYPTED
    elif kind == Kind.STORED and info.file_size != info.compress_size:
        kind = Kind.OVERLAPPING
    packed_size = info.compress_size if kind == Kind.DEFLATED else 0
    return Member(kind, info.header_offset, info.file_size, packed_size, info.CRC, True)


def _is_link(info: zipfile.ZipInfo, member: Member) -> bool:
    return stat.S_ISLNK(info.external_attr >> 16) and member.kind in _METHODS.values()


def _after_name(info: zipfile.ZipInfo) -> int:
    return info.header_offset + _HEADER.size + len(_name_bytes(info))


def _name_bytes(info: zipfile.ZipInfo) -> bytes:
    is_utf8 = info.flag_bits & _HAS_UTF8_NAME or info.orig_filename.isascii()
    return info.orig_filename.encode("utf-8" if is_utf8 else "cp437")


def _name(info: zipfile.ZipInfo) -> str:
    """macOS writes UTF-8 without saying so, and some Windows tools write backslashes."""
    name = info.orig_filename
    if not (name.isascii() or info.flag_bits & _HAS_UTF8_NAME):
        errors = "surrogateescape" if info.create_system == _MADE_ON_UNIX else "strict"
        with suppress(UnicodeDecodeError):  # It then stays in code page 437.
            name = (_unicode_name(info) or _name_bytes(info)).decode(errors=errors)
    return name.partition("\0")[0].replace("\\", "/")


def _unicode_name(info: zipfile.ZipInfo) -> bytes | None:
    """Return the name that a tool has put beside one in a local code page, if it still holds."""
    extra = info.extra
    while len(extra) >= 4:
        tag, size = struct.unpack_from("<HH", extra)
        field, extra = extra[4 : 4 + size], extra[4 + size :]
        if tag == _UNICODE_NAME and field[1:5] == struct.pack("<I", zlib.crc32(_name_bytes(info))):
            return field[5:]
    return None
