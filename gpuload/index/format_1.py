"""Telling which files an index of format 1 got wrong. A proxy made with one keeps its faults."""

import numpy as np

from gpuload.index.timeline import Evidence, Timeline
from gpuload.index.types import MISSING, SAME_TIME_S


def was_misread(evidence: Evidence, timeline: Timeline) -> bool:
    """A few files that it got right count too, which only costs building their proxies again."""
    opening, clock, survey = evidence.opening, evidence.clock, evidence.survey
    if survey.headers.preambles or survey.unshown or opening.stream.palette:
        return True
    if opening.start or not opening.start_is_flagged:
        return True
    if timeline.follows_stamps:
        return False

    # It mostly trusted the timestamps, unless it knew from the start that they lacked the order.
    stamps = evidence.stamps[timeline.frame_packets]
    knew = clock.format == "avi" and opening.stream.reorder_depth
    is_stamped = (stamps != MISSING).all() and clock.format != "mpeg"
    if is_stamped and (np.diff(stamps) < 0).any() and not knew:
        return True
    if (evidence.stamps == MISSING).any() or clock.format == "mpeg":
        former_s = np.arange(len(stamps)) * clock.frame_s
    else:
        former_s = (np.sort(stamps) - stamps.min()) * clock.tick_s
    return bool(np.abs(former_s - timeline.times_s).max() > SAME_TIME_S)
