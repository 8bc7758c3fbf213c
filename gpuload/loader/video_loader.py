"""The loader that users hold."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Literal, Self, get_args

import torch

from gpuload import checks
from gpuload.backends import BackendName, Router
from gpuload.batch import Batch, PixelFormat, assemble, filler
from gpuload.clips import Clip, ClipSet
from gpuload.index import MAX_FRAME_PIXELS, IndexStore
from gpuload.index.store import default_directory
from gpuload.loader.devices import parse_device, settle_device
from gpuload.loader.failures import FailurePolicy, OnError
from gpuload.loader.jobs import BatchJob, Outcome
from gpuload.loader.prepare import Prepared, announce, prepare
from gpuload.loader.read_ahead import ReadAhead
from gpuload.loader.reports import Description, Stats
from gpuload.loader.workers import default_threads
from gpuload.plan import Batches, Batching, Geometry, Planner, Sampling
from gpuload.plan.geometry import DEFAULT_CROP_RATIO, DEFAULT_CROP_SCALE, CropMode
from gpuload.plan.sampling import Overlong, Temporal


class VideoLoader:
    """Yields padded :class:`Batch` objects of variable-length clips, one epoch for each loop.

    Construction opens no file. Files are indexed, and the device is settled, at the first
    ``len()``, ``describe()`` or ``iter()``.

    Args:
        clips: A :class:`ClipSet`, or a sequence of :class:`Clip` or paths.
        fps: Take the frame on screen every ``1 / fps`` seconds. ``None`` takes every frame.
        num_frames: Instead of ``fps``, take one frame from each of this many equal parts.
        max_frames: The most frames in a clip.
        overlong: A longer clip is thinned evenly, cropped to a window, or an error.
        temporal: Where that window lies, and which frame of each part is taken.
        short_side: Scale first, to this many pixels, keeping the aspect ratio.
        size: ``N`` or ``(height, width)``. ``None`` keeps pictures whole and pads mixed sizes.
        crop: How to reach ``size``. One box serves all the frames of a clip.
        crop_scale: For ``"random_resized"``, the range of the box's share of the area.
        crop_ratio: For ``"random_resized"``, the range of the box's width over its height.
        flip: The probability of a horizontal flip.
        dtype: A float dtype gives 0 to 1, and then ``(x - mean) / std``. Padding is always 0.
        mean: One number, or one each for R, G and B.
        std: Likewise.
        batch_size: Clips in a batch. ``None`` is 1.
        shuffle: Take the clips in a new order each epoch.
        drop_last: Leave out a last batch that is smaller than ``batch_size``.
        seed: With the epoch, the only source of randomness.
        backend: ``"auto"`` chooses for each file. A named backend raises if it cannot be exact.
        device: Where batches arrive. ``None`` is the current CUDA device, or else the CPU.
        num_workers: Decoding threads. ``None`` is one for each core; 0 uses the caller's thread.
        prefetch: How many batches are made ahead of the one that the loop holds.
        on_error: ``"skip"`` leaves out a clip that fails, and lists it in ``batch.errors``.
        max_error_share: Raise anyway once more than this share of an epoch's clips has failed.
            ``None`` allows a tenth, or 10 clips if that is more, but never all of them.
        index_dir: Where indexes are kept. ``None`` is ``$GPULOAD_INDEX_DIR``, or else the user's
            cache directory. ``False`` keeps them all in memory.
        max_frame_pixels: A file with larger frames is a bad clip.
        max_batch_bytes: An epoch with a larger ``video`` tensor is refused before it starts.
        transform: Called on each batch in the caller's thread. The loop gets its result.
    """

    def __init__(
        self,
        clips: Iterable[Clip | str | os.PathLike[str]],
        *,
        fps: float | None = None,
        num_frames: int | None = None,
        max_frames: int | None = None,
        overlong: Overlong = "subsample",
        temporal: Temporal = "center",
        short_side: int | None = None,
        size: int | tuple[int, int] | None = None,
        crop: CropMode = "center",
        crop_scale: tuple[float, float] = DEFAULT_CROP_SCALE,
        crop_ratio: tuple[float, float] = DEFAULT_CROP_RATIO,
        flip: float = 0.0,
        dtype: torch.dtype = torch.uint8,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        batch_size: int | None = None,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        backend: BackendName = "auto",
        device: torch.device | str | int | None = None,
        num_workers: int | None = None,
        prefetch: int = 2,
        on_error: OnError = "raise",
        max_error_share: float | None = None,
        index_dir: str | os.PathLike[str] | Literal[False] | None = None,
        max_frame_pixels: int = MAX_FRAME_PIXELS,
        max_batch_bytes: int = 32 << 30,
        transform: Callable[[Batch], Any] | None = None,
    ) -> None:
        self._planner = Planner(
            Sampling(fps, num_frames, max_frames, overlong, temporal),
            Geometry(short_side, size, crop, crop_scale, crop_ratio, flip),
            Batching(batch_size, shuffle, drop_last),
            seed,
        )
        self._pixels = PixelFormat(dtype, mean, std)
        checks.one_of("backend", backend, get_args(BackendName))
        checks.integer("num_workers", num_workers, minimum=0, optional=True)
        checks.integer("prefetch", prefetch, minimum=0)
        self._failures = FailurePolicy(on_error, max_error_share)
        valid = index_dir is None or index_dir is False or isinstance(index_dir, str | os.PathLike)
        checks.require(valid, "index_dir", index_dir, "a path, None or False")
        checks.integer("max_frame_pixels", max_frame_pixels, minimum=1)
        checks.integer("max_batch_bytes", max_batch_bytes, minimum=1)
        valid = transform is None or callable(transform)
        checks.require(valid, "transform", transform, "a function of a Batch, or None")
        self._clips = clips if isinstance(clips, ClipSet) else ClipSet(clips)
        if not self._clips:
            raise ValueError("clips is empty. Give at least one clip or path.")
        self._backend = backend
        self._device = parse_device(device)
        self._num_workers = num_workers
        self._prefetch = prefetch
        self._index_dir = None if index_dir is False else Path(index_dir or default_directory())
        self._max_frame_pixels = max_frame_pixels
        self._max_batch_bytes = max_batch_bytes
        self._transform = transform
        self._stats = Stats()
        self._next_epoch = 0
        self._prepared: Prepared | None = None
        self._running: weakref.WeakSet[ReadAhead] = weakref.WeakSet()

    def __len__(self) -> int:
        """The number of batches in every epoch."""
        self._prepare()
        return self._planner.batching.count(len(self._clips))

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator, which takes the next epoch at its first ``next()``."""
        return self._batches(self._prepare())

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that the next loop takes. Without this, loops count up from 0."""
        checks.integer("epoch", epoch, minimum=0)
        self._next_epoch = int(epoch)

    def describe(self) -> Description:
        """Say what an epoch will do, without decoding it."""
        prepared = self._prepare()
        return Description(
            clips=len(self._clips),
            batches=len(self),
            device=prepared.device,
            reasons=prepared.router.reasons(),
            clamped=prepared.clamped,
            unreadable=len(prepared.errors),
        )

    def stats(self) -> Stats:
        """Say what has been delivered and skipped so far."""
        return replace(self._stats)

    def close(self) -> None:
        """Stop the threads of every unfinished iterator. A new loop may still be started."""
        for read_ahead in list(self._running):
            read_ahead.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or the loader in another process, settles its own device and backends."""
        return self.__dict__ | {"_prepared": None, "_running": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _running=weakref.WeakSet(), _stats=Stats())

    def _threads(self) -> int:
        return default_threads() if self._num_workers is None else int(self._num_workers)

    def _prepare(self) -> Prepared:
        if self._prepared is None:
            device, threads = settle_device(self._device), self._threads()
            store = IndexStore(self._index_dir, self._max_frame_pixels)
            rows = self._planner.batching.rows
            router = Router(self._backend, device, batch_size=rows, threads=threads)
            prepared = prepare(self._clips, self._planner, store, router, device, threads)
            errors = [prepared.errors[position] for position in sorted(prepared.errors)]
            self._failures.handle(errors, failed=len(errors), clips=len(self._clips))
            self._plan(prepared, self._next_epoch)
            announce(prepared, self._planner, store)
            self._prepared = prepared
        return self._prepared

    def _plan(self, prepared: Prepared, epoch: int) -> Batches:
        batches = self._planner.batches(len(self._clips), epoch)
        shapes = batches.shapes(prepared.extents)
        sizes = shapes.prod(axis=1, dtype=float) * 3 * self._pixels.dtype.itemsize
        if sizes.max(initial=0) > self._max_batch_bytes:
            worst = int(sizes.argmax())
            rows, steps, height, width = shapes[worst].tolist()
            longest = batches[worst][prepared.extents[batches[worst], 0].argmax()]
            raise ValueError(
                f"A batch of shape {[rows, steps, 3, height, width]} takes {sizes[worst]:,.0f} "
                f"bytes, more than max_batch_bytes={self._max_batch_bytes:,}. Its longest clip is "
                f"number {longest}, in {self._clips[int(longest)].path}. Lower batch_size, fps, "
                "max_frames or size, or raise max_batch_bytes."
            )
        return batches

    def _batches(self, prepared: Prepared) -> Iterator[Any]:
        epoch = self._next_epoch
        self._next_epoch += 1
        read_ahead = ReadAhead(
            partial(BatchJob, self._clips, self._planner, prepared, epoch),
            self._plan(prepared, epoch),
            prepared.router.release,
            threads=self._threads(),
            prefetch=self._prefetch,
        )
        self._running.add(read_ahead)
        failed = len(prepared.errors)
        with closing(read_ahead):
            while (outcome := read_ahead.take()) is not None:
                new = [error for n, error in outcome.errors.items() if n not in prepared.errors]
                failed += len(new)
                self._failures.handle(new, failed=failed, clips=len(self._clips))
                batch = self._assemble(outcome, prepared)
                del outcome  # Or its uint8 frames would stay beside the float ones.
                yield batch if self._transform is None else self._transform(batch)

    def _assemble(self, outcome: Outcome, prepared: Prepared) -> Batch:
        if outcome.video is None:
            size = prepared.extents[(prepared.extents[:, 0] > 0).argmax(), 1:].clip(1).tolist()
            batch = filler(self._clips[0].label, size, self._pixels.dtype, prepared.device)
        else:
            batch = assemble(outcome.rows, outcome.video, self._pixels)
        batch.errors = list(outcome.errors.values())
        self._stats.batches += 1
        self._stats.clips += len(outcome.rows)
        self._stats.frames += int(batch.lengths.sum())
        self._stats.skipped += len(batch.errors)
        return batch
