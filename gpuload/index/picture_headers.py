"""What Pillow finds in a picture's header, and whether the picture is whole."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, BinaryIO

from PIL import ExifTags, Image, UnidentifiedImageError

from gpuload._common.errors import BadVideoError
from gpuload.index.types import STILL_DECODER, Orientation, StreamInfo

_PILLOW_ERRORS = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")
_MAGIC = (b"\xff\xd8\xff", b"\x89PNG", b"BM", b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_MODES = ("1", "L", "LA", "P", "PA", "RGB", "RGBA", "RGBX", "CMYK", "YCbCr", "I;16", "I;16B")
_LAST_MARKERS = {"JPEG": b"\xff\xd9", "MPO": b"\xff\xd9", "PNG": b"\0\0\0\0IEND"}
_TAIL_BYTES = 64
_EXIF_BYTES = 1 << 16
_ORIENTATIONS = {
    2: Orientation(flip_x=True),
    3: Orientation(flip_y=True, flip_x=True),
    4: Orientation(flip_y=True),
    5: Orientation(transpose=True),
    6: Orientation(transpose=True, flip_x=True),
    7: Orientation(transpose=True, flip_y=True, flip_x=True),
    8: Orientation(transpose=True, flip_y=True),
}
_TAG = ExifTags.Base


def picture_stream(raw: Any, size: int) -> StreamInfo | None:
    """Describe a file from its header and its end, or return ``None`` if it is not one picture.

    ``raw`` is at its start, and may be closed afterwards.
    """
    start = raw.read(12)
    if not (start.startswith(_MAGIC) or (start[:4], start[8:]) == (b"RIFF", b"WEBP")):
        return None
    buffered = _TiffReader if start[:2] in (b"II", b"MM") else io.BufferedReader
    with buffered(raw) as reader, open_picture(reader) as image:
        if image.format != "MPO" and getattr(image, "is_animated", False):
            if image.format == "PNG":
                return None  # FFmpeg reads it as a video.
            raise BadVideoError(
                f"is a {image.format} of several pictures. Save it as a video, or each by itself."
            )
        if image.mode not in _MODES and (image.format, image.mode) != ("PNG", "I"):
            raise BadVideoError(
                f"its pixels (Pillow's mode {image.mode}) have no set meaning as RGB. "
                "Save it as RGB or grey, with 8 or 16 bits."
            )
        if not _is_whole(image, reader, size):
            raise BadVideoError(f"truncated at byte {size:,}. Replace or remove the file.")
        return _stream_info(image, _orientation(image, reader, size))


@contextmanager
def open_picture(file: BinaryIO) -> Iterator[Image.Image]:
    try:
        yield Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadVideoError(f"{error} Raise PIL.Image.MAX_IMAGE_PIXELS to read it.") from error
    except _PILLOW_ERRORS as error:
        if getattr(error, "errno", None):  # The disk or the machine is at fault, not the picture.
            raise
        cause = "" if isinstance(error, UnidentifiedImageError) else f" (Pillow: {error})"
        raise BadVideoError(
            f"the picture is truncated, damaged or of a rare kind{cause}. "
            "Replace or remove the file."
        ) from error


class _TiffReader(io.BufferedReader):
    """Notes whether the file had less than its tags ask for, of which Pillow only warns."""

    ran_out = False

    def read(self, size: int | None = -1) -> bytes:
        data = super().read(size)
        self.ran_out |= len(data) < (size or 0)
        return data


def _is_whole(image: Any, file: Any, size: int) -> bool:
    """Pillow cannot be left to notice: any code in the process can tell it to ignore a cut."""
    if marker := _LAST_MARKERS.get(image.format):
        header = file.tell()  # A thumbnail in there has a last marker too.
        # Phones put more after the picture, and only then is it all read.
        for position in (max(size - _TAIL_BYTES, header), header):
            file.seek(position)
            if marker in file.read():
                return True
        return False
    if image.format == "TIFF":
        tags = image.tag_v2
        starts = tags.get(_TAG.StripOffsets) or tags.get(_TAG.TileOffsets, ())
        counts = tags.get(_TAG.StripByteCounts) or tags.get(_TAG.TileByteCounts, ())
        ends = map(sum, zip(starts, counts, strict=False))
        return not file.ran_out and max(ends, default=0) <= size
    if image.format == "BMP":
        ((codec, _, start, (_, stride, *_)),) = image.tile
        return codec != "raw" or size >= int(start + stride * image.height)
    return True  # A WebP that is not whole does not open.


def _orientation(image: Image.Image, file: BinaryIO, size: int) -> Orientation:
    if image.format == "PNG" and "exif" not in image.info:
        file.seek(max(size - _EXIF_BYTES, 0))
        if b"eXIf" in file.read():  # Pillow finds it after the pixels only by decoding them.
            image.load()
    try:  # Not the PNG class's getexif(), which would decode every picture.
        turn = Image.Image.getexif(image).get(_TAG.Orientation, 1)
    except _PILLOW_ERRORS:  # Viewers show it as it is stored.
        turn = 1
    return _ORIENTATIONS.get(turn, Orientation())


def _stream_info(image: Any, orientation: Orientation) -> StreamInfo:
    width, height = image.size
    if image.format == "TIFF":  # Pillow turns these upright as it decodes them.
        width, height = image.tag_v2[_TAG.ImageWidth], image.tag_v2[_TAG.ImageLength]
        if orientation.transpose:
            width, height = height, width
        orientation = Orientation()
    return StreamInfo(
        codec="jpeg" if image.format == "MPO" else image.format.lower(),
        decoder=STILL_DECODER,
        tag="",
        extradata=b"",
        width=width,
        height=height,
        pixel_format="rgb24",
        bits_per_coded_sample=0,
        reorder_depth=0,
        colorspace=0,
        full_range=True,
        transfer=2,  # Unspecified.
        interlaced=False,
        orientation=orientation,
    )
