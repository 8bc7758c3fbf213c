"""From the cost of each stage to the bottleneck, and the option that would help most."""

from collections.abc import Mapping

import numpy as np

from gpuload.measure.job import Job
from gpuload.measure.stages import Costs
from gpuload.sources.locations import Url

_WORTH_A_CHANGE = 1.1
_WORTH_A_CACHE = 3
"""The pixels that are decoded, over those that a proxy's frames would have."""


def stage_seconds(costs: Costs, threads: int) -> dict[str, float]:
    """One disk and one link to the device serve all the threads."""
    return {
        "disk": costs.disk_s,
        "decode": costs.decode_s / threads,
        "resize": costs.resize_s / threads,
        "transfer": costs.transfer_s,
    }


def advise(
    bottleneck: str, job: Job, costs: Costs, rates: Mapping[str, float], in_use: str, cores: int
) -> str:
    """``rates`` has the speed of ``in_use``, and of any backend that is known to be faster."""
    if bottleneck == "transfer":
        if job.options["dtype"].is_floating_point:
            return "dtype=torch.uint8, and convert in the model: it moves far fewer bytes."
        return "a smaller size or a lower fps."
    if cache := _cache_that_helps(job, costs):
        return cache
    if bottleneck == "disk" and any(isinstance(path, Url) for path in job.indexes):
        return "clips.cache(directory), or `gpuload cache`, for small copies on a local disk."
    if bottleneck == "disk":
        return "a faster disk, or enough memory for the system to keep these files in."
    best = max(rates, key=lambda name: rates[name])
    more_threads, faster = cores / job.options["num_workers"], rates[best] / rates[in_use]
    if more_threads >= max(faster, _WORTH_A_CHANGE):
        return f"num_workers={cores}, to use every core."
    if faster >= _WORTH_A_CHANGE:
        return f"backend={best!r}, which is {faster:.1f} times as fast here."
    if bottleneck == "resize":
        return "a short_side equal to the videos' own, so that they are only cropped."
    return "a lower fps. Otherwise it takes more cores, or decoding on a GPU."


def _cache_that_helps(job: Job, costs: Costs) -> str | None:
    streams = [job.indexes[row.clip.path].stream for row in job.rows]
    if any(stream.proxy_fps or stream.still for stream in streams):
        return None
    decoded = costs.packets * sum(stream.height * stream.width for stream in streams)
    kept = job.frames * sum(row.crop.y.scaled * row.crop.x.scaled for row in job.rows)
    if decoded < _WORTH_A_CACHE * kept:
        return None
    short_side = max(min(row.crop.y.scaled, row.crop.x.scaled) for row in job.rows)
    steps_s = np.concatenate([np.diff(row.times_s) for row in job.rows])
    steps_s = steps_s[steps_s > 0]  # Frames may repeat, or wrap round.
    fps = job.options["fps"] or max(1, round(len(steps_s) / (steps_s.sum() or 1)))
    instead = f" Load it with fps={fps:g} in place of stride." if job.options.get("stride") else ""
    return (
        f"clips.cache(directory, short_side={short_side}, fps={fps:g}), or `gpuload cache`. "
        f"It leaves about 1/{decoded / kept:.0f} of the pixels to read and decode.{instead}"
    )
