"""The loader that users hold."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Literal

import torch

from gpuload._common import checks
from gpuload._common.wording import counted
from gpuload.batch import Batch
from gpuload.batch.augment import Augment
from gpuload.batch.layouts import Layout
from gpuload.batch.pixels import PixelFormat
from gpuload.batch.targets import TargetFunction
from gpuload.clips import Clip
from gpuload.clips.errors import OnError
from gpuload.clipset import ClipSet
from gpuload.decode.choices import BackendName, parse_backend
from gpuload.index.store import parse_index_directory
from gpuload.index.types import MAX_FRAME_PIXELS
from gpuload.loader import state
from gpuload.loader.agreement import lines
from gpuload.loader.agreement.listings import Listing
from gpuload.loader.agreement.reasons import Found
from gpuload.loader.agreement.terms import Terms
from gpuload.loader.base import Loader
from gpuload.loader.ranks import parse_ranks
from gpuload.loader.reports import Description, waiting
from gpuload.loader.runtime import RuntimeOptions, parse_device, settle_device
from gpuload.loader.schedule import RankEpoch, Schedule
from gpuload.loader.video.chunks import ChunkPipeline
from gpuload.loader.video.describe import describe, largest_batch_bytes
from gpuload.loader.video.failures import FailurePolicy
from gpuload.loader.video.indexing import IndexedClips
from gpuload.loader.video.pipeline import VideoPipeline
from gpuload.loader.video.settings import Settings
from gpuload.loader.video.targets import parse_targets
from gpuload.loader.weighing import weighed_clips
from gpuload.plan.chosen_frames import ChooseFrames
from gpuload.plan.chunks import check_chunking
from gpuload.plan.epochs import EpochPlan
from gpuload.plan.geometry import DEFAULT_CROP_RATIO, DEFAULT_CROP_SCALE, CropMode, Geometry
from gpuload.plan.packing import Batching
from gpuload.plan.rows import RowPlanner
from gpuload.plan.sampling import Fill, Overlong, Sampling, Temporal
from gpuload.plan.views import Views
from gpuload.plan.weights import WeightsOption, parse_weights
from gpuload.sources.locations import AnyLocation


class VideoLoader(Loader[IndexedClips]):
    """Yields padded :class:`Batch` objects of variable-length clips, one epoch for each loop.

    Every option may be left out, and most loaders need only a few:

        loader = VideoLoader(clips, fps=8, size=224, batch_size=16, shuffle=True)
        for video, mask, labels in loader: ...

    Construction opens no file. Files are indexed, and the device and rank are settled, at the
    first ``len()``, ``describe()`` or ``iter()``.

    Args:
        clips: The clips to load, as a :class:`ClipSet`, or a sequence of :class:`Clip` or of paths.

    Args: Which frames
        fps: Take the frame on screen every ``1 / fps`` seconds. ``None`` takes every frame.
        num_frames: Divide each clip into this many equal parts, and take one frame from each. With
            ``stride`` or ``fps``, take a window of this many evenly spaced frames instead.
        stride: The frames of that window are this many of the source's frames apart.
        fill: What to do when a window runs past the end of its clip. ``"mask"`` pads it,
            ``"repeat_last"`` repeats its last frame, and ``"wrap"`` goes on from the clip's start.
        fps_jitter: With ``fps``, shift a clip's times by a random part of ``1 / fps`` in each
            epoch, so that training sees every frame.
        choose_frames: ``choose_frames(times_s, view, rng)`` returns ``num_frames`` positions
            among the times of a clip's frames, in any order. It runs in the loader's threads.
        tolerance_s: A frame may be swapped for one that is cheaper to decode, at most this far
            away and within the clip. ``batch.times_s`` tells which were taken.
        max_frames: The most frames to take from one clip. ``None`` sets no limit.
        overlong: What to do with a clip that has more frames than ``max_frames`` or
            ``frame_budget``. ``"subsample"`` thins it evenly, ``"crop"`` takes a window of it, and
            ``"error"`` refuses it.
        temporal: ``"center"`` takes the middle window of a clip, or the middle frame of each part.
            ``"random"`` draws them anew in each epoch.

    Args: Which pixels
        short_side: Scale each picture so that its shorter side has this many pixels, before it is
            cropped. ``(low, high)`` draws a number for each row.
        size: The size of the frames in a batch, as ``(height, width)`` or one number for a square.
            ``None`` keeps pictures whole, and pads them if their sizes differ.
        crop: How to reach ``size``. ``"center"`` and ``"random"`` cut out a box of that size.
            ``"random_resized"``, and ``"multi_scale"`` as in TSN, cut out a box of a random size
            and scale it. ``"stretch"`` scales the whole picture. One box serves all the frames of a
            row.
        crop_scale: For ``"random_resized"``, the range of the box's share of the area.
        crop_ratio: For ``"random_resized"``, the range of the box's width over its height.
        flip: The probability that a row is flipped from left to right.
        augment: A function that takes one row's real frames, as uint8 ``[T, 3, H, W]`` on the
            device, and returns frames of the same shape and dtype. Its random draws are seeded. A
            torchvision or Kornia transform works as it is.

    Args: What a batch holds
        dtype: The dtype of ``batch.video``. A float dtype gives values from 0 to 1, which then
            become ``(x - mean) / std``. Padding is always 0.
        mean: What to subtract from float pixels: one number, or one each for R, G and B.
        std: What to divide them by after that, in the same form.
        layout: The order of the axes of ``batch.video``, where C is the colours. Most 3D networks
            want ``"BCTHW"``.
        views: With ``V`` or ``(V, C)``, each clip becomes ``V x C`` adjacent rows: V windows in
            time, with C crops of each. Random windows and crops are drawn for each row, and centred
            ones are spread evenly.
        targets: ``targets(clip, times_s)`` returns an array with a value for each of those frames,
            or a mapping of such arrays. They arrive padded, as ``batch.targets``.
        transform: A function that is called on each batch, in the thread of your loop. The loop
            gets what it returns.

    Args: How large a batch is
        batch_size: The most clips in a batch. With no ``frame_budget`` either, a batch has 1.
        frame_budget: The most frames in a batch, counted as ``B x T`` with the padding. Short clips
            then come in larger batches than long ones.
        chunk_frames: Each row plays a clip from start to end, this many frames a step, and then
            takes the next. ``batch.first`` and ``batch.last`` mark a clip's ends.
        group_by_length: Put clips of similar length in the same batch, for less padding.
            ``frame_budget`` with ``shuffle`` always does this.
        group_by_aspect: With ``size=None``, put pictures of similar shape in the same batch.
        pad_to_multiple_of: Round ``T``, the length of a batch's rows, up to a multiple of this.

    Args: What an epoch takes
        shuffle: Take the clips in a new order each epoch.
        weights: How likely each clip is to be drawn, as one number for each, or ``"balanced"`` to
            make all classes equally likely. It needs ``shuffle``. An epoch then draws its clips
            with replacement, and each draw has its own window, crop and flip.
        epoch_size: How many clips an epoch draws, with replacement, over all ranks. It needs
            ``shuffle``. ``None`` is as many as there are clips.
        drop_last: Leave out the clips that cannot fill a batch on every rank.
        seed: With the number of the epoch, this decides everything that is random.
        rank: Which share of each epoch to take. ``None`` asks ``torch.distributed``.
        world_size: How many shares there are. ``None`` asks ``torch.distributed``.

    Args: Where and how the work is done
        backend: Which decoder to use. ``"auto"`` chooses for each file, and a sequence of names
            chooses among those, in that order. A single name raises an error for a file that it
            cannot read exactly.
        device: Where batches arrive. ``None`` is the current CUDA device, or else the CPU.
        num_workers: The number of decoding threads. ``None`` is one for each core. With 0, a batch
            is made only when the loop asks for it.
        prefetch: How many batches are made ahead of the one that the loop holds.
        index_dir: Where indexes are kept. ``None`` is ``$GPULOAD_INDEX_DIR``, or else the user's
            cache directory. ``False`` keeps them all in memory. What ``gpuload index`` has
            written serves too, even at a URL.

    Args: Failures and limits
        on_error: ``"raise"`` stops with a :class:`ClipError` when a clip fails. ``"skip"`` leaves
            the clip out, and lists it in ``batch.errors``.
        max_error_share: With ``"skip"``, raise anyway once more than this share of an epoch's clips
            has failed. ``None`` allows a tenth, or 10 clips if that is more, but never all of them.
        timeout_s: A read or decode that makes no progress for so long raises ``TimeoutError``.
            ``None`` waits for ever.
        max_frame_pixels: The clips of a file whose frames have more pixels than this fail.
        max_batch_bytes: An epoch is refused before it starts if a ``batch.video`` would take more
            bytes than this.
        max_decode_bytes: The GPU memory that decoding may use, besides the batches.
    """

    def __init__(
        self,
        clips: Iterable[Clip | AnyLocation],
        *,
        fps: float | None = None,
        num_frames: int | None = None,
        stride: int | None = None,
        fill: Fill = "mask",
        fps_jitter: bool = False,
        choose_frames: ChooseFrames | None = None,
        tolerance_s: float = 0,
        max_frames: int | None = None,
        overlong: Overlong = "subsample",
        temporal: Temporal = "center",
        short_side: int | tuple[int, int] | None = None,
        size: int | tuple[int, int] | None = None,
        crop: CropMode = "center",
        crop_scale: tuple[float, float] = DEFAULT_CROP_SCALE,
        crop_ratio: tuple[float, float] = DEFAULT_CROP_RATIO,
        flip: float = 0.0,
        augment: Augment | None = None,
        dtype: torch.dtype = torch.uint8,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        layout: Layout = "BTCHW",
        views: int | tuple[int, int] = 1,
        targets: TargetFunction | None = None,
        batch_size: int | None = None,
        frame_budget: int | None = None,
        chunk_frames: int | None = None,
        group_by_length: bool = False,
        group_by_aspect: bool = False,
        pad_to_multiple_of: int = 1,
        shuffle: bool = False,
        weights: WeightsOption = None,
        epoch_size: int | None = None,
        drop_last: bool = False,
        seed: int = 0,
        backend: BackendName | Sequence[BackendName] = "auto",
        device: torch.device | str | int | None = None,
        num_workers: int | None = None,
        prefetch: int = 2,
        timeout_s: float | None = 300,
        rank: int | None = None,
        world_size: int | None = None,
        on_error: OnError = "raise",
        max_error_share: float | None = None,
        index_dir: AnyLocation | Literal[False] | None = None,
        max_frame_pixels: int = MAX_FRAME_PIXELS,
        max_batch_bytes: int = 32 << 30,
        max_decode_bytes: int = 2 << 30,
        transform: Callable[[Batch], Any] | None = None,
    ) -> None:
        clips = clips if isinstance(clips, ClipSet) else ClipSet(clips)
        if not clips:
            raise ValueError("clips is empty. Give at least one clip or path.")
        batching = Batching(
            batch_size,
            frame_budget,
            shuffle,
            drop_last,
            group_by_length,
            pad_to_multiple_of,
            group_by_aspect,
            views=Views.parse(views),
            weights=parse_weights(weights, weighed_clips(clips)),
            epoch_size=epoch_size,
            chunk_frames=chunk_frames,
        )
        check_chunking(batching)
        sampling = Sampling(
            fps,
            num_frames,
            max_frames,
            overlong,
            temporal,
            budget=batching.longest,
            stride=stride,
            fill=fill,
            fps_jitter=fps_jitter,
            choose_frames=choose_frames,
            tolerance_s=tolerance_s,
            chunk_frames=chunk_frames,
        )
        if (slots := sampling.slots) and not chunk_frames:
            # No row is longer, so this makes T the same in every batch.
            batching = replace(batching, pad_to_multiple_of=slots + -slots % pad_to_multiple_of)
        geometry = Geometry(short_side, size, crop, crop_scale, crop_ratio, flip)
        if group_by_aspect and size is not None:
            raise ValueError(
                f"group_by_aspect=True has no use with size={size}, which makes all pictures "
                "alike. Give short_side in place of size, or leave group_by_aspect out."
            )
        checks.integer("max_frame_pixels", max_frame_pixels, minimum=1)
        checks.integer("max_batch_bytes", max_batch_bytes, minimum=1)
        checks.integer("max_decode_bytes", max_decode_bytes, minimum=1)
        ranks = parse_ranks(rank, world_size)
        schedule = Schedule(batching, seed, ranks)
        self._settings = Settings(
            clips=clips,
            batching=batching,
            given_multiple=pad_to_multiple_of,
            planner=RowPlanner(sampling, geometry, seed, batching.views),
            pixels=PixelFormat(dtype, mean, std, layout, augment),
            targets=parse_targets(targets, clips),
            failures=FailurePolicy(on_error, max_error_share),
            backend=parse_backend(backend),
            runtime=RuntimeOptions(
                parse_device(device), num_workers, prefetch, transform, timeout_s
            ),
            index_dir=parse_index_directory(index_dir),
            max_frame_pixels=max_frame_pixels,
            max_batch_bytes=max_batch_bytes,
            max_decode_bytes=max_decode_bytes,
        )
        given = partial(lines.given_clips, clips)
        amount = counted(len(clips), "clip")
        terms = Terms(self._settings.fixed_options(), amount, given, ranks)
        super().__init__(schedule, self._settings.runtime, terms)

    def _open(self) -> IndexedClips:
        with waiting(self._stats, "index"):
            clips = IndexedClips(self._settings, settle_device(self._runtime.device))
        errors = [clips.errors[number] for number in sorted(clips.errors)]
        count = len(self._settings.clips)
        self._settings.failures.before_epochs(errors, count, self._settings.batching.draws(count))
        with waiting(self._stats, "plan"):
            self._schedule.settle(clips.extents)
            self._check_plan(clips, self._schedule.next_plan())
        clips.announce()
        return clips

    def _findings(self, opened: IndexedClips) -> Found:
        clips = self._settings.clips
        listing = Listing(partial(lines.found_clips, opened.extents))
        return Found(listing, lambda number: f"clip {number} ({clips[number].path})")

    def _describe(self, opened: IndexedClips, plan: EpochPlan) -> Description:
        return describe(opened, plan)

    def _check_plan(self, opened: IndexedClips, plan: EpochPlan) -> None:
        largest_batch_bytes(opened, plan)

    def _pipeline(self, opened: IndexedClips, epoch: RankEpoch) -> VideoPipeline:
        kind = ChunkPipeline if self._settings.batching.chunk_frames else VideoPipeline
        return kind(opened, epoch, self._stats)

    def _identify(self) -> state.Identity:
        return state.identify(self._settings.fixed_options(), self._settings.clips)


def settings_for(clips: Iterable[Clip], **options: Any) -> Settings:
    """Check options and fill in their defaults, for code that runs the stages by itself."""
    return VideoLoader(clips, **options)._settings
