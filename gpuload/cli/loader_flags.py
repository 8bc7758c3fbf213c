"""The help and the type of each ``VideoLoader`` option that a command may have as a flag."""

import re
from typing import Any, get_args

import click
import torch

from gpuload.backends import BackendName
from gpuload.errors import OnError
from gpuload.plan.geometry import CropMode
from gpuload.plan.sampling import Overlong, Temporal


def _size(text: object) -> int | tuple[int, int] | None:
    if text == "whole":
        return None
    if not (match := re.fullmatch(r"([1-9]\d*)(?:[xX]([1-9]\d*))?", str(text))):
        raise ValueError(f"{text!r} is not like 224, 180x320 (height and width) or whole.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _device(text: str) -> str:
    try:
        torch.ones(1, device=text).item()
    except (AssertionError, ImportError, RuntimeError) as error:  # Torch raises all three.
        raise ValueError(f"torch cannot use {text!r} here. Try cpu, or gpuload doctor.") from error
    return text


def _choice(literal: object) -> dict[str, Any]:
    """The loader's default is the first of each of its choices."""
    return {"type": click.Choice(get_args(literal)), "default": get_args(literal)[0]}


_POSITIVE = {"type": click.IntRange(1)}
_DTYPES = click.Choice(["uint8", "float16", "bfloat16", "float32"])
_DEVICE = {"type": _device, "metavar": "NAME"}
_SHARE = click.FloatRange(0, 1)
LOADER_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "fps": ("Frames to take a second.", {"type": click.FloatRange(0, min_open=True)}),
    "num_frames": ("Instead of --fps, frames to take from each clip.", _POSITIVE),
    "max_frames": ("The most frames in a clip.", _POSITIVE),
    "overlong": ("What happens to a longer clip.", _choice(Overlong)),
    "temporal": ("Which of its frames are kept.", _choice(Temporal)),
    "short_side": ("Scale first, to this many pixels.", _POSITIVE),
    "size": ("Pixels of each picture in a batch.", {"type": _size, "metavar": "N|HxW|whole"}),
    "crop": ("How to reach --size.", _choice(CropMode)),
    "flip": ("The chance of a horizontal flip.", {"type": _SHARE, "default": 0.0}),
    "dtype": ("Of the batches.", {"type": _DTYPES, "default": "uint8"}),
    "batch_size": ("The most clips in a batch.", _POSITIVE),
    "frame_budget": ("The most frames in a batch, padding included.", _POSITIVE),
    "seed": ("For all randomness.", {"type": click.IntRange(0, 2**63 - 1), "default": 0}),
    "backend": ("The decoder.", _choice(BackendName)),
    "device": ("Where batches arrive. The default is a GPU if there is one.", _DEVICE),
    "num_workers": ("Decoding threads. The default is one a core.", {"type": click.IntRange(0)}),
    "prefetch": ("Batches made ahead.", {"type": click.IntRange(0), "default": 2}),
    "on_error": ("What to do about a clip that cannot be loaded.", _choice(OnError)),
    "max_error_share": ("Of the clips, how many may be skipped.", {"type": _SHARE}),
}
