"""A loader's saved state.

Format 1 is a dict of JSON values: ``format_version``; ``epoch``; ``delivered``, the batches of
that epoch that the loop has had; ``options`` and ``clips``, which say what it belongs to; and
``layout``, which says what ``delivered`` counts in, or is ``None`` before the first batch.
An ``ArrayLoader`` describes its arrays under ``clips``.
"""

import hashlib
import json
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from gpuload._common import checks
from gpuload._common.options import differing_options
from gpuload.arrays.dataset import Dataset
from gpuload.clips import Clip
from gpuload.index.types import Integers
from gpuload.plan.epochs import EpochPlan
from gpuload.sources.locations import Location, Url
from gpuload.sources.queries import lasting_names

FORMAT_VERSION = 1

Layout = dict[str, Any]

_CHUNK = 1 << 16
_START_AFRESH = "To start the epoch afresh instead, use set_epoch() and no load_state_dict()."


class Identity(NamedTuple):
    """All that must be the same for a state to mean the same batches."""

    options: dict[str, Any]
    clips: dict[str, Any]
    noun: str = "clips"


def identify(options: Mapping[str, Any], clips: Sequence[Clip]) -> Identity:
    spans = np.array([(clip.start_s, clip.end_s or -1) for clip in clips], "<f8")
    labels = json.dumps([clip.label for clip in clips], sort_keys=True)
    summary = {
        "number": len(clips),
        "paths": _paths_digest([clip.path for clip in clips]),
        "spans": digest([spans.tobytes()]),
        "labels": digest([labels.encode()]),
    }
    if any(clip.frame_rate for clip in clips):  # Other clips' states stay as they were released.
        summary["frame rates"] = digest([repr([clip.frame_rate for clip in clips]).encode()])
    if any(clip.segments for clip in clips):
        summary["segments"] = digest(c.segments.digest.encode() for c in clips if c.segments)
    return Identity(plain_options(options), summary)


def identify_arrays(options: Mapping[str, Any], data: Dataset) -> Identity:
    """The values of features and targets are not read, and so are no part of it."""
    columns = [data.features, *(data.targets[head] for head in sorted(data.targets, key=str))]
    frame_shapes = str([list(column.frame_shape) for column in columns]).encode()
    tables = (data.labels[head] for head in sorted(data.labels, key=str))
    summary = {
        "number": len(data.features.lengths),
        "paths": _paths_digest([path for column in columns for path in column.paths]),
        "shapes": digest([frame_shapes, *_int64_bytes(data.features.lengths)]),
        "labels": digest(x.astype(x.dtype.newbyteorder("<")).tobytes() for x in tables),
    }
    return Identity(plain_options(options), summary, "arrays")


def _paths_digest(listed: Sequence[Location]) -> str:
    """A URL counts as a path does, so a state still serves when the videos move to a bucket."""
    paths = {
        path: "/" + name.replace("://", "/", 1) if isinstance(path, Url) else os.path.abspath(name)
        for path, name in lasting_names(listed).items()
    }
    try:  # The names are relative, so that the folder can move.
        root = os.path.commonpath([os.path.dirname(path) for path in paths.values()])
    except ValueError:  # They lie on several drives, or there are none.
        root = ""
    names = {
        path: os.fsencode(full[len(root) :].replace(os.sep, "/").lstrip("/"))
        for path, full in paths.items()
    }
    return digest(names[path] + b"\0" for path in listed)


def plain_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """Return them as JSON values."""
    plain: dict[str, Any] = json.loads(json.dumps(options, default=_plain))
    return plain


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def digest(parts: Iterable[bytes]) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part)
    return hashed.hexdigest()[:16]


def _int64_bytes(*arrays: Integers) -> Iterator[bytes]:
    """Yield a little at a time, as there may be millions of narrower integers."""
    for array in arrays:
        for first in range(0, len(array), _CHUNK):
            yield array[first : first + _CHUNK].astype("<i8").tobytes()


def layout(plan: EpochPlan, extents: Integers) -> Layout:
    return {
        "steps": plan.steps.shape[0],
        "world_size": plan.steps.shape[1],
        "extents": digest(_int64_bytes(extents)),
        "plan": digest(_int64_bytes(plan.batches.order, plan.batches.edges, plan.steps)),
    }


def require_same_layout(saved: Layout, now: Layout) -> None:
    """Raise if they differ in any of the parts that ``now`` has."""
    causes = {
        "world_size": f"it had world_size={saved['world_size']}, not {now['world_size']}",
        "extents": "the videos' lengths or sizes differ, or other files are unreadable",
        "plan": "the batches come out differently, as they may with another version of NumPy",
    }
    for part, cause in causes.items():
        if part in now and saved[part] != now[part]:
            raise ValueError(f"The epoch cannot be resumed part way: {cause}. {_START_AFRESH}")


def save(identity: Identity, epoch: int, delivered: int, layout: Layout | None) -> dict[str, Any]:
    saved = {"format_version": FORMAT_VERSION, "epoch": epoch, "delivered": delivered}
    parts = {
        "options": identity.options,
        "clips": identity.clips,
        "layout": layout if delivered else None,
    }
    return saved | deepcopy(parts)


def load(saved: Mapping[str, Any], identity: Identity) -> tuple[int, int, Layout | None]:
    """Return the epoch, the batches delivered and their layout, if the state is this loader's."""
    version = saved.get("format_version") if isinstance(saved, Mapping) else None
    checks.not_newer("The loader's state", version, FORMAT_VERSION)
    if version != FORMAT_VERSION or not _is_whole(saved):
        raise ValueError("This is not a loader's state. Give what loader.state_dict() returned.")
    differences = [
        f"{name} was {was} and is {now}"
        for name, was, now in differing_options(saved["options"], identity.options)
    ]
    if (number := saved["clips"].get("number")) != identity.clips["number"]:
        differences.append(f"it had {number} {identity.noun} and has {identity.clips['number']}")
    elif parts := [
        part
        for part in {**identity.clips, **saved["clips"]}
        if saved["clips"].get(part) != identity.clips.get(part)
    ]:
        differences.append(
            f"the {identity.noun}' {' and '.join(parts)} differ, or are in another order"
        )
    if differences:
        raise ValueError(
            f"The state is of another loader: {'; '.join(differences)}. {_START_AFRESH}"
        )
    return saved["epoch"], saved["delivered"], dict(saved["layout"]) if saved["delivered"] else None


def _is_whole(saved: Mapping[str, Any]) -> bool:
    if not all(checks.is_integer(saved.get(k)) and saved[k] >= 0 for k in ("epoch", "delivered")):
        return False
    layout = saved.get("layout")
    has_layout = (
        isinstance(layout, Mapping)
        and {"steps", "world_size", "extents", "plan"} <= layout.keys()
        and saved["delivered"] <= layout["steps"]
    )
    has_identity = all(isinstance(saved.get(key), Mapping) for key in ("options", "clips"))
    return has_identity and (has_layout or not saved["delivered"])
