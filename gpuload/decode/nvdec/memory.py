"""How much of the GPU's memory a decoder takes. These estimates are meant to be high."""

from gpuload.decode.nvdec.formats import Format

_SESSION_BYTES = 64 << 20
"""What the driver takes for a decoder besides its pictures."""
_SPARE_SURFACES = 11
"""Beyond the kept pictures: 5 in the driver's queues, 4 that the library adds, and 2 for output."""
_STACK_PIXELS, _STACK_FRAMES = 8 << 20, 8
_BYTES_A_SOURCE_PIXEL, _BYTES_A_SCALED_PIXEL = 10, 64
"""What scaling holds at once for each frame of a stack, most of it as float32."""


def stack_frames(format: Format, scaled_pixels: int) -> int:
    """Return how many pictures are scaled at once. More take fewer calls, but more memory."""
    pixels = max(format.height * format.width, scaled_pixels)
    return min(max(_STACK_PIXELS // pixels, 1), _STACK_FRAMES)


def decoder_bytes(format: Format, scaled_pixels: int) -> int:
    """It does not depend on a clip's length, as each stack goes to the batch before the next."""
    pitch = _rounded_up(format.width * format.sample_bytes, 512)
    surface_bytes = pitch * _rounded_up(format.height, 64) * 3 // 2
    # At the end of a run, all the kept pictures may come out at once. The library has a copy of
    # each, and so do we.
    surfaces = format.kept_pictures + _SPARE_SURFACES + 2 * (format.kept_pictures + 2)
    scaling_bytes = stack_frames(format, scaled_pixels) * (
        _BYTES_A_SOURCE_PIXEL * format.height * format.width + _BYTES_A_SCALED_PIXEL * scaled_pixels
    )
    return _SESSION_BYTES + surfaces * surface_bytes + scaling_bytes


def _rounded_up(number: int, step: int) -> int:
    return number + -number % step
