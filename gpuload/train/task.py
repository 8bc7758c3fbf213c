"""What ``gpuload train`` learns: the clips, checked, and their loaders."""

import math
import warnings
from inspect import signature
from typing import Any

from gpuload._common.wording import counted
from gpuload.clipset import ClipSet
from gpuload.labels.classes import class_counts, count, merged
from gpuload.labels.heads import by_head, from_heads, head_name, map_heads
from gpuload.labels.values import NO_LABEL, class_ids, kind_of
from gpuload.loader import VideoLoader
from gpuload.plan.geometry import least_short_side
from gpuload.sources.queries import lasting_names

RUNTIME_OPTIONS = (
    *("backend", "device", "num_workers", "prefetch", "timeout_s"),
    *("on_error", "max_error_share"),
)
"""These may change when a run is resumed."""
_TRAINING_OPTIONS = ("fps_jitter", "views", "weights", "epoch_size")
"""Validation takes each clip once, and in the same way in every epoch."""
_LATER_OPTIONS = ("stride", "fill", "tolerance_s", "chunk_frames", *_TRAINING_OPTIONS)
"""The first release lacked these, so a checkpoint names only those that it uses."""
_MOST_CLASSES = 1_000_000


class Task:
    """Making a task opens no video."""

    def __init__(self, clips: ClipSet, held_out: ClipSet | None, loading: dict[str, Any]) -> None:
        self.classes = clips.classes
        _require_classes(clips, "training")
        for head, counts in class_counts([clip.label for clip in clips]).items():
            if len(counts) < 2:
                raise ValueError(
                    f"Training needs two classes, but the {head_name(head)}s hold {len(counts)}."
                )
        if held_out is not None:
            _require_classes(held_out, "validation")
            _require_alike(clips, held_out)
            self.classes = merged(self.classes, held_out.classes)
        names = by_head(self.classes)
        sizes = {
            head: count(names[head]) if isinstance(value, int) else len(value)
            for head, value in by_head(clips[0].label).items()
        }
        self.num_classes = from_heads(sizes)
        self.multi_label = map_heads(lambda value: not isinstance(value, int), clips[0].label)

        runtime = {name: loading[name] for name in RUNTIME_OPTIONS}
        defaults = signature(VideoLoader).parameters
        unused = [name for name in _LATER_OPTIONS if loading[name] == defaults[name].default]
        self.options = _without(loading, *runtime, *unused)
        crop = "stretch" if loading["crop"] == "stretch" else "center"
        centred = {"crop": crop, "temporal": "center", "flip": 0.0}
        self.validation_options = _without(self.options, *_TRAINING_OPTIONS) | centred
        self.validation_options["short_side"] = least_short_side(loading["short_side"])
        self.training = VideoLoader(clips, shuffle=True, **loading)
        self.validation = None
        if held_out is not None:
            # Shuffling evens out the ranks' work, and puts several classes in the picture.
            options: dict[str, Any] = self.validation_options | runtime
            self.validation = VideoLoader(held_out, shuffle=True, **options)

    def rows_a_step(self) -> float:
        """Return about how many rows of a batch are real, and so have a loss."""
        clips = self.training.mean_batch_size
        if "chunk_frames" not in self.options:
            return clips
        rows: int = self.options["batch_size"]
        return max(clips, rows * (1 - self.training.describe().padding_share))

    def memory_frames(self) -> int | None:
        """Return the mean length of the clips, if they come in chunks."""
        if "chunk_frames" not in self.options:
            return None
        described = self.training.describe()
        return math.ceil(described.frames / described.clips)

    def identity(self) -> dict[str, Any]:
        """Return what must not change while a run lasts. The data's folder may move."""
        identity = {"classes": self.classes, "validation": None}
        frames = []
        for role, loader in [("training", self.training), ("validation", self.validation)]:
            if loader is not None:
                identity[role] = loader.state_dict()["clips"]
                frames.append(loader.describe().frames)
        return identity | {"frames": frames}


def _without(options: dict[str, Any], *names: str) -> dict[str, Any]:
    return {name: value for name, value in options.items() if name not in names}


def _require_classes(clips: ClipSet, role: str) -> None:
    if clips[0].segments:
        raise ValueError(
            f"The {role} clips are untrimmed, and this command learns one label for each clip. "
            "Give it the clips as they were before untrimmed(), or write a loop on batch.targets."
        )
    if clips[0].label is None:
        raise ValueError(
            f"The {role} clips have no labels. Put the videos in a folder for each class, or name "
            "the file's column, as in --columns label=action."
        )
    for clip in clips:
        for head, value in by_head(clip.label).items():
            if class_ids(value) is None:
                problem = f"{kind_of(value)}, and regression is not supported"
            elif isinstance(value, int) and value != NO_LABEL and not 0 <= value < _MOST_CLASSES:
                problem = f"{value}, which is not from 0 to {_MOST_CLASSES - 1:,}"
            else:
                continue
            raise ValueError(
                f"The {role} clip in {clip.path} has a {head_name(head)} of {problem}. "
                "Labels must be class ids or names, or multi-hot floats."
            )


def _require_alike(clips: ClipSet, held_out: ClipSet) -> None:
    ours, theirs = kind_of(clips[0].label), kind_of(held_out[0].label)
    if ours != theirs:
        raise ValueError(f"A training label is {ours}, but a validation label is {theirs}.")
    if shared := sorted(_videos(clips) & _videos(held_out)):
        warnings.warn(
            f"The training and validation clips share {counted(len(shared), 'video')}, such as "
            f"{shared[0]}, so the validation figures will be too good.",
            stacklevel=2,
        )


def _videos(clips: ClipSet) -> set[str]:
    return set(lasting_names(clip.path for clip in clips).values())
