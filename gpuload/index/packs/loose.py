"""The files of one index each that came before packs. They are read, and never changed.

A release that still writes them may share the folder.
"""

import hashlib
import os
from contextlib import suppress
from pathlib import Path

from gpuload._common.watch import Step
from gpuload.index import storage
from gpuload.index.types import VideoIndex
from gpuload.sources.locations import Video
from gpuload.sources.versions import Version


def loose_index(folder: Path, real: str, video: Video, version: Version) -> VideoIndex | None:
    """Return the index of the video whose real path is ``real``, if one is there and fits."""
    name = hashlib.sha256(os.fsencode(real)).hexdigest()
    path = folder / name[:2] / f"{name[2:32]}.index"
    with Step("reading", path), suppress(OSError, storage.NewerFormatError):
        if found := storage.from_bytes(path.read_bytes(), video.path):
            index, changed_ns = found
            if (*index.fingerprint, changed_ns) == version and index.video == video:
                return index
    return None
