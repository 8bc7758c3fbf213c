"""The reader that users hold."""

import math
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Literal, SupportsIndex

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from gpuload._common import checks
from gpuload._common.wording import counted
from gpuload.decode.choices import BackendName, parse_backend
from gpuload.index.store import parse_index_directory, whole_directory
from gpuload.index.types import Integers
from gpuload.loader.runtime import check_timeout, parse_device
from gpuload.plan import timing
from gpuload.plan.geometry import DEFAULT_CROP_RATIO, DEFAULT_CROP_SCALE, Geometry
from gpuload.reader.opening import OpenVideo, whole_clip
from gpuload.reader.selection import parse_numbers, parse_times
from gpuload.sources.locations import AnyLocation

_MOST_BYTES = 32 << 30
_LOOP_BYTES = 256 << 20
"""A loop over a reader decodes this much at a time."""


class VideoReader:
    """The exact frames of one video, by number or by time, as uint8 RGB.

    ``reader[i]`` is ``[3, H, W]``. A slice, a list of numbers in any order, and :meth:`at` give
    ``[T, 3, H, W]``. Ask for all the frames that you want at once, as each read starts from a
    keyframe. A file that cannot be read raises :class:`ClipError`.

    It holds no open file and no thread, so there is nothing to close. Threads may share it, and
    it can be pickled and used in ``DataLoader`` workers.

    Args:
        source: A path, a URL, a member of an archive, or a file's contents as bytes.
        short_side: Scale each picture so that its shorter side has this many pixels.
        size: Take the centre of each picture, as ``(height, width)`` or one number for a square.
            ``None`` keeps pictures whole.
        frame_rate: The source is a folder or archive of numbered pictures, so many a second.
        backend: Which decoder to use, as for :class:`VideoLoader`. Here ``"auto"`` passes over
            decord.
        device: Where frames arrive.
        index_dir: Where indexes are kept, as for :class:`VideoLoader`. The index of a source that
            is bytes is never stored.
        timeout_s: A read or decode that makes no progress for so long raises ``TimeoutError``.
            ``None`` waits for ever, and spares each read a thread.
    """

    def __init__(
        self,
        source: AnyLocation | bytes | bytearray | memoryview,
        *,
        short_side: int | None = None,
        size: int | tuple[int, int] | None = None,
        frame_rate: float | None = None,
        backend: BackendName | Sequence[BackendName] = "auto",
        device: torch.device | str | int | None = "cpu",
        index_dir: AnyLocation | Literal[False] | None = None,
        timeout_s: float | None = None,
    ) -> None:
        checks.integer("short_side", short_side, minimum=1, optional=True)
        check_timeout(timeout_s)
        self._video = OpenVideo(
            whole_clip(source, frame_rate),
            Geometry(short_side, size, "center", DEFAULT_CROP_SCALE, DEFAULT_CROP_RATIO, flip=0),
            parse_backend(backend),
            parse_device(device),
            whole_directory(parse_index_directory(index_dir)),
            timeout_s,
        )

    def __len__(self) -> int:
        """Return the number of frames."""
        return self._video.summary.frames

    @property
    def times_s(self) -> NDArray[np.float64]:
        """When each frame begins, in seconds from the first. It is read-only."""
        times_s = self._video.look_up(lambda index: np.asarray(index.times_s)).view()
        times_s.flags.writeable = False
        return times_s

    @property
    def duration_s(self) -> float:
        """When the last frame ends, in seconds."""
        return self._video.summary.duration_s

    @property
    def fps(self) -> float:
        """The mean number of frames a second. Use :attr:`times_s` where they may be uneven."""
        return round(1 / self._video.summary.frame_s, 9)  # Else 30 could come out just below it.

    @property
    def height(self) -> int:
        """The height of its frames, upright and after ``short_side`` and ``size``."""
        return self._video.crop.y.length

    @property
    def width(self) -> int:
        """The width of its frames, in the same way."""
        return self._video.crop.x.length

    def __getitem__(self, key: SupportsIndex | slice | Sequence[int] | Integers | Tensor) -> Tensor:
        """Return frame ``key`` as ``[3, H, W]``, or a slice or list of them as ``[T, 3, H, W]``."""
        return self._read(parse_numbers(key, len(self), self._video.clip.path))

    def at(self, times_s: ArrayLike | Tensor) -> Tensor:
        """Return the frames on screen at ``times_s``, each from 0 to :attr:`duration_s`."""
        checked = parse_times(times_s, self.duration_s, self._video.clip.path)
        return self._read(
            np.asarray(self._video.look_up(partial(timing.on_screen, times_s=checked)))
        )

    def __iter__(self) -> Iterator[Tensor]:
        """Yield every frame. They are decoded many at a time."""
        together = max(_LOOP_BYTES // (3 * self.height * self.width), 1)
        for first in range(0, len(self), together):
            yield from self[first : first + together]

    def __repr__(self) -> str:
        frames = f"{counted(len(self), 'frame')} of {self.width} x {self.height}"
        return f"VideoReader({self._video.clip.path}, {frames}, {self.duration_s:.2f} s)"

    def _read(self, frames: Integers) -> Tensor:
        shape = *frames.shape, 3, self.height, self.width
        if math.prod(shape) > _MOST_BYTES:
            raise ValueError(
                f"{self._video.clip.path}: {frames.size:,} frames would take "
                f"{math.prod(shape) / 2**30:,.0f} GiB. Read fewer at a time, or give a short_side."
            )
        return self._video.read(frames.reshape(-1)).view(shape)
