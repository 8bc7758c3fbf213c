"""All that a video loader's options become."""

from dataclasses import dataclass

from gpuload.batch.pixels import PixelFormat
from gpuload.batch.targets import FrameTargets
from gpuload.clipset import ClipSet
from gpuload.decode.choices import BackendOption
from gpuload.loader.runtime import RuntimeOptions
from gpuload.loader.video.failures import FailurePolicy
from gpuload.plan.packing import Batching
from gpuload.plan.rows import RowPlanner
from gpuload.sources.locations import Location


@dataclass(frozen=True, slots=True)
class Settings:
    """A loader's options, checked."""

    clips: ClipSet
    batching: Batching
    planner: RowPlanner
    pixels: PixelFormat
    targets: FrameTargets | None
    failures: FailurePolicy
    backend: BackendOption
    runtime: RuntimeOptions
    index_dir: Location | None
    max_frame_pixels: int
    max_batch_bytes: int
    max_decode_bytes: int
