"""A recurrent attention model for padded batches of clips, and the tools to write your own."""

from gpuload.nn.attention import RecurrentAttention
from gpuload.nn.frames import map_frames, scan
from gpuload.nn.masks import key_padding_mask, last_valid, masked_loss, masked_mean
from gpuload.nn.output import AttentionOutput
from gpuload.nn.packing import map_packed, pack
from gpuload.nn.sensor import glimpse

__all__ = [
    "AttentionOutput",
    "RecurrentAttention",
    "glimpse",
    "key_padding_mask",
    "last_valid",
    "map_frames",
    "map_packed",
    "masked_loss",
    "masked_mean",
    "pack",
    "scan",
]
