"""Decoding packets that are each a whole picture's file, in the manner of a PyAV decoder."""

import io

import av
import numpy as np
from PIL import ExifTags, Image

from gpuload._common.errors import BadVideoError
from gpuload.index.jpeg import plain_jpeg_size
from gpuload.index.picture_headers import open_picture, picture_stream
from gpuload.index.types import Orientation, StreamInfo


class PictureDecoder:
    """Pillow knows pictures' many variants. FFmpeg is faster, and takes a folder's plain JPEGs.

    It leaves them as YUV, so that only the crop is converted, and it notices more damage.
    """

    def __init__(self, stream: StreamInfo) -> None:
        self._stream = stream
        self._jpegs: av.VideoCodecContext | None = None

    def decode(self, packet: "av.Packet[av.VideoStream] | None") -> list[av.VideoFrame]:
        if packet is None:
            return []
        data = memoryview(packet)
        if self._stream.numbered:  # Indexing has seen only the first of them.
            if not data:
                raise BadVideoError("is empty. Replace it.")
            if size := plain_jpeg_size(data):
                self._check(size, Orientation())
                return self._decode_jpeg(packet)
            if not (own := picture_stream(io.BytesIO(data), len(data))):
                raise BadVideoError(
                    "is not a single JPEG, PNG, WebP, BMP or TIFF picture. Replace it."
                )
            self._check((own.height, own.width), own.orientation)
        frame = av.VideoFrame.from_ndarray(_rgb_pixels(data), "rgb24")
        frame.pts = packet.pts
        return [frame]

    def flush_buffers(self) -> None:
        """It holds no picture back, so there is nothing to flush."""

    def _check(self, size: tuple[int, int], orientation: Orientation) -> None:
        first = self._stream
        if size != (first.height, first.width):
            raise BadVideoError(
                f"is {size[1]} x {size[0]} pixels, but the first picture is {first.width} x "
                f"{first.height}. Make all of a video's pictures the same size."
            )
        if orientation != first.orientation:
            raise BadVideoError(
                "its EXIF data turns it another way than the first picture. Save all of a video's "
                "pictures upright."
            )

    def _decode_jpeg(self, packet: "av.Packet[av.VideoStream]") -> list[av.VideoFrame]:
        if self._jpegs is None:
            self._jpegs = av.CodecContext.create("mjpeg", "r")
            self._jpegs.thread_count = 1
            self._jpegs.options = {"err_detect": "explode"}
        try:
            frames = self._jpegs.decode(packet)
        except MemoryError:
            raise
        except av.FFmpegError:
            frames = []
        if len(frames) != 1:
            raise BadVideoError("the picture is damaged. Replace it.")
        return frames


def _rgb_pixels(data: memoryview) -> np.ndarray:
    with open_picture(io.BytesIO(data)) as image:
        image.load()
        if image.mode.startswith("I"):  # Pillow would clip these, not scale them.
            (bits,) = getattr(image, "tag_v2", {}).get(ExifTags.Base.BitsPerSample, (16,))
            image = Image.fromarray((np.asarray(image) >> bits - 8).astype(np.uint8))
        image.info.pop("transparency", None)
        return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))
