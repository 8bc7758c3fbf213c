"""The loader that users hold."""

import os
import weakref
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import Any, Self, get_args

import torch

from gpuload import checks
from gpuload.backends import BackendName
from gpuload.batch import Batch, PixelFormat
from gpuload.clips import Clip, ClipSet
from gpuload.loader.prepare import Prepared, prepare
from gpuload.loader.read_ahead import ReadAhead
from gpuload.loader.workers import default_threads
from gpuload.plan import Batching, Geometry, Planner, Sampling
from gpuload.plan.geometry import DEFAULT_CROP_RATIO, DEFAULT_CROP_SCALE, CropMode
from gpuload.plan.sampling import Overlong, Temporal


@dataclass(frozen=True, slots=True)
class Description:
    """What an epoch will do."""

    clips: int
    batches: int
    device: torch.device
    backends: dict[str, int]
    """How many files each backend decodes."""

    def __str__(self) -> str:
        backends = ", ".join(f"{name} {files}" for name, files in self.backends.items())
        return (
            f"{self.clips} clips in {self.batches} batches on {self.device}; "
            f"files by backend: {backends}"
        )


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
        valid = transform is None or callable(transform)
        checks.require(valid, "transform", transform, "a function of a Batch, or None")
        self._clips = clips if isinstance(clips, ClipSet) else ClipSet(clips)
        if not self._clips:
            raise ValueError("clips is empty. Give at least one clip or path.")
        self._backend = backend
        self._device = _parse_device(device)
        self._num_workers = num_workers
        self._prefetch = prefetch
        self._transform = transform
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
        backends = dict(prepared.router.files.most_common())
        return Description(len(self._clips), len(self), prepared.device, backends)

    def close(self) -> None:
        """Stop the threads of every unfinished iterator. A new loop may still be started."""
        for read_ahead in list(self._running):
            read_ahead.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _threads(self) -> int:
        return default_threads() if self._num_workers is None else int(self._num_workers)

    def _prepare(self) -> Prepared:
        if self._prepared is None:
            self._prepared = prepare(
                self._clips, self._planner, self._backend, self._device, self._threads()
            )
        return self._prepared

    def _batches(self, prepared: Prepared) -> Iterator[Any]:
        plan = self._planner.epoch(self._clips, prepared.indexes, self._next_epoch)
        self._next_epoch += 1
        read_ahead = ReadAhead(
            plan, prepared, self._pixels, threads=self._threads(), prefetch=self._prefetch
        )
        self._running.add(read_ahead)
        with closing(read_ahead):
            while (batch := read_ahead.take()) is not None:
                yield batch if self._transform is None else self._transform(batch)


def _parse_device(device: torch.device | str | int | None) -> torch.device | None:
    try:
        if checks.is_integer(device):
            device = f"cuda:{device}"
        return None if device is None else torch.device(device)
    except (RuntimeError, TypeError) as error:
        raise ValueError(
            f"device must be 'cpu', 'cuda', 'cuda:1', another torch device or None, got {device!r}."
        ) from error
