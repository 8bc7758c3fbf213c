"""How much memory a run of the graph takes, and keeping it under a cap. These are estimates."""

import math
from collections.abc import Sequence

from gpuload.fetch import Piece, StepLimits
from gpuload.index import StreamInfo

_DECODER_FRAMES = 10
"""Besides a sample's wanted frames: 8 in its decoder, and the two ends of its cut."""
_SCALED_COPIES = 5
"""One for each operator after the decoder."""
_SAMPLES_AT_ONCE = 4
"""Long clips are split so that at least this many pieces fit in a run, and decode in parallel."""


def run_bytes(samples: int, steps: int, source_pixels: int, scaled_pixels: int) -> int:
    """Frames are full-size until they are scaled."""
    full_size = (steps + _DECODER_FRAMES * samples) * source_pixels
    return 3 * (full_size + _SCALED_COPIES * steps * scaled_pixels)


def step_limits(cap: int, stream: StreamInfo, scaled_pixels: int) -> StepLimits:
    def fitting(room: int) -> int:
        fixed = run_bytes(1, 0, stream.height * stream.width, 0)
        return (room - fixed) // run_bytes(0, 1, stream.height * stream.width, scaled_pixels)

    return StepLimits(preferred=max(fitting(cap // _SAMPLES_AT_ONCE), 1), most=fitting(cap))


def group(pieces: Sequence[Piece], cap: int, max_samples: int) -> list[list[Piece]]:
    groups: list[list[Piece]] = []
    for piece in pieces:
        if groups and len(groups[-1]) < max_samples and bytes_for([*groups[-1], piece]) <= cap:
            groups[-1].append(piece)
        else:
            groups.append([piece])
    return groups


def bytes_for(pieces: Sequence[Piece]) -> int:
    total = padded = 0
    for piece in pieces:
        stream, scaled = piece.file.stream, piece.view.y.length * piece.view.x.length
        total += run_bytes(1, len(piece.repeats), stream.height * stream.width, scaled)
        padded -= 3 * len(piece.repeats) * scaled
    extents = [(len(p.repeats), p.view.y.length, p.view.x.length) for p in pieces]
    largest: list[int] = [max(sizes) for sizes in zip(*extents, strict=True)]
    return total + padded + 3 * len(pieces) * math.prod(largest)
