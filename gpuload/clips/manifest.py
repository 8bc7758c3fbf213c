"""Writing a set of clips to a file. ``readers/formats/manifest.py`` reads it.

Format 1 is a JSON object: ``format`` and ``format_version``; ``root``, the folder that paths
start from, relative to the manifest's; ``classes``; and ``clips``, one to a line, each with a
``path`` and whichever of ``start_s``, ``end_s``, ``label`` and ``meta`` it has. JSON has no
tuples, so ``tuples`` is true if the label is one, or lists the heads that are. The root or a path
may also be a whole URL.

Format 2 adds a clip's ``frame_rate``. It is written only if a clip has one, as a release that reads
format 1 would drop the rate.

Format 3 is likewise only for untrimmed clips. It adds ``segments``, which is a list of
``[start_s, end_s, label]``, or the number of an earlier clip that has the same. With a list comes
``background``, as a label of one number for each head, which is null for a multi-hot head.
"""

import json
import warnings
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from gpuload._common.atomic import replacing
from gpuload._common.quoting import brief
from gpuload._common.wording import counted
from gpuload.clips.clip import Clip, meta_of
from gpuload.clips.limits import MAX_BYTES, MAX_DEPTH
from gpuload.clips.manifest_paths import spelled
from gpuload.clips.saved_segments import fields_of
from gpuload.clips.segments import Segments
from gpuload.clips.suffixes import MEDIA_SUFFIXES
from gpuload.labels.classes import Classes
from gpuload.sources.locations import Url, is_url
from gpuload.sources.queries import without_credentials

FORMAT = "gpuload-clips"
FORMAT_VERSION = 3
BEFORE_CLIPS, AFTER_CLIPS = '"clips": [', "]}\n"
"""The end of the first line, and the last line."""

_OTHER_FORMATS = (
    *(".csv", ".tsv", ".txt", ".jsonl", ".ndjson", ".xls", ".xlsx", ".parquet", ".yaml", ".yml"),
    *(".pkl", ".pt", ".gz", ".zip", *MEDIA_SUFFIXES),
)
_CLIPS_A_PIECE = 4096
_SCALARS = (str, int, float, bool, type(None))


def manifest_bytes(path: Path, clips: Sequence[Clip], classes: Classes) -> bytes:
    """Return what the manifest at ``path`` is to hold."""
    return b"".join(_pieces(path, clips, classes))


def write_manifest(path: Path, clips: Sequence[Clip], classes: Classes) -> None:
    """Write it a little at a time, as it may be larger than the clips are in memory."""
    pieces = _pieces(path, clips, classes)
    first = next(pieces)  # A wrong name is refused before any folder is made.
    with replacing(path) as partial, partial.open("wb") as file:
        file.write(first)
        file.writelines(pieces)


def _pieces(path: Path, clips: Sequence[Clip], classes: Classes) -> Iterator[bytes]:
    if path.suffix.lower() in _OTHER_FORMATS:
        raise ValueError(
            f"{path}: a manifest is JSON, which {path.suffix} would belie. "
            f"Save it as {path.with_suffix('.json').name}."
        )
    root, names = spelled(dict.fromkeys(clip.path for clip in clips), path)
    version = max((3 if c.segments else 2 if c.frame_rate else 1 for c in clips), default=1)
    written: dict[Segments, int] = {}
    head = {"format": FORMAT, "format_version": version, "root": root, "classes": classes}
    lead, size, unsigned = f"{json.dumps(head)[:-1]}, {BEFORE_CLIPS}\n", 0, 0
    for first in range(0, len(clips) or 1, _CLIPS_A_PIECE):
        lines = []
        for position, clip in enumerate(clips[first : first + _CLIPS_A_PIECE], first):
            try:
                entry = _entry(clip, names[clip.path]) | fields_of(clip, position, written)
                line = json.dumps(entry)
            except ValueError as error:
                raise ValueError(
                    f"Clip {position} ({clip.path}) cannot be saved: {error}, which would not come "
                    "back whole. Keep to text, numbers, None, lists, and dicts with text keys."
                ) from None
            if "://" in line and (meta := _unsigned(entry.get("meta"))) != entry.get("meta"):
                line, unsigned = json.dumps(entry | {"meta": meta}), unsigned + 1
            lines.append(line)
        is_last = first + _CLIPS_A_PIECE >= len(clips)
        piece = lead + ",\n".join(lines) + (f"\n{AFTER_CLIPS}" if is_last else "")
        if (size := size + len(piece)) > MAX_BYTES:
            raise ValueError(
                f"{path} would have more than {MAX_BYTES >> 20:,} MiB, the most that gpuload "
                "reads. Save the clips in several slices."
            )
        yield piece.encode()
        lead = ",\n"
    if unsigned:
        warnings.warn(
            f"{path} leaves out the password, token or signature of a URL in the meta of "
            f"{counted(unsigned, 'clip')}.",
            stacklevel=4,
        )


def _unsigned(value: Any) -> Any:
    if isinstance(value, str):
        return without_credentials(Url(value)) if is_url(value) else value
    if isinstance(value, dict):
        return {key: _unsigned(item) for key, item in value.items()}
    return [_unsigned(item) for item in value] if isinstance(value, list) else value


def _entry(clip: Clip, name: str) -> dict[str, Any]:
    label, meta = clip.label, meta_of(clip)
    tuples: object = isinstance(label, tuple)
    if isinstance(label, dict):
        tuples = [head for head, value in label.items() if isinstance(value, tuple)]
    if not (meta is None or type(meta) is dict or isinstance(meta, Mapping)):
        raise ValueError(f"its meta is a {type(meta).__name__}, not a mapping")
    fields = {
        "path": name,
        "start_s": clip.start_s or None,
        "end_s": clip.end_s,
        "frame_rate": clip.frame_rate,
        "label": label,
        "tuples": tuples or None,
        "meta": _plain(meta, MAX_DEPTH - 3),
    }
    return {key: value for key, value in fields.items() if value is not None}


def _plain(value: Any, levels: int) -> Any:
    if type(value) is dict and levels and set(map(type, chain(value, value.values()))) == {str}:
        return value  # A table's cells need no closer look.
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
