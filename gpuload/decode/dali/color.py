"""Undoing DALI's conversion to RGB, which in 2.4 is BT.601 whatever the video's tag says."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpuload.decode.color import BT601, yuv_to_rgb


class Correction(NamedTuple):
    claims_full_range: bool
    """The container tells DALI that the video has the full range, whether or not it has."""
    matrix: NDArray[np.float32]
    """It is 3 x 4, and takes DALI's ``(R, G, B, 1)`` to the true RGB."""


def corrections(colorspace: int, full_range: bool) -> list[Correction]:
    """Return one for each thing that DALI may do. A trial shows which comes out nearest.

    No matrix can undo the clipping that DALI has done by then. Its matrix for the full range has
    less gain and so clips less, which is why it may be best to ask for that one.
    """
    right = yuv_to_rgb(colorspace, full_range)
    options = [Correction(False, np.eye(3, 4, dtype=np.float32))]
    if not np.allclose(right, yuv_to_rgb(BT601, full_range)):
        for claim in (False,) if full_range else (False, True):
            matrix = right @ np.linalg.inv(yuv_to_rgb(BT601, full_range or claim))
            options.append(Correction(claim, matrix[:3].astype(np.float32)))
    return options
