"""Decoding each cut on one of the pool's decoders, a few pictures at a time."""

from collections.abc import Collection, Generator, Iterator, Sequence
from itertools import chain, islice

import av
import torch

from gpuload._common.errors import BackendError, BadVideoError, raise_if_out_of_memory
from gpuload.decode import trial
from gpuload.decode.base import Backend, StreamedFrames
from gpuload.decode.nvdec import formats, memory
from gpuload.decode.nvdec.card import card
from gpuload.decode.nvdec.decoder import Decoder, require_library
from gpuload.decode.nvdec.formats import Format
from gpuload.decode.nvdec.pixels import crop_to_rgb
from gpuload.decode.nvdec.pool import MOST_DECODERS, DecoderPool
from gpuload.decode.reasons import Refusal
from gpuload.decode.scaling_once import ScaledTogether
from gpuload.decode.streaming import streamed_shares
from gpuload.fetch.types import CutRules, DecodeTask
from gpuload.index.bitstream import Entry
from gpuload.index.summary import Traits
from gpuload.index.types import StreamInfo


class NvdecBackend(Backend):
    name = "nvdec"
    uses_gpu = True

    def __init__(
        self, device: torch.device, fetch_trial: trial.FetchTrial, max_bytes: int, threads: int
    ) -> None:
        if device.type not in ("cpu", "cuda"):
            raise BackendError(f"NVDEC gives frames on 'cuda' or 'cpu', not on {device.type!r}")
        library = require_library()
        gpu = self._card = card(_gpu_number(device))
        self._pool = DecoderPool(lambda format: Decoder(library, gpu, format, device))
        self.max_bytes = max_bytes
        self._fetch_trial = fetch_trial
        self._threads = max(threads, 1)
        self._verdicts: dict[trial.Kind, Refusal | None] = {}

    def refusal(self, traits: Traits, scaled_pixels: int) -> str | None:
        if reason := formats.refusal(traits):
            return reason
        format = Format.of(traits.stream)
        limits = self._card.limits(format.codec, format.bits)
        if not limits.is_supported:
            return f"it is {format.bits}-bit {format.codec} ({trial.NO_ENGINE})"
        if not limits.allow(format.height, format.width):
            return (
                f"it is {format.codec} of a size outside this GPU's {limits.least_width} x "
                f"{limits.least_height} to {limits.most_width} x {limits.most_height}"
            )
        if memory.decoder_bytes(format, scaled_pixels) > self.max_bytes:
            return f"its frames are too large for max_decode_bytes={self.max_bytes:,}"
        return None

    def admit(self, traits: Traits) -> Refusal | None:
        kind = trial.Kind.of(traits.stream, open_gops=traits.has_open_keyframes)
        if kind not in self._verdicts:
            self._verdicts[kind] = self._try(kind)
        return self._verdicts[kind]

    def _try(self, kind: trial.Kind) -> Refusal | None:
        try:
            task = self._fetch_trial(kind, trial.PART)
            frames = torch.cat([frames.on_host() for frames in self.decode([task])])
        except (RuntimeError, BadVideoError, av.FFmpegError) as error:
            return trial.failed(self.name, kind, str(error).rstrip("."))
        finally:
            self.release()
        slots = trial.PART.frames.searchsorted(trial.PART.slots).tolist()
        return trial.verdict(self.name, kind, trial.difference(task, frames[slots]))

    def cut_rules(self, stream: StreamInfo, scaled_pixels: int) -> CutRules:
        return CutRules(Entry.OPEN, sharing="always")

    def peak_bytes(
        self, streams: Collection[StreamInfo], rows: int, slots: int, scaled_pixels: int
    ) -> int:
        """Each thread may leave an idle decoder of each format."""
        sizes = [memory.decoder_bytes(own, scaled_pixels) for own in set(map(Format.of, streams))]
        largest = sorted(sizes * self._threads)[-MOST_DECODERS:]
        return max(min(sum(largest), self.max_bytes), largest[-1])

    def decode(self, tasks: Sequence[DecodeTask]) -> Generator[StreamedFrames]:
        (task,) = tasks
        format = Format.of(task.cut.file.stream)
        scaled_pixels = max(part.scaled.pixels for part in task.cut.parts)
        size = memory.decoder_bytes(format, scaled_pixels)
        try:
            with self._pool.lend(format, size, self.max_bytes) as decoder:
                yield from _crops(decoder, task, memory.stack_frames(format, scaled_pixels))
        except RuntimeError as error:  # Torch's allocator or the loading of a kernel may fail.
            raise_if_out_of_memory(error)
            raise

    def release(self) -> None:
        self._pool.release()


def _crops(decoder: Decoder, task: DecodeTask, stack_frames: int) -> Iterator[StreamedFrames]:
    stream, groups = task.cut.file.stream, ScaledTogether.among(task.cut.parts)
    pictures = chain.from_iterable(decoder.wanted_pictures(stream, run) for run in task.runs)
    numbered = zip(task.cut.frames.tolist(), pictures, strict=True)
    while True:
        with decoder.on_stream():
            stack = dict(islice(numbered, stack_frames))
        if not stack:
            return
        for group in groups:
            whole = group.whole
            first, stop = whole.frames.searchsorted([min(stack), max(stack) + 1]).tolist()
            if first < stop:
                own = whole.frames[first:stop].tolist()
                with decoder.on_stream():
                    pixels = crop_to_rgb([stack[frame] for frame in own], stream, whole.crop)
                yield from streamed_shares(group, first, pixels, decoder.stream)
        stack.clear()  # Its pictures are freed before the next are decoded.


def _gpu_number(device: torch.device) -> int:
    if device.type == "cuda":
        return device.index or 0
    return torch.cuda.current_device() if torch.cuda.is_available() else 0
