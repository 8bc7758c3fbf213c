"""From a clip's times to the numbers of its video's frames."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gpuload._common import small_arrays
from gpuload.clips import Clip
from gpuload.index import proxies
from gpuload.index.summary import Summary
from gpuload.index.types import TOLERANCE_S, Integers, VideoIndex


def end_s(clip: Clip, index: VideoIndex | Summary) -> float:
    return min(clip.end_s or math.inf, index.duration_s)


def length_s(clip: Clip, index: VideoIndex | Summary) -> float:
    return end_s(clip, index) - clip.start_s


def frames_between(index: VideoIndex | Summary, start_s: float, stop_s: float) -> range:
    """Return the frames that begin in this span. A summary may raise ``UnevenTimesError``."""
    edges_s = _with_tolerance(index, [start_s, stop_s])
    if isinstance(index, Summary):
        return range(*map(index.frames_before, edges_s))
    return range(*(small_arrays.count_below(index.times_s, edge_s) for edge_s in edges_s))


def count_own(clip: Clip, index: VideoIndex | Summary) -> int:
    """Return the length of :func:`own_frames`."""
    return max(1, len(frames_between(index, clip.start_s, end_s(clip, index))))


def own_frames(clip: Clip, index: VideoIndex) -> range:
    """Return the frames that begin within the clip, or else the one that is on screen."""
    if within := frames_between(index, clip.start_s, end_s(clip, index)):
        return within
    shown = int(on_screen(index, [clip.start_s])[0])
    return range(shown, shown + 1)


def own_frames_of_spans(
    index: VideoIndex, starts_s: NDArray[np.float64], ends_s: NDArray[np.float64]
) -> tuple[Integers, Integers]:
    """Return the edges of :func:`own_frames` for many spans. One past the end has no frames.

    Nor has one whose frames a proxy has dropped, as the frame before it shows something else.
    """
    edges_s = np.stack([starts_s, np.where(ends_s < index.duration_s, ends_s, math.inf)])
    firsts, stops = index.times_s.searchsorted(edges_s - index.tolerance_s)
    is_brief = firsts >= stops
    if index.has_every_frame and is_brief.any():
        firsts[is_brief] = on_screen(index, starts_s[is_brief])
        stops[is_brief] = firsts[is_brief] + 1
    return firsts, np.where(starts_s < index.duration_s - 1e-9, stops, firsts)


def first_frames(index: VideoIndex, edges_s: list[float]) -> Integers:
    """Return the first frame from each of these rising times on."""
    return small_arrays.searchsorted(index.times_s, _with_tolerance(index, edges_s))


def on_screen(index: VideoIndex, times_s: ArrayLike) -> Integers:
    return small_arrays.searchsorted(index.times_s, np.add(times_s, index.tolerance_s), "right") - 1


def count_at_rate(fps: float, seconds: float) -> int:
    return max(1, math.ceil((seconds - TOLERANCE_S) * fps))


def on_grid(index: VideoIndex, times_s: NDArray[np.float64]) -> Integers:
    """Return the frames for the times of an ``fps``, which in a proxy must stay evenly spaced."""
    return on_screen(index, proxies.on_proxy_grid(index, times_s))


def _with_tolerance(index: VideoIndex | Summary, edges_s: list[float]) -> list[float]:
    if edges_s[-1] == index.duration_s:
        edges_s[-1] = math.inf  # The last frame counts, however briefly it is shown.
    tolerance_s = index.tolerance_s
    return [edge_s - tolerance_s for edge_s in edges_s]
