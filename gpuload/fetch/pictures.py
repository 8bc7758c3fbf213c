"""Fetching from a folder of pictures, each of which is one packet that needs no other."""

import numpy as np

from gpuload.fetch.types import DecodeTask, Fetched, PacketRun, Request
from gpuload.index.types import PictureNames, VideoIndex
from gpuload.sources.whole_files import read_whole_files


def fetch_pictures(request: Request, index: VideoIndex, names: PictureNames) -> Fetched:
    """Read the wanted pictures, and no others."""
    wanted = np.unique(np.concatenate([cut.frames for cut in request.cuts])).tolist()
    files = read_whole_files(
        index.path, index.fingerprint, [names.name(n) for n in wanted], int(index.sizes[0])
    )
    packets = dict(zip(wanted, files, strict=True))
    tasks = {}
    for cut in request.cuts:
        frames = cut.frames.tolist()
        run = PacketRun([packets[n] for n in frames], frames, frames, set(frames), [], names=names)
        tasks[cut] = DecodeTask(cut, [run])
    return Fetched(tasks, sum(map(len, files)))
