"""Writing a set of clips to a file. ``readers/formats/manifest.py`` reads it.

Format 1 is a JSON object: ``format`` and ``format_version``; ``root``, the folder that paths
start from, relative to the manifest's; ``classes``; and ``clips``, one to a line, each with a
``path`` and whichever of ``start_s``, ``end_s``, ``label`` and ``meta`` it has. JSON has no
tuples, so ``tuples`` is true if the label is one, or lists the heads that are.
"""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gpuload._common.quoting import brief
from gpuload.clips.clip import Clip
from gpuload.clips.limits import MAX_BYTES, MAX_DEPTH
from gpuload.clips.manifest_paths import spelled
from gpuload.clips.suffixes import MEDIA_SUFFIXES
from gpuload.labels.classes import Classes

FORMAT = "gpuload-clips"
FORMAT_VERSION = 1

_OTHER_FORMATS = (
    *(".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".xls", ".xlsx", ".parquet", ".yaml", ".yml"),
    *(".pkl", ".pt", ".gz", ".zip", *MEDIA_SUFFIXES),
)
_SCALARS = (str, int, float, bool, type(None))


def manifest_bytes(path: Path, clips: Sequence[Clip], classes: Classes) -> bytes:
    """Return what the manifest at ``path`` is to hold."""
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(
            f"{path}: a manifest is JSON, which {path.suffix} would belie. "
            f"Save it as {path.with_suffix('.json').name}."
        )
    root, names = spelled(dict.fromkeys(clip.path for clip in clips), path)
    lines = []
    for position, clip in enumerate(clips):
        try:
            lines.append(json.dumps(_entry(clip, names[clip.path])))
        except ValueError as error:
            raise ValueError(
                f"Clip {position} ({clip.path}) cannot be saved: {error}, which would not come "
                "back whole. Keep to text, numbers, None, lists, and dicts with text keys."
            ) from None
    head = {"format": FORMAT, "format_version": FORMAT_VERSION, "root": root, "classes": classes}
    text = json.dumps(head)[:-1] + ', "clips": [\n' + ",\n".join(lines) + "\n]}\n"
    if len(text) > MAX_BYTES:
        raise ValueError(
            f"{path} would have {len(text) >> 20} MiB, and gpuload reads up to {MAX_BYTES >> 20}. "
            "Save the clips in several slices."
        )
    return text.encode()


def _entry(clip: Clip, name: str) -> dict[str, Any]:
    label = clip.label
    tuples: object = isinstance(label, tuple)
    if isinstance(label, dict):
        tuples = [head for head, value in label.items() if isinstance(value, tuple)]
    if not isinstance(clip.meta, Mapping | None):
        raise ValueError(f"its meta is a {type(clip.meta).__name__}, not a mapping")
    fields = {
        "path": name,
        "start_s": clip.start_s or None,
        "end_s": clip.end_s,
        "label": label,
        "tuples": tuples or None,
        "meta": _plain(clip.meta, MAX_DEPTH - 3),
    }
    return {key: value for key, value in fields.items() if value is not None}


def _plain(value: Any, levels: int) -> Any:
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    if type(value) in _SCALARS:
        return value
    if not levels:
        raise ValueError("its meta is nested too deeply")
    if type(value) is list:
        return [_plain(item, levels - 1) for item in value]
    if not isinstance(value, Mapping):
        raise ValueError(f"its meta holds a {type(value).__name__}")
    if odd := [key for key in value if not isinstance(key, str)]:
        raise ValueError(f"its meta has the key {brief(odd[0])}")
    return {k: v if type(v) is str else _plain(v, levels - 1) for k, v in value.items()}
