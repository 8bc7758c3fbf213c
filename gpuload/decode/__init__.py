"""Stage 5: from cuts to cropped, scaled RGB frames. DALI and decord are imported only on use."""

from gpuload.decode.base import Backend, Block, Pictures
from gpuload.decode.routing import BackendName, Router

__all__ = ["Backend", "BackendName", "Block", "Pictures", "Router"]
