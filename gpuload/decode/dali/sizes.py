"""Keeping apart the picture sizes that DALI 2.4's decoder cache mistakes for each other.

The cache, which lasts as long as the process, compares an idle decoder's shown size with a new
stream's coded size. So a 1920 x 1080 stream, coded as 1920 x 1088, can be given the decoder of a
true 1920 x 1088 one, and its colours are then read from the wrong rows.
"""

import threading

import torch

_Size = tuple[int, int]

_BLOCKS = {"h264": (16,), "hevc": (8, 16, 32, 64), "vp9": (8, 16, 32, 64)}
"""A coded size is the shown one rounded up to a multiple of one of these."""

_lock = threading.Lock()
_admitted: dict[tuple[torch.device, str], dict[_Size, set[_Size]]] = {}


def admit(device: torch.device, codec: str, size: _Size) -> bool:
    """Whether a size can be decoded beside those admitted before. If so, it is now one of them."""
    coded = {(size[0] + -size[0] % n, size[1] + -size[1] % n) for n in _BLOCKS[codec]} - {size}
    with _lock:
        admitted = _admitted.setdefault((device, codec), {})
        if size not in admitted:
            if any(other in coded or size in theirs for other, theirs in admitted.items()):
                return False
            admitted[size] = coded
    return True
