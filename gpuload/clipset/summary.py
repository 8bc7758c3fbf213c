"""A set of clips in one line."""

from collections.abc import Sequence

from gpuload._common.wording import counted
from gpuload.clips.clip import Clip
from gpuload.labels.values import kind_of


def summary(clips: Sequence[Clip], num_classes: int | dict[str, int] | None) -> str:
    parts = [counted(len(clips), "clip"), counted(len({clip.path for clip in clips}), "file")]
    if clips and all(clip.end_s for clip in clips):
        lengths_s = [(clip.end_s or 0) - clip.start_s for clip in clips]
        extremes = dict.fromkeys(f"{round(x, 3):g}" for x in (min(lengths_s), max(lengths_s)))
        parts.append(f"{' to '.join(extremes)} s each")
    if clips and clips[0].segments:
        carried = {(clip.path, len(clip.segments or ())) for clip in clips}
        parts.append(counted(sum(count for _, count in carried), "segment"))
    elif clips and clips[0].label is None:
        parts.append("unlabelled")
    elif clips and num_classes is None:
        parts.append(f"labels of {kind_of(clips[0].label)}")
    if num_classes is not None:
        parts.append(f"num_classes={num_classes}")
    return ", ".join(parts)
