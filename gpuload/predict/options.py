"""How to load clips for a checkpoint: as its validation did, unless flags say otherwise."""

from collections.abc import Mapping
from typing import Any

from gpuload.plan.views import Views

_ROWS_OF_CHUNKS = 32
_DROPS = {
    "fps": ("stride",),
    "stride": ("fps",),
    "size": ("short_side",),
    "frame_budget": ("batch_size", "chunk_frames"),
    "chunk_frames": ("max_frames", "frame_budget"),
    "views": ("chunk_frames",),
}
"""Giving an option drops those of the checkpoint's that it would compete with."""


def loader_options(trained: Mapping[str, Any], given: Mapping[str, Any]) -> dict[str, Any]:
    views = Views.parse(given.get("views", 1)).rows
    names = given.keys() - ({"views"} if views == 1 else set())
    dropped = {other for name in names for other in _DROPS.get(name, ())}
    if "num_frames" in given and not trained.get("num_frames"):
        dropped |= {"fps", "max_frames"}  # A window of the checkpoint's own keeps its rate.
    options = {name: value for name, value in trained.items() if name not in dropped}
    if options.get("frame_budget"):  # Views share it, and would each get fewer frames.
        options["frame_budget"] *= views
    elif options.get("batch_size"):
        options["batch_size"] = max(options["batch_size"] // views, 1)
    options |= given
    if options.get("chunk_frames") and not options.get("batch_size"):
        options["batch_size"] = _ROWS_OF_CHUNKS
    return options
