"""Running the DALI graph on groups of pieces."""

import threading
from collections.abc import Generator, Sequence
from typing import Any

import av
import torch
from torch.utils.dlpack import from_dlpack

from gpuload._common import pattern
from gpuload._common.errors import BadVideoError, raise_if_out_of_memory
from gpuload.decode import mp4
from gpuload.decode.base import Backend, Block
from gpuload.decode.dali import graph, memory, probe, sizes
from gpuload.decode.dali.diagnosis import require_dali, summary, trial_summary
from gpuload.fetch import Piece, StepLimits
from gpuload.index import StreamInfo, VideoIndex

MISMATCH = "does not match the CPU's"

_MAX_SAMPLES = 64
_GPU_THREADS = 8
"""Samples that decode at once. They mostly wait for the GPU, which has up to 7 decoder engines."""
_PIXEL_FORMATS = ("yuv420p", "yuv420p10le", "yuv422p", "yuv444p")
"""Those that are given a trial."""
_NVDEC_SIDES = {"h264": (48, 4096), "hevc": (144, 8192), "vp9": (144, 8192)}
"""The shortest and longest side that the GPU's decoder is given. It fails outside its limits."""


class DaliBackend(Backend):
    name = "dali"

    def __init__(self, device: torch.device, *, max_bytes: int, threads: int) -> None:
        require_dali(device)
        self._device = device
        self._max_bytes = max_bytes
        self._threads = max(threads, _GPU_THREADS if device.type == "cuda" else 1)
        self._lock = threading.Lock()
        self._pipeline: Any = None
        self._colors: dict[probe.Kind, probe.Matrix] = {}
        self._verdicts: dict[probe.Kind, str | None] = {}

    def refusal(self, index: VideoIndex, scaled_pixels: int) -> str | None:
        stream = index.stream
        if reason := mp4.refusal(index):
            return reason
        if self._device.type == "cpu" and stream.codec != "vp9":
            return f"the codec is {stream.codec}, which DALI decodes only with device='cuda'"
        if (kind := probe.Kind.of(stream)).pixel_format not in _PIXEL_FORMATS:
            return f"the pixel format is {stream.pixel_format}"
        if stream.interlaced:
            return "it is interlaced"
        if stream.width % 2 or stream.height % 2:
            return "its width or height is odd"
        low, high = _NVDEC_SIDES[stream.codec]
        fits = low <= stream.width <= high and low <= stream.height <= high
        if self._device.type == "cuda" and not fits:
            return f"it is {stream.codec} with a side outside {low} to {high} pixels"
        if self.step_limits(stream, scaled_pixels).most < 1:
            return f"its frames are too large for max_decode_bytes={self._max_bytes:,}"
        shown = (pattern.SIZE, (stream.height, stream.width))
        if self._device.type == "cuda" and not all(
            sizes.admit(self._device, stream.codec, size) for size in shown
        ):
            return (
                "its size differs only by padding from another's, which DALI would confuse it with"
            )
        if kind not in self._verdicts:
            self._verdicts[kind] = self._probe(kind)
        return self._verdicts[kind]

    def _probe(self, kind: probe.Kind) -> str | None:
        def run(piece: Piece, color: probe.Matrix) -> torch.Tensor:
            return self._run([piece], [graph.sample_inputs(piece, color)])

        trial = f"a trial decode of its kind ({kind.codec}, {kind.pixel_format})"
        try:
            color = probe.color_correction(kind, run)
        except (RuntimeError, BadVideoError, av.FFmpegError) as error:
            raise_if_out_of_memory(error)
            return f"{trial} fails ({trial_summary(error)})"
        finally:
            self.release()
        if color is None:
            return f"{trial} {MISMATCH} (`gpuload doctor` makes a report of this)"
        self._colors[kind] = color
        return None

    def step_limits(self, stream: StreamInfo, scaled_pixels: int) -> StepLimits:
        return memory.step_limits(self._max_bytes, stream, scaled_pixels)

    def peak_bytes(self, stream: StreamInfo, rows: int, steps: int, scaled_pixels: int) -> int:
        samples = rows + steps // self.step_limits(stream, scaled_pixels).preferred
        needed = memory.run_bytes(samples, steps, stream.height * stream.width, scaled_pixels)
        return min(needed, self._max_bytes)

    def group(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        return memory.group(pieces, self._max_bytes, _MAX_SAMPLES)

    def decode(self, pieces: Sequence[Piece]) -> Generator[Block]:
        inputs = [
            graph.sample_inputs(p, self._colors[probe.Kind.of(p.file.stream)]) for p in pieces
        ]
        try:
            video = self._run(pieces, inputs)
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            reason = f"DALI could not decode it ({summary(error)})."
            raise BadVideoError(reason) from error
        yield Block(pieces, video)

    def _run(self, pieces: Sequence[Piece], inputs: list[graph.Inputs]) -> torch.Tensor:
        with self._lock:
            pipeline, self._pipeline = self._pipeline, None  # A failed run spoils it for good.
            if pipeline is None:
                pipeline = graph.build_pipeline(
                    "mixed" if self._device.type == "cuda" else "cpu",
                    device_id=self._device.index if self._device.type == "cuda" else None,
                    max_samples=_MAX_SAMPLES,
                    threads=self._threads,
                )
            # Given no CUDA stream, run() returns only when its outputs are ready.
            video, shapes, drift = pipeline.run(
                **{name: [x[name] for x in inputs] for name in inputs[0]}
            )
            self._pipeline = pipeline
        for piece, shape in zip(pieces, shapes.as_array().tolist(), strict=True):
            if shape[1:] != (expected := [piece.file.stream.height, piece.file.stream.width, 3]):
                raise RuntimeError(f"it gave frames of shape {shape[1:]}, not {expected}")
        if drift.as_array().max() > 1:
            raise RuntimeError("it lost a frame")
        # When torch lets go of this, DALI waits in a thread of its own before reusing the memory.
        return from_dlpack(video.as_tensor())

    def release(self) -> None:
        self._pipeline = None  # With no lock: the garbage collector may call this during a run.
