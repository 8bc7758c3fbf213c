"""A recurrent attention model for padded batches of clips."""

from gpuload.nn.attention import RecurrentAttention

__all__ = ["RecurrentAttention"]
