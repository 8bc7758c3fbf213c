"""``ClipSet``. It stands above ``clips``, which opens no video, as two of its methods open them."""

from gpuload.clipset.clipset import ClipSet

__all__ = ["ClipSet"]
