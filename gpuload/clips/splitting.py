"""Holding out a share of the clips, with each video on one side."""

import os
import random
from collections import Counter
from collections.abc import Sequence
from functools import cache
from itertools import accumulate

from gpuload._common import checks
from gpuload.clips.clip import Clip
from gpuload.sources.folders import real_path
from gpuload.sources.locations import Url
from gpuload.sources.queries import lasting_names


def hold_out(clips: Sequence[Clip], share: float, seed: int) -> list[bool]:
    """Return, for each clip, whether it is held out."""
    checks.require(checks.is_number(share) and 0 < share < 1, "share", share, "between 0 and 1")
    checks.integer("seed", seed, minimum=0)
    videos = video_identities(clips)
    sizes = Counter(videos)
    if len(sizes) < 2:
        raise ValueError(
            f"A split keeps each video on one side, so it needs 2 videos or more, not {len(sizes)}."
        )
    # The draws go by position, so moving or caching the videos changes nothing. Python promises
    # the same random() in every release, which it does not for shuffle().
    draw = random.Random(int(seed)).random
    order = sorted(sizes, key=lambda _: draw())
    misses = [abs(n - share * len(clips)) for n in accumulate(sizes[v] for v in order[:-1])]
    held = set(order[: misses.index(min(misses)) + 1])
    return [video in held for video in videos]


def video_identities(clips: Sequence[Clip]) -> list[tuple[str, str]]:
    """Return what is equal for the clips of one video, however each spells its path."""
    real = cache(real_path)  # A folder may go by several names.
    identities = {}
    for path, whole in lasting_names(clip.path for clip in clips).items():
        folder, name = os.path.split(whole)
        identities[path] = folder if isinstance(path, Url) else real(folder), name
    return [identities[clip.path] for clip in clips]
