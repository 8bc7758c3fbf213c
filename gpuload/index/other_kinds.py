"""Saying what a file is when it cannot be opened as a video, so that few are called damaged."""

import codecs

from gpuload.index.mp4_tables import boxes_in
from gpuload.sources.files import SourceFile

_START_BYTES = 256
_REMOVE = "Remove it from the clips."
_UNPACK = "Unpack it, and use the videos in it."
_SIGNATURES = {
    b"%PDF-": ("a PDF", _REMOVE),
    b"PK\x03\x04": ("a zip or an office document", _REMOVE),
    b"\x1f\x8b": ("a file compressed with gzip", _UNPACK),
    b"\x93NUMPY": ("a NumPy array", "Load arrays with ArrayLoader."),
    b"\x89HDF": ("an HDF5 file", "Load arrays with ArrayLoader."),
    b"\0\x05\x16\x07": ("the attributes that macOS keeps beside a file", _REMOVE),
    b"version https://git-lfs": ("a Git LFS pointer", "Fetch the video with `git lfs pull`."),
    b"#EXTM3U": ("a playlist", "Join its parts into one file."),
    b"ffconcat": ("a playlist", "Join its parts into one file."),
}
_WEB_PAGES = (b"<!doctype html", b"<html")
_FIRST_BOXES = (b"ftyp", b"styp", b"moov", b"moof", b"mdat", b"free", b"wide", b"skip")
_VIDEO_STARTS = (
    *(b"\x1a\x45\xdf\xa3", b"RIFF", b"OggS", b"FLV", b"\x30\x26\xb2\x75", b"\x06\x0e\x2b\x34"),
    *(b"\0\0\x01", b"\0\0\0\x01", b"\x47\x40", b"GIF8", b"YUV4MPEG", b"DKIF", b"\x89PNG"),
)


def known_kind(file: SourceFile) -> str | None:
    """Say what a file is, if its first bytes are those of something other than a video."""
    position, start = file.tell(), file.read_at(0, _START_BYTES)
    file.seek(position)  # FFmpeg may be reading it.
    for signature, (kind, advice) in _SIGNATURES.items():
        if start.startswith(signature):
            return f"is {kind}, not a video. {advice}"
    return None


def why_unopened(file: SourceFile) -> str | None:
    """Explain why FFmpeg cannot open a file, or return ``None`` if it may be a damaged video."""
    start = file.read_at(0, _START_BYTES)
    if start[4:8] in _FIRST_BOXES:
        return _why_mp4_unopened(file)
    if start.startswith(_VIDEO_STARTS) or not any(start[:8]):  # A download may leave zeros.
        return None
    if kind := known_kind(file):
        return kind
    if start.lstrip().lower().startswith(_WEB_PAGES):
        return "is a web page, not a video, as when a download is refused. Download it again."
    if _is_text(start):
        return f"is text, not a video. {_REMOVE}"
    return "is not a video of any kind that FFmpeg recognises. Convert, replace or remove the file."


def _why_mp4_unopened(file: SourceFile) -> str | None:
    names = {name for name, _ in boxes_in(file, (0, file.size()))}
    if b"moov" in names:
        return None
    if b"moof" in names:
        return (
            "is one segment of a stream, and not a video by itself. Join the stream's "
            "initialisation segment and its other segments into one file."
        )
    if b"meta" in names:
        return "is a HEIF or AVIF picture that FFmpeg cannot open. Save it as a JPEG or PNG."
    return (
        "truncated or damaged: it lacks its MP4 header, without which it is not a video. A "
        "download or recording may have stopped early. Replace or remove the file."
    )


def _is_text(start: bytes) -> bool:
    if start.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return True
    text = start.decode(errors="replace").removesuffix("\ufffd")  # The last letter may be cut.
    return "\ufffd" not in text and "".join(text.split()).isprintable()
