"""DALI: one pipeline that decodes, crops, scales, flips and pads, on the GPU or on the CPU."""

from gpuload.decode.dali.backend import DaliBackend

__all__ = ["DaliBackend"]
