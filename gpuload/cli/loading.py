"""The options of ``VideoLoader`` that a command may have as flags."""

import math
import re
from typing import Any, get_args

import click
import torch

from gpuload.batch.layouts import Layout
from gpuload.cli.flags import ABOVE_ZERO, POSITIVE, Decorator, flag, gathering, was_given
from gpuload.cli.mistakes import offer_skipping
from gpuload.clips.errors import OnError
from gpuload.decode.choices import BackendName, parse_backend
from gpuload.plan.geometry import CropMode
from gpuload.plan.sampling import Fill, Overlong, Temporal


def _one_or_two(text: object, examples: str, between: str = "[xX]") -> int | tuple[int, int]:
    if not (match := re.fullmatch(rf"0*([1-9]\d*)(?:{between}([1-9]\d*))?", str(text))):
        raise ValueError(f"{text!r} is not like {examples}.")
    return (int(match[1]), int(match[2])) if match[2] else int(match[1])


def _size(text: object) -> int | tuple[int, int] | None:
    if text == "whole":
        return None
    return _one_or_two(text, "224, 180x320 (height and width) or whole")


def _views(text: object) -> int | tuple[int, int]:
    return _one_or_two(text, "2, or 5x3 (windows and crops)")


def _short_side(text: object) -> int | tuple[int, int]:
    return _one_or_two(text, "256 or 256-320 (a range to draw from)", between="-")


def _device(text: str) -> str:
    try:
        torch.ones(1, device=text).item()
    except (AssertionError, ImportError, RuntimeError) as error:  # Torch raises all three.
        raise ValueError(f"torch cannot use {text!r} here. Try cpu, or gpuload doctor.") from error
    return text


class _Backends(click.Choice[Any]):
    """One of the choices, or several with commas between them."""

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        one = super().convert
        names = [one(name.strip(), param, ctx) for name in value.split(",")]
        try:
            return parse_backend(names if len(names) > 1 else names[0])
        except ValueError:
            self.fail(f"{value!r} has 'auto' in a list, or a name twice.", param, ctx)


def _choice(literal: object) -> dict[str, Any]:
    """The loader's default is the first of each of its choices."""
    return {"type": click.Choice(get_args(literal)), "default": get_args(literal)[0]}


_POSITIVE = {"type": POSITIVE}
_DTYPES = click.Choice(["uint8", "float16", "bfloat16", "float32"])
_DEVICE = {"type": _device, "metavar": "NAME"}
_SHARE = click.FloatRange(0, 1)
_FLAGS: dict[str, tuple[str, dict[str, Any]]] = {
    "fps": ("Frames to take a second.", {"type": ABOVE_ZERO}),
    "num_frames": ("Frames from each clip: spread over it, or with --stride or --fps.", _POSITIVE),
    "stride": ("The --num-frames are this many frames apart.", _POSITIVE),
    "fill": ("What follows if they overrun the clip.", _choice(Fill)),
    "fps_jitter": ("Shift the times of --fps at random in each epoch.", {"is_flag": True}),
    "tolerance_s": (
        "Swap a frame for one at most this far away that is cheaper to decode.",
        {"type": click.FloatRange(0), "default": 0.0},
    ),
    "max_frames": ("The most frames in a clip.", _POSITIVE),
    "overlong": ("What happens to a longer clip.", _choice(Overlong)),
    "temporal": ("Which of its frames are kept.", _choice(Temporal)),
    "short_side": (
        "Scale first, to this many pixels, or to a random number of them.",
        {"type": _short_side, "metavar": "N|LOW-HIGH"},
    ),
    "size": ("Pixels of each picture in a batch.", {"type": _size, "metavar": "N|HxW|whole"}),
    "crop": ("How to reach --size.", _choice(CropMode)),
    "flip": ("The chance of a horizontal flip.", {"type": _SHARE, "default": 0.0}),
    "dtype": ("Of the batches.", {"type": _DTYPES, "default": "uint8"}),
    "views": (
        "Rows for each clip: V windows in time, with C crops of each.",
        {"type": _views, "metavar": "V|VxC", "default": 1},
    ),
    "layout": ("The order of a batch's axes.", _choice(Layout)),
    "batch_size": ("The most clips in a batch.", _POSITIVE),
    "frame_budget": ("The most frames in a batch, padding included.", _POSITIVE),
    "chunk_frames": ("Play each clip whole in one row, this many frames a step.", _POSITIVE),
    "weights": ("Draw every class equally often.", {"type": click.Choice(["balanced"])}),
    "epoch_size": ("Clips that an epoch draws, with replacement.", _POSITIVE),
    "seed": ("For all randomness.", {"type": click.IntRange(0, 2**63 - 1), "default": 0}),
    "backend": (
        "The decoder, or several to try in turn, as in nvdec,pyav.",
        {"type": _Backends(get_args(BackendName)), "default": "auto"},
    ),
    "device": ("Where batches arrive. The default is a GPU if there is one.", _DEVICE),
    "num_workers": ("Decoding threads. The default is one a core.", {"type": click.IntRange(0)}),
    "prefetch": ("Batches made ahead.", {"type": click.IntRange(0), "default": 2}),
    "timeout_s": (
        "Give up on a read or decode that stalls for so long. inf never does.",
        {"type": ABOVE_ZERO, "default": 300.0},
    ),
    "on_error": ("What to do about a clip that cannot be loaded.", _choice(OnError)),
    "max_error_share": ("Of the clips, how many may be skipped.", {"type": _SHARE}),
}

_REPLACES = [
    ("num_frames", "fps"),
    ("num_frames", "max_frames"),
    ("stride", "fps"),
    ("chunk_frames", "max_frames"),
    ("frame_budget", "batch_size"),
    ("size", "short_side"),
]
"""Giving the first drops a command's default for the second."""


def loading_options(*names: str, **defaults: Any) -> Decorator:
    """Give a command ``loading``, a dict of options for ``VideoLoader``.

    The command gets a flag for each of ``names``. ``defaults`` replace the loader's own.
    """
    options: list[Decorator] = []
    for name in names:
        text, settings = _FLAGS[name]
        default = {"default": defaults[name]} if name in defaults else {}
        options.append(click.option(flag(name), help=text, **settings | default))

    def gather(values: dict[str, Any]) -> dict[str, Any]:
        loading = {name: values.pop(name) for name in names}
        for name, replaced in _REPLACES:
            if was_given(name) and replaced in loading and not was_given(replaced):
                loading[replaced] = None
        if loading.get("timeout_s") == math.inf:
            loading["timeout_s"] = None
        if "dtype" in loading:
            loading["dtype"] = getattr(torch, loading["dtype"])
        if loading.get("on_error") == "raise":
            offer_skipping()
        return {"loading": loading}

    return gathering(options, gather)
