"""Stage 3: which frames and pixels go in which batch. Pure arithmetic; all randomness is here."""

from gpuload.plan.batching import Batches, Batching
from gpuload.plan.epoch import PlannedClip, Planner
from gpuload.plan.geometry import Crop, Geometry, Window
from gpuload.plan.sampling import Sampling

__all__ = [
    "Batches",
    "Batching",
    "Crop",
    "Geometry",
    "PlannedClip",
    "Planner",
    "Sampling",
    "Window",
]
