"""``inspect --decode``: finding damaged pictures, and recording them in their files' indexes."""

import warnings
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import partial

import av

from gpuload._common.progress import progress
from gpuload._common.watch import Step, Watch
from gpuload._common.workers import Workers
from gpuload.clips import Clip
from gpuload.clips.errors import ClipError, as_clip_error
from gpuload.fetch.sequential import all_packets
from gpuload.index.decoders import new_decoder, numbered_packet
from gpuload.index.store import IndexStore
from gpuload.index.types import VideoIndex
from gpuload.loader import VideoLoader
from gpuload.loader.runtime import RuntimeOptions
from gpuload.sources.locations import Location, Video


def decode_and_record(
    videos: Collection[Video],
    truncated: Collection[Location],
    store: IndexStore,
    runtime: RuntimeOptions,
) -> dict[Location, str]:
    """Return why each of the whole files fails, if it does. ``truncated`` are among their paths."""
    whole = [Clip(path, frame_rate=rate) for path, rate in videos if path not in truncated]
    errors = _decode(whole, runtime)
    # A folder's pictures can be replaced one by one, and each fails by itself whenever it is read.
    damaged = [e.clip.path for e in errors if not (isinstance(e, OSError) or e.clip.frame_rate)]
    doubted = [path for path, rate in videos if path in truncated and not rate] + damaged
    with Workers(max(runtime.threads, 1), Watch(runtime.timeout_s)) as workers:
        waits = workers.run_ahead(partial(_record, store), doubted)
        for wait in progress(waits, "Recording damage", "file", total=len(doubted), delay_s=2):
            wait()
    if doubted and store.problem:
        warnings.warn(
            f"The damage could not be recorded, as {store.problem}. "
            "Set GPULOAD_INDEX_DIR to another folder.",
            stacklevel=2,
        )
    return {error.clip.path: error.reason for error in errors}


def _decode(clips: list[Clip], runtime: RuntimeOptions) -> list[ClipError]:
    """Decode whole files with PyAV, which notices the most damage."""
    if not clips:
        return []
    loader = VideoLoader(
        clips,
        size=8,
        crop="stretch",
        max_frames=2**31,
        backend="pyav",
        device="cpu",
        num_workers=runtime.threads,
        prefetch=2 * runtime.threads,
        timeout_s=runtime.timeout_s,
        on_error="skip",
        max_error_share=1,
    )
    with loader, warnings.catch_warnings(action="ignore"):
        return [error for batch in progress(loader, "Decoding", "file") for error in batch.errors]


def _record(store: IndexStore, path: Location) -> None:
    # A file that cannot be read to its end has been reported, and has nothing more to record.
    with suppress(ClipError), as_clip_error(Clip(path)):
        index = store.get(Video(path))
        if not index.stream.still:
            store.update(replace(index, damaged_packets=_damaged_packets(index)))


def _damaged_packets(index: VideoIndex) -> tuple[int, ...]:
    """A loader stops at a file's first damaged picture. This goes on to find all the others."""
    decoder = new_decoder(index.stream)
    failed: set[int] = set()
    missing = set(index.frame_packets.tolist())

    def note(frames: list[av.VideoFrame]) -> None:
        missing.difference_update(frame.pts for frame in frames)
        failed.update(frame.pts for frame in frames if frame.is_corrupt and frame.pts is not None)

    with Step("decoding", index.path) as step:
        for packet in all_packets(index):
            try:
                note(decoder.decode(numbered_packet(index.stream, *packet)))
            except MemoryError:
                raise
            except av.FFmpegError:
                failed.add(packet.number)
            step.note_progress()
        note(decoder.decode(None))
    # A decoder also fails on packets with no picture, and on the first keyframe's leading ones.
    first = index.order[index.keyframes[0]]
    return tuple(sorted(n for n in failed | missing if index.order[n] >= first))
