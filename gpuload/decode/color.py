"""The matrices that take a video's samples to RGB."""

import numpy as np
from numpy.typing import NDArray

BT601 = 6
"""The ``AVColorSpace`` that a video with no tag is read as."""

_LUMA_WEIGHTS = {
    1: (0.2126, 0.0722),
    4: (0.30, 0.11),
    BT601: (0.299, 0.114),
    7: (0.212, 0.087),
    9: (0.2627, 0.0593),
}
"""The weights of red and blue, by ``AVColorSpace``."""

KNOWN_COLORSPACES = frozenset({*_LUMA_WEIGHTS, 2, 5})
"""The other two are a missing tag and BT.470, which has the weights of BT.601."""


def yuv_to_rgb(colorspace: int, full_range: bool) -> NDArray[np.float64]:
    """Return the 4 x 4 matrix from ``(Y, U, V, 1)`` to ``(R, G, B, 1)``, on the scale of 8 bits."""
    red, blue = _LUMA_WEIGHTS.get(colorspace, _LUMA_WEIGHTS[BT601])
    luma, unit = np.array([red, 1 - red - blue, blue]), np.eye(3)
    black, luma_steps, chroma_steps = (0, 255, 255) if full_range else (16, 219, 224)
    to_yuv = np.eye(4)
    to_yuv[0] = *luma * luma_steps / 255, black
    to_yuv[1] = *(unit[2] - luma) / (2 - 2 * blue) * chroma_steps / 255, 128
    to_yuv[2] = *(unit[0] - luma) / (2 - 2 * red) * chroma_steps / 255, 128
    return np.linalg.inv(to_yuv).astype(np.float64)
