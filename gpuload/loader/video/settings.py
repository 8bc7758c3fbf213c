"""All that a video loader's options become, but for how it batches."""

from dataclasses import dataclass
from pathlib import Path

from gpuload.batch import PixelFormat
from gpuload.clipset import ClipSet
from gpuload.decode import BackendName
from gpuload.loader.epochs import Delivery
from gpuload.loader.video.failures import FailurePolicy
from gpuload.plan import Planner


@dataclass(frozen=True, slots=True)
class Settings:
    """A loader's options, checked."""

    clips: ClipSet
    planner: Planner
    pixels: PixelFormat
    failures: FailurePolicy
    backend: BackendName
    delivery: Delivery
    index_dir: Path | None
    max_frame_pixels: int
    max_batch_bytes: int
    max_decode_bytes: int
