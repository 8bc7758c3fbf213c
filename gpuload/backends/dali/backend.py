"""Running the DALI graph on groups of pieces."""

import importlib
import threading
from collections.abc import Generator, Sequence
from typing import Any

import av
import torch
from torch.utils.dlpack import from_dlpack

from gpuload.backends.base import Backend, Block
from gpuload.backends.dali import graph, probe
from gpuload.cut import Piece, mp4
from gpuload.errors import BackendError, BadVideoError, raise_if_out_of_memory
from gpuload.index import StreamInfo, VideoIndex

_RUN_PIXELS = 256 * 1920 * 1080
"""Frames are full-size until they are scaled, so pieces share a run only up to 1.6 GB of them."""

_NVDEC_SIDES = {"h264": (48, 4096), "hevc": (144, 8192), "vp9": (144, 8192)}
"""The shortest and longest side that the GPU's decoder is given. It fails outside its limits."""


class DaliBackend(Backend):
    name = "dali"

    def __init__(self, device: torch.device, *, max_samples: int, threads: int) -> None:
        if device.type not in ("cpu", "cuda"):
            raise BackendError(f"DALI runs on 'cuda' or 'cpu', not on {device.type!r}")
        try:
            importlib.import_module("nvidia.dali")
        except (ImportError, OSError) as error:
            extra = "cuda13" if str(torch.version.cuda).startswith("13") else "cuda12"
            raise BackendError(
                f"DALI cannot be imported ({error}; on Linux, install gpuload's `{extra}` extra)"
            ) from error
        self._device = device
        self._max_samples = max_samples
        self._threads = max(1, threads)
        self._lock = threading.Lock()
        self._pipeline: Any = None
        self._colors: dict[probe.Kind, probe.Matrix] = {}
        self._verdicts: dict[probe.Kind, str | None] = {}

    def refusal(self, index: VideoIndex) -> str | None:
        stream = index.stream
        if reason := mp4.refusal(index):
            return reason
        if self._device.type == "cpu" and stream.codec != "vp9":
            return f"the codec is {stream.codec}, which DALI decodes only with device='cuda'"
        if stream.pixel_format not in ("yuv420p", "yuvj420p"):
            return f"the pixel format is {stream.pixel_format}"
        if stream.interlaced:
            return "it is interlaced"
        if stream.width % 2 or stream.height % 2:
            return "its width or height is odd"
        low, high = _NVDEC_SIDES[stream.codec]
        fits = low <= stream.width <= high and low <= stream.height <= high
        if self._device.type == "cuda" and not fits:
            return f"it is {stream.codec} with a side outside {low} to {high} pixels"
        if (kind := _kind(stream)) not in self._verdicts:
            self._verdicts[kind] = self._probe(kind)
        return self._verdicts[kind]

    def _probe(self, kind: probe.Kind) -> str | None:
        def run(piece: Piece, color: probe.Matrix) -> torch.Tensor:
            return self._run([piece], [graph.sample_inputs(piece, color)])

        try:
            color = probe.color_correction(kind, run)
        except (RuntimeError, av.FFmpegError) as error:
            return f"a trial decode of {kind.codec} failed ({_summary(error)})"
        finally:
            self.release()
        if color is None:
            return f"a trial decode of {kind.codec} with its colour tags gave wrong pixels"
        self._colors[kind] = color
        return None

    def group(self, pieces: Sequence[Piece]) -> list[list[Piece]]:
        groups: list[list[Piece]] = []
        pixels = 0
        for piece in pieces:
            pixels += piece.source_pixels
            if not groups or len(groups[-1]) == self._max_samples or pixels > _RUN_PIXELS:
                groups.append([])
                pixels = piece.source_pixels
            groups[-1].append(piece)
        return groups

    def decode(self, pieces: Sequence[Piece]) -> Generator[Block]:
        inputs = [graph.sample_inputs(p, self._colors[_kind(p.file.stream)]) for p in pieces]
        try:
            video = self._run(pieces, inputs)
        except RuntimeError as error:
            raise_if_out_of_memory(error)
            reason = f"DALI could not decode it ({_summary(error)}). Try backend='pyav'."
            raise BadVideoError(reason) from error
        yield Block(pieces, video)

    def _run(self, pieces: Sequence[Piece], inputs: list[graph.Inputs]) -> torch.Tensor:
        with self._lock:
            pipeline, self._pipeline = self._pipeline, None  # A failed run spoils it for good.
            if pipeline is None:
                pipeline = graph.build_pipeline(
                    "mixed" if self._device.type == "cuda" else "cpu",
                    device_id=self._device.index if self._device.type == "cuda" else None,
                    max_samples=self._max_samples,
                    threads=self._threads,
                )
            # Given no CUDA stream, run() returns only when its outputs are ready.
            video, shapes = pipeline.run(**{name: [x[name] for x in inputs] for name in inputs[0]})
            self._pipeline = pipeline
        for piece, shape in zip(pieces, shapes.as_array().tolist(), strict=True):
            expected = [len(piece.frames), piece.file.stream.height, piece.file.stream.width, 3]
            if shape != expected:
                raise RuntimeError(f"it gave frames of shape {shape}, not {expected}")
        return from_dlpack(video.as_tensor())

    def release(self) -> None:
        self._pipeline = None  # With no lock: the garbage collector may call this during a run.


def _kind(stream: StreamInfo) -> probe.Kind:
    return probe.Kind(stream.codec, stream.colorspace, stream.full_range)


def _summary(error: Exception) -> str:
    """DALI's messages wrap the cause in a Python traceback and a C++ one."""
    text = str(error).rpartition("encountered:")[2].partition("C++ context")[0]
    return " ".join(text.partition("Stacktrace")[0].split())[:300]
