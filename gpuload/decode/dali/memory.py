"""How much memory a run of the graph takes, and keeping it under a cap. These are estimates."""

import math
from collections.abc import Sequence

from gpuload.decode.dali.workarounds import uncropped
from gpuload.fetch.types import Cut
from gpuload.index.types import StreamInfo

_FULL_SIZE_COPIES = 2
"""The decoder makes one, and slicing off the padding makes another."""
_DECODER_FRAMES = 12
"""Besides its wanted frames, a sample has 8 in its decoder, and two copies of its cut's ends."""
_SCALED_COPIES = 5
"""Each operator after the decoder makes one."""
_SAMPLES_AT_ONCE = 4
"""Long clips are split so that at least this many cuts fit in a run, and decode in parallel."""


def decoded_pixels(stream: StreamInfo) -> int:
    return uncropped(stream).height * uncropped(stream).width


def run_bytes(samples: int, slots: int, source_pixels: int, scaled_pixels: int) -> int:
    """Frames are full-size until they are scaled."""
    full_size = (_FULL_SIZE_COPIES * slots + _DECODER_FRAMES * samples) * source_pixels
    return 3 * (full_size + _SCALED_COPIES * slots * scaled_pixels)


def slot_limits(cap: int, stream: StreamInfo, scaled_pixels: int) -> tuple[int, int]:
    """Return how many slots a cut should have, and how many it can have at most."""
    source_pixels = decoded_pixels(stream)
    fixed, each = run_bytes(1, 0, source_pixels, 0), run_bytes(0, 1, source_pixels, scaled_pixels)
    return max((cap // _SAMPLES_AT_ONCE - fixed) // each, 1), (cap - fixed) // each


def group(cuts: Sequence[Cut], cap: int, max_samples: int) -> list[list[Cut]]:
    """Return the fewest runs, as equal as they can be. A run lasts as long as its slowest cut."""
    fewest = _fill_in_turn(cuts, cap, max_samples)
    for most in range(math.ceil(len(cuts) / len(fewest)), max(map(len, fewest))):
        if len(groups := _fill_in_turn(cuts, cap, most)) == len(fewest):
            return groups
    return fewest


def _fill_in_turn(cuts: Sequence[Cut], cap: int, max_samples: int) -> list[list[Cut]]:
    groups: list[list[Cut]] = []
    for cut in cuts:
        if groups and len(groups[-1]) < max_samples and _bytes_for([*groups[-1], cut]) <= cap:
            groups[-1].append(cut)
        else:
            groups.append([cut])
    return groups


def _bytes_for(cuts: Sequence[Cut]) -> int:
    """The last scaled copy is padded to the run's longest and largest sample."""
    total, extents = 0, []
    for cut in cuts:
        part, stream = cut.parts[0], cut.file.stream
        slots = len(cut.frames if part.cover else part.slots)
        height, width = part.scaled.y.length, part.scaled.x.length
        total += run_bytes(1, slots, decoded_pixels(stream), height * width)
        extents.append((slots, height, width))
    largest: int = math.prod(map(max, zip(*extents, strict=True)))
    return total + 3 * sum(largest - math.prod(extent) for extent in extents)
