"""What a loader was given and what it found, as lines that are the same on ranks that agree."""

import os
import zlib
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpuload._common.wording import counted
from gpuload.arrays.dataset import Dataset, Inputs
from gpuload.arrays.labels import named
from gpuload.clips import Clip
from gpuload.index.types import Integers
from gpuload.sources.locations import Location
from gpuload.sources.queries import lasting_names

_NUMBERS_SHOWN = 8


def given_clips(clips: Sequence[Clip]) -> Iterator[str]:
    names = _short_names(clip.path for clip in clips)
    for number, clip in enumerate(clips):
        end = "end" if clip.end_s is None else f"{clip.end_s} s"
        label = "" if clip.label is None else f" with label {_brief(clip.label)}"
        if segments := clip.segments:
            label = f" with {counted(len(segments), 'segment')} (checksum {segments.digest})"
        rate = f" at {clip.frame_rate} fps" if clip.frame_rate else ""
        yield f"clip {number} is {names[clip.path]}{rate} [{clip.start_s} s to {end}]{label}"


def found_clips(extents: Integers) -> Iterator[str]:
    for frames, height, width in zip(*extents.T.tolist(), strict=True):
        yield f"it gives {frames} frames of {width} x {height}" if frames else "it cannot be loaded"


def given_arrays(inputs: Inputs) -> Iterator[str]:
    """No file is opened, and the values of features and targets are never read."""
    targets = {named("targets", head): given for head, given in inputs.targets.items()}
    for option, given in [("arrays", inputs.features), *sorted(targets.items())]:
        listed = given if isinstance(given, list) else [given]
        names = _short_names(array for array in listed if isinstance(array, Path))
        for number, array in enumerate(listed):
            name = f"{option}[{number}]" if listed is given else option
            if isinstance(array, Path):
                yield f"{name} is {names[array]}"
            else:
                yield f"{name} has shape {list(array.shape)}"
    for head in sorted(inputs.labels, key=str):
        option, table = named("labels", head), inputs.labels[head]
        labels = table.tolist() if table.ndim == 1 else table.reshape(len(table), -1)
        for number, label in enumerate(labels):
            yield f"{option}[{number}] is {_brief(label)}"


def found_arrays(data: Dataset) -> Iterator[str]:
    frame_shape = "".join(f", {size}" for size in data.features.frame_shape)
    for length in data.features.lengths.tolist():
        yield f"it has shape [{length}{frame_shape}]"


def _short_names(paths: Iterable[Location]) -> dict[Location, str]:
    """Keep only as many folders as tell the files apart, as each node may have its own roots."""
    whole = lasting_names(paths)
    distinct, depth = set(whole.values()), 1
    while True:
        names = {path: "/".join(path.rsplit(os.sep, depth)[-depth:]) for path in distinct}
        if len(set(names.values())) == len(distinct):
            return {place: names[path] for place, path in whole.items()}
        depth += 1


def _brief(label: Any) -> str:
    if isinstance(label, int | float):
        return str(label)
    if isinstance(label, dict):
        return "{" + ", ".join(f"{head!r}: {_brief(label[head])}" for head in sorted(label)) + "}"
    numbers = np.asarray(label)
    if len(numbers) <= _NUMBERS_SHOWN:
        return str(numbers.tolist())
    return f"[{len(numbers)} numbers, checksum {zlib.crc32(numbers.tobytes()):08x}]"
