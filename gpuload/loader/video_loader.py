"""The loader that users hold."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from dataclasses import fields
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, get_args

import torch

from gpuload import checks
from gpuload.backends import BackendName
from gpuload.batch import Batch, PixelFormat
from gpuload.clips import Clip, ClipSet
from gpuload.index import MAX_FRAME_PIXELS
from gpuload.index.store import default_directory
from gpuload.loader import state
from gpuload.loader.devices import parse_device
from gpuload.loader.epochs import Epochs, Settings
from gpuload.loader.failures import FailurePolicy, OnError
from gpuload.loader.ranks import parse_ranks
from gpuload.loader.reports import Description, Stats
from gpuload.loader.schedule import Schedule
from gpuload.plan import Batching, Geometry, Planner, Sampling
from gpuload.plan.geometry import DEFAULT_CROP_RATIO, DEFAULT_CROP_SCALE, CropMode
from gpuload.plan.sampling import Overlong, Temporal


class VideoLoader:
    """Yields padded :class:`Batch` objects of variable-length clips, one epoch for each loop.

    Construction opens no file. Files are indexed, and the device and rank are settled, at the
    first ``len()``, ``describe()`` or ``iter()``.

    Args:
        clips: A :class:`ClipSet`, or a sequence of :class:`Clip` or paths.
        fps: Take the frame on screen every ``1 / fps`` seconds. ``None`` takes every frame.
        num_frames: Instead of ``fps``, take one frame from each of this many equal parts.
        max_frames: The most frames in a clip.
        overlong: A clip longer than that, or than ``frame_budget``, is thinned evenly, cropped
            to a window, or an error.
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
        batch_size: The most clips in a batch. With no ``frame_budget`` either, a batch has 1.
        frame_budget: The most frames in a batch, ``B x T``, padding included.
        group_by_length: Batch clips of like length together. A shuffled budget always does.
        pad_to_multiple_of: Round ``T`` up to a multiple of this.
        shuffle: Take the clips in a new order each epoch.
        drop_last: Leave out the clips that cannot fill a batch on every rank.
        seed: With the epoch, the only source of randomness.
        backend: ``"auto"`` chooses for each file. A named backend raises if it cannot be exact.
        device: Where batches arrive. ``None`` is the current CUDA device, or else the CPU.
        num_workers: Decoding threads. ``None`` is one for each core; 0 uses the caller's thread.
        prefetch: How many batches are made ahead of the one that the loop holds.
        rank: Which share of each epoch to take. ``None`` asks ``torch.distributed``.
        world_size: How many shares there are. Likewise.
        on_error: ``"skip"`` leaves out a clip that fails, and lists it in ``batch.errors``.
        max_error_share: Raise anyway once more than this share of an epoch's clips has failed.
            ``None`` allows a tenth, or 10 clips if that is more, but never all of them.
        index_dir: Where indexes are kept. ``None`` is ``$GPULOAD_INDEX_DIR``, or else the user's
            cache directory. ``False`` keeps them all in memory.
        max_frame_pixels: A file with larger frames is a bad clip.
        max_batch_bytes: An epoch with a larger ``video`` tensor is refused before it starts.
        max_decode_bytes: The GPU memory that DALI may use for decoding, besides the batches.
        transform: Called on each batch in the caller's thread. The loop gets its result.
    """

    batch_sampler = None
    """Lightning looks for this beside :attr:`sampler`."""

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
        frame_budget: int | None = None,
        group_by_length: bool = False,
        pad_to_multiple_of: int = 1,
        shuffle: bool = False,
        drop_last: bool = False,
        seed: int = 0,
        backend: BackendName = "auto",
        device: torch.device | str | int | None = None,
        num_workers: int | None = None,
        prefetch: int = 2,
        rank: int | None = None,
        world_size: int | None = None,
        on_error: OnError = "raise",
        max_error_share: float | None = None,
        index_dir: str | os.PathLike[str] | Literal[False] | None = None,
        max_frame_pixels: int = MAX_FRAME_PIXELS,
        max_batch_bytes: int = 32 << 30,
        max_decode_bytes: int = 2 << 30,
        transform: Callable[[Batch], Any] | None = None,
    ) -> None:
        batching = Batching(
            batch_size, frame_budget, shuffle, drop_last, group_by_length, pad_to_multiple_of
        )
        sampling = Sampling(fps, num_frames, max_frames, overlong, temporal, batching.longest)
        geometry = Geometry(short_side, size, crop, crop_scale, crop_ratio, flip)
        checks.one_of("backend", backend, get_args(BackendName))
        checks.integer("num_workers", num_workers, minimum=0, optional=True)
        checks.integer("prefetch", prefetch, minimum=0)
        valid = index_dir is None or index_dir is False or isinstance(index_dir, str | os.PathLike)
        checks.require(valid, "index_dir", index_dir, "a path, None or False")
        checks.integer("max_frame_pixels", max_frame_pixels, minimum=1)
        checks.integer("max_batch_bytes", max_batch_bytes, minimum=1)
        checks.integer("max_decode_bytes", max_decode_bytes, minimum=1)
        valid = transform is None or callable(transform)
        checks.require(valid, "transform", transform, "a function of a Batch, or None")
        self._schedule = Schedule(batching, seed, parse_ranks(rank, world_size))
        self._settings = Settings(
            clips=clips if isinstance(clips, ClipSet) else ClipSet(clips),
            planner=Planner(sampling, geometry, seed),
            pixels=PixelFormat(dtype, mean, std),
            failures=FailurePolicy(on_error, max_error_share),
            backend=backend,
            device=parse_device(device),
            num_workers=num_workers,
            prefetch=prefetch,
            index_dir=None if index_dir is False else Path(index_dir or default_directory()),
            max_frame_pixels=max_frame_pixels,
            max_batch_bytes=max_batch_bytes,
            max_decode_bytes=max_decode_bytes,
            transform=transform,
        )
        if not self._settings.clips:
            raise ValueError("clips is empty. Give at least one clip or path.")
        self._stats = Stats()
        self._epochs: Epochs | None = None

    def __len__(self) -> int:
        """The number of batches that this rank takes, in every epoch."""
        self._prepare()
        return self._schedule.steps

    def __iter__(self) -> Iterator[Any]:
        """Return an iterator, which takes the next epoch at its first ``next()``."""
        return self._prepare().run()

    @property
    def mean_batch_size(self) -> float:
        """Divide a loss that is summed over clips by this, and every clip weighs the same."""
        return self._prepare().mean_batch_size()

    @property
    def sampler(self) -> Self:
        """The loader itself, for code that calls ``loader.sampler.set_epoch()``."""
        return self

    def set_epoch(self, epoch: int) -> None:
        """Set the epoch that the next loop takes. Without this, loops count up from 0.

        Setting the epoch of a restored state keeps the restored position.
        """
        self._schedule.set_epoch(epoch)

    def state_dict(self) -> dict[str, Any]:
        """Return how far the loop has got, as a few JSON values. It is the same on every rank."""
        return self._schedule.save(self._identity)

    def load_state_dict(self, state_dict: Mapping[str, Any]) -> None:
        """Make the next loop go on from a state that has the same clips and options."""
        self._schedule.restore(state_dict, self._identity)

    def describe(self) -> Description:
        """Say what the next epoch will do, without decoding it."""
        return self._prepare().describe()

    def stats(self) -> Stats:
        """Say what has been delivered so far, and how long the loop waited for it."""
        return deepcopy(self._stats)

    def close(self) -> None:
        """Stop the threads of every unfinished iterator. A new loop may still be started."""
        if self._epochs is not None:
            self._epochs.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        """A copy, or the loader in another process, settles its own device, backends and rank."""
        return self.__dict__ | {"_epochs": None, "_stats": Stats()}

    @cached_property
    def _identity(self) -> state.Identity:
        planner = self._settings.planner
        parts = (planner.sampling, planner.geometry, self._settings.pixels, self._schedule.batching)
        options = {
            field.name: getattr(part, field.name) for part in parts for field in fields(part)
        }
        if isinstance(size := options["size"], Sequence) and size[0] == size[1]:
            options["size"] = size[0]
        del options["budget"]  # It follows from frame_budget.
        return state.identify(options | {"seed": planner.seed}, self._settings.clips)

    def _prepare(self) -> Epochs:
        if self._epochs is None:
            self._epochs = Epochs(self._settings, self._schedule, self._stats)
        self._schedule.require_same_ranks()
        return self._epochs
