"""Fetching the packets for a backend's trial, in the same way as those of a user's video."""

import tempfile
import zlib
from pathlib import Path

from gpuload._common import pattern
from gpuload.decode.trial import Kind
from gpuload.fetch.packets import fetch_alone
from gpuload.fetch.types import DecodeTask, RowPart
from gpuload.index.bitstream import Entry
from gpuload.index.build import build_index
from gpuload.index.types import VideoFile


def fetch_trial(kind: Kind, part: RowPart) -> DecodeTask:
    with tempfile.TemporaryDirectory(prefix="gpuload-") as folder:
        path = Path(folder, "trial.ts" if kind.start_codes else "trial.mp4")
        pattern.write_pattern(
            path,
            kind.codec,
            pixel_format=kind.pixel_format,
            colorspace=kind.colorspace,
            full_range=kind.full_range,
            open_gops=kind.open_gops,
            # Or a kind that decodes nothing could pass on what an earlier trial left in memory.
            variation=zlib.crc32(repr(kind).encode()),
        )
        index = build_index(path)
        return fetch_alone(part, VideoFile.of(index), index, Entry.OPEN)
