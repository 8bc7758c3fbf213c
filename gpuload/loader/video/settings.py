"""All that a video loader's options become."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from gpuload._common.options import options_of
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
    given_multiple: int
    """The user's ``pad_to_multiple_of``. That of ``batching`` also pads a window to its length."""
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

    def fixed_options(self) -> dict[str, Any]:
        """Return those that must be the same on every rank, and when a state is restored."""
        planner = self.planner
        options = options_of(planner.sampling, planner.geometry, self.pixels, self.batching)
        if isinstance(size := options["size"], Sequence) and size[0] == size[1]:
            options["size"] = size[0]
        options["pad_to_multiple_of"] = self.given_multiple
        del options["budget"]  # It follows from frame_budget.
        if self.targets and not self.clips[0].segments:
            options["targets"] = "a function"
        return options | {"seed": planner.seed}
