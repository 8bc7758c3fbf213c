"""Stage 4: from a planned clip to only the packets that its frames need."""

from gpuload.fetch.pieces import Piece, StepLimits, Stretch, View, split
from gpuload.fetch.runs import Run, cut, seconds_reading

__all__ = ["Piece", "Run", "StepLimits", "Stretch", "View", "cut", "seconds_reading", "split"]
