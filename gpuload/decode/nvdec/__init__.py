"""NVDEC, through PyNvVideoCodec: the GPU decodes our packets, and torch crops and scales them."""

from gpuload.decode.nvdec.backend import NvdecBackend

__all__ = ["NvdecBackend"]
