"""Stage 3: which frames and pixels go in which batch. Pure arithmetic; all randomness is here."""

from gpuload.plan.batching import Batching
from gpuload.plan.dealing import Deal, deal
from gpuload.plan.geometry import Crop, Geometry, Window
from gpuload.plan.rows import PlannedClip, Planner
from gpuload.plan.sampling import Sampling

__all__ = [
    "Batching",
    "Crop",
    "Deal",
    "Geometry",
    "PlannedClip",
    "Planner",
    "Sampling",
    "Window",
    "deal",
]
