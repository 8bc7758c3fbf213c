"""Opening and decoding still pictures. Pillow does it, as it knows their many variants."""

import io
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from typing import BinaryIO

import av
import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from gpuload._common.errors import BadVideoError

PILLOW_ERRORS = (OSError, SyntaxError, ValueError, TypeError, EOFError, struct.error)

_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "TIFF")


class StillDecoder:
    """Decodes as PyAV's decoders do. Each packet is a whole file."""

    def decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        if packet is None:
            return []
        with open_picture(io.BytesIO(bytes(packet))) as image:
            image.load()
            if image.mode.startswith("I"):  # Pillow would clip these, not scale them.
                (bits,) = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))
                image = Image.fromarray((np.asarray(image) >> bits - 8).astype(np.uint8))
            image.info.pop("transparency", None)
            pixels = np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
        frame = av.VideoFrame.from_ndarray(pixels, "rgb24")
        frame.pts = packet.pts
        return [frame]

    def flush_buffers(self) -> None:
        """There are none."""


@contextmanager
def open_picture(file: BinaryIO) -> Iterator[Image.Image]:
    try:
        yield Image.open(file, formats=_FORMATS)
    except Image.DecompressionBombError as error:
        raise BadVideoError(f"{error} Raise PIL.Image.MAX_IMAGE_PIXELS to read it.") from error
    except PILLOW_ERRORS as error:
        if getattr(error, "errno", None):  # The disk's fault or the machine's, not the picture's.
            raise
        cause = "" if isinstance(error, UnidentifiedImageError) else f" (Pillow: {error})"
        raise BadVideoError(
            f"the picture is truncated, damaged or of a rare kind{cause}. "
            "Replace or remove the file."
        ) from error
