"""Running the DALI graph on groups of cuts."""

from collections.abc import Collection, Generator, Sequence
from functools import cached_property
from typing import Any

import av
import torch
from torch.utils.dlpack import from_dlpack

from gpuload._common import pattern
from gpuload._common.errors import BadVideoError, raise_if_out_of_memory
from gpuload._common.messages import Message
from gpuload.decode import mp4, trial
from gpuload.decode.base import Backend, DeviceFrames, Frames
from gpuload.decode.dali import graph, memory, workarounds
from gpuload.decode.dali.color import Correction, corrections
from gpuload.decode.dali.diagnosis import require_dali, summary, trial_summary
from gpuload.decode.pictures import picture_refusal
from gpuload.decode.reasons import Refusal
from gpuload.decode.scaling_once import ScaledTogether
from gpuload.decode.streaming import streamed_shares
from gpuload.fetch.types import Cut, CutRules, DecodeTask
from gpuload.index.bitstream import Entry
from gpuload.index.summary import Traits
from gpuload.index.types import StreamInfo

_MAX_SAMPLES = 16
"""On a GPU, each sample of a run has a thread. They mostly wait for the few decoder engines."""
_PIXEL_FORMATS = ("yuv420p", "yuv420p10le", "yuv422p", "yuv444p")
"""These are given a trial."""
_NVDEC_SIDES = {"h264": (48, 4096), "hevc": (144, 8192), "vp9": (144, 8192)}
"""The shortest and longest side that the GPU's decoder is given. It fails outside its limits."""
_CONFUSED = "its size differs only by padding from another's, which DALI would confuse it with"


class DaliBackend(Backend):
    name = "dali"

    def __init__(
        self, device: torch.device, fetch_trial: trial.FetchTrial, max_bytes: int, threads: int
    ) -> None:
        require_dali(device)
        self._device = device
        self._fetch_trial = fetch_trial
        self.max_bytes = max_bytes
        self.uses_gpu = device.type == "cuda"
        self._threads = _MAX_SAMPLES if self.uses_gpu else max(threads, 1)
        self._lock = workarounds.device_lock(device)
        self._pipeline: Any = None
        self._has_run = False
        self._colors: dict[trial.Kind, Correction] = {}
        self._verdicts: dict[trial.Kind, Refusal | None] = {}

    def refusal(self, traits: Traits, scaled_pixels: int) -> str | None:
        stream = traits.stream
        if reason := mp4.refusal(traits):
            return reason
        if self._device.type == "cpu" and stream.codec != "vp9":
            template = "the codec is {codec}, which DALI decodes only with {device='cuda'}"
            return Message(template, codec=stream.codec)
        if stream.plain_pixel_format not in _PIXEL_FORMATS:
            return f"the pixel format is {stream.pixel_format}"
        if reason := picture_refusal(stream):
            return reason
        low, high = _NVDEC_SIDES[stream.codec]
        fits = low <= stream.width <= high and low <= stream.height <= high
        if self._device.type == "cuda" and not fits:
            return f"it is {stream.codec} with a side outside {low} to {high} pixels"
        try:
            workarounds.uncropped(stream)
        except av.FFmpegError:  # FFmpeg's rewriter is stricter than its decoder.
            return "its header breaks the standard, and so its crop cannot be cleared"
        if memory.slot_limits(self.max_bytes, stream, scaled_pixels)[1] < 1:
            return f"its frames are too large for max_decode_bytes={self.max_bytes:,}"
        return None

    def drawback(self, traits: Traits) -> str | None:
        return mp4.drawback(traits)

    def admit(self, traits: Traits) -> Refusal | None:
        stream = traits.stream
        if self.uses_gpu:
            for size in (pattern.SIZE, (stream.height, stream.width)):
                if not workarounds.admit_size(self._device, stream.codec, size):
                    return Refusal(self.name, "unfit file", _CONFUSED)
        if (kind := trial.Kind.of(stream)) not in self._verdicts:
            self._verdicts[kind] = self._try(kind)
        return self._verdicts[kind]

    def _try(self, kind: trial.Kind) -> Refusal | None:
        options = corrections(kind.colorspace, kind.full_range)
        try:
            task = self._fetch_trial(kind, trial.PART)
            videos = [self._run([task], [graph.sample_inputs(task, own)]) for own in options]
        except (RuntimeError, BadVideoError, av.FFmpegError) as error:
            raise_if_out_of_memory(error)
            return trial.failed(self.name, kind, trial_summary(error))
        finally:
            self.release()
        differences = [trial.difference(task, video[0]) for video in videos]
        self._colors[kind] = options[differences.index(min(differences))]
        return trial.verdict(self.name, kind, min(differences))

    def cut_rules(self, stream: StreamInfo, scaled_pixels: int) -> CutRules:
        preferred, most = memory.slot_limits(self.max_bytes, stream, scaled_pixels)
        # The graph scales one region of each sample that it decodes.
        return CutRules(Entry.CLEAN, "under one cover", preferred, max(most, 1))

    def peak_bytes(
        self, streams: Collection[StreamInfo], rows: int, slots: int, scaled_pixels: int
    ) -> int:
        stream = max(streams, key=memory.decoded_pixels)
        samples = rows + slots // self.cut_rules(stream, scaled_pixels).preferred_slots
        needed = memory.run_bytes(samples, slots, memory.decoded_pixels(stream), scaled_pixels)
        return min(needed, self.max_bytes)

    def group(self, cuts: Sequence[Cut]) -> list[list[Cut]]:
        # In the order of the rows, one run's output can be the batch itself.
        in_order = sorted(cuts, key=lambda cut: cut.parts[0].row)
        return memory.group(in_order, self.max_bytes, _MAX_SAMPLES)

    def decode(self, tasks: Sequence[DecodeTask]) -> Generator[Frames]:
        colors = [self._colors[trial.Kind.of(task.cut.file.stream)] for task in tasks]
        inputs = list(map(graph.sample_inputs, tasks, colors))
        try:
            video = self._run(tasks, inputs)
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            raise BadVideoError(f"DALI could not decode it ({summary(error)}).") from error
        if not any(task.cut.parts[0].cover for task in tasks):
            yield DeviceFrames([task.cut.parts[0] for task in tasks], video)
            return
        for task, padded in zip(tasks, video, strict=True):
            (group,) = ScaledTogether.among(task.cut.parts)
            if group.is_lone:
                yield DeviceFrames([group.whole], padded[None])
            else:
                yield from streamed_shares(group, 0, padded, self._stream)

    @cached_property
    def _stream(self) -> torch.cuda.Stream | None:
        """On the default stream, the cutting out of views would wait behind the training."""
        return torch.cuda.Stream(self._device) if self.uses_gpu else None

    def _run(self, tasks: Sequence[DecodeTask], inputs: list[graph.Inputs]) -> torch.Tensor:
        with self._lock:
            pipeline, self._pipeline = self._pipeline, None  # A failed run spoils it for good.
            if pipeline is None:
                pipeline = graph.build_pipeline(
                    "mixed" if self._device.type == "cuda" else "cpu",
                    device_id=self._device.index if self._device.type == "cuda" else None,
                    max_samples=_MAX_SAMPLES,
                    threads=self._threads,
                )
            self._has_run = True
            # Given no CUDA stream, run() returns only when its outputs are ready.
            video, shapes, drift = pipeline.run(
                **{name: [x[name] for x in inputs] for name in inputs[0]}
            )
            self._pipeline = pipeline
        for task, shape in zip(tasks, shapes.as_array().tolist(), strict=True):
            decoded = workarounds.uncropped(task.cut.file.stream)
            expected = [decoded.height, decoded.width, 3]
            if shape[1:] != expected:
                raise RuntimeError(f"it gave frames of shape {shape[1:]}, not {expected}")
        if drift.as_array().max() > 1:
            raise RuntimeError("it lost a frame")
        # When torch lets go of this, DALI waits in a thread of its own before reusing the memory.
        return from_dlpack(video.as_tensor())

    def release(self) -> None:
        self._pipeline = None  # No lock is taken, as the garbage collector may call this in a run.
        if self._has_run:
            graph.release_unused_memory()
