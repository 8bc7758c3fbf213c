"""What a loader says about itself, before and after it runs."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from typing import ClassVar

import torch

from gpuload._common.wording import counted

_STAGES = ("index", "plan", "read", "decode", "batch", "transform")


@dataclass(frozen=True, slots=True, kw_only=True)
class Description:
    """What the next epoch will do, as a loader's ``describe()`` returns it. Print it to read it.

    ``batches``, ``device`` and the sizes in bytes are for one rank. The rest is for all ranks
    together.
    """

    clips: int
    """The number of clips, or for an :class:`ArrayLoader` the number of windows."""
    batches: int
    """The number of batches that each rank takes."""
    device: torch.device
    """The device on which the batches arrive."""
    frames: int
    """The number of real frames. Padding does not count."""
    padding_share: float
    """The share of the batches' ``B x T`` places that holds no real frame, from 0 to 1."""
    largest_batch_bytes: int
    """The size of the largest batch's ``video`` or ``features``."""
    decode_bytes: int = 0
    """The GPU memory that decoding is expected to need.

    The share of DALI and NVDEC is at most ``max_decode_bytes``. Converting PyAV's planes adds more.
    """
    peak_bytes: int
    """The sum of ``decode_bytes`` and all the batches that one rank holds at once."""
    reasons: dict[str, dict[str, int]] = field(default_factory=dict)
    """For each backend, why it was given files, and how many for each reason."""
    overlong: int = 0
    """The number of clips that are shortened to ``max_frames`` or ``frame_budget``."""
    clamped: int = 0
    """The number of clips whose end lies past the end of their video."""
    unreadable: int = 0
    """The number of clips that ``on_error="skip"`` is already known to leave out."""
    _noun: ClassVar[str] = "clip"

    @property
    def backends(self) -> dict[str, int]:
        """How many files each backend decodes."""
        return {backend: sum(files.values()) for backend, files in self.reasons.items()}

    def __str__(self) -> str:
        lines = [
            f"{counted(self.clips, self._noun)}, {counted(self.frames, 'frame')}, "
            f"{counted(self.batches, 'batch', 'es')} on {self.device}",
            f"{self.padding_share:.1%} padding; "
            f"the largest batch takes {self.largest_batch_bytes / 1e6:,.1f} MB",
            f"up to {self.peak_bytes / 1e6:,.1f} MB on {self.device} at once",
        ]
        if self.decode_bytes:
            lines[-1] += f", {self.decode_bytes / 1e6:,.1f} MB of it for decoding"
        notes = {
            "too long, and shortened": self.overlong,
            "ending past the end of their video, and clamped": self.clamped,
            "unreadable, and skipped": self.unreadable,
        }
        lines += [f"clips {what}: {count:,}" for what, count in notes.items() if count]
        for backend, files in self.reasons.items():
            lines += [f"{backend} decodes {n:,} of the files: {why}" for why, n in files.items()]
        return "\n".join(lines)


@dataclass(slots=True)
class Stats:
    """What a loader has delivered to this rank since it was made, and how long that took.

    A loader's ``stats()`` returns it. Print it to read it.
    """

    batches: int = 0
    """The number of batches."""
    clips: int = 0
    """The number of clips, or for an :class:`ArrayLoader` the number of windows."""
    frames: int = 0
    """The number of real frames. Padding does not count."""
    skipped: int = 0
    """The number of clips that ``on_error="skip"`` left out, counted again in each epoch."""
    working_s: float = 0.0
    """The seconds that were spent in the body of your loop."""
    waited_by_stage_s: dict[str, float] = field(default_factory=lambda: dict.fromkeys(_STAGES, 0.0))
    """The seconds that the loop waited for each stage. Work done ahead of it does not count.

    The stages are ``"index"``, ``"plan"``, ``"read"``, ``"decode"``, ``"batch"`` and
    ``"transform"``.
    """
    _noun: ClassVar[str] = "clip"

    @property
    def waited_s(self) -> float:
        """The seconds that the loop waited for batches, in all."""
        return sum(self.waited_by_stage_s.values())

    @property
    def waited_share(self) -> float:
        """The share of its time that the loop waited. It is near 0 if the loader keeps up."""
        return self.waited_s / (self.waited_s + self.working_s or 1)

    def __str__(self) -> str:
        stages = ", ".join(f"{name} {s:.2f} s" for name, s in self.waited_by_stage_s.items())
        return (
            f"{counted(self.batches, 'batch', 'es')}, {counted(self.clips, self._noun)}, "
            f"{counted(self.frames, 'frame')}; {counted(self.skipped, self._noun)} skipped\n"
            f"waited {self.waited_s:.2f} s for data, {self.waited_share:.0%} of the time: {stages}"
        )


class ArrayDescription(Description):
    __slots__ = ()
    _noun = "window"


class ArrayStats(Stats):
    __slots__ = ()
    _noun = "window"


@contextmanager
def timing(seconds: dict[str, float], stage: str) -> Iterator[None]:
    start = time.perf_counter()
    try:
        yield
    finally:
        seconds[stage] += time.perf_counter() - start


def waiting(stats: Stats, stage: str) -> AbstractContextManager[None]:
    return timing(stats.waited_by_stage_s, stage)


def share_wait(stats: Stats, waited_s: float, tasks: Sequence[Mapping[str, float]]) -> None:
    """Share a wait for the threads among the stages, by the seconds that their tasks spent."""
    total_s = sum(sum(task.values()) for task in tasks) or 1
    for task in tasks:
        for stage, seconds in task.items():
            stats.waited_by_stage_s[stage] += waited_s * seconds / total_s
