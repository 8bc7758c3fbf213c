"""Fetching from a folder of pictures, each of which is one packet that needs no other."""

from functools import lru_cache, partial

import numpy as np

from gpuload.fetch.types import DecodeTask, Fetched, PacketRun, Request
from gpuload.index.pictures import picture_names
from gpuload.index.types import PictureNames, VideoIndex
from gpuload.sources.locations import Location
from gpuload.sources.versions import Fingerprint
from gpuload.sources.whole_files import read_whole_files


def fetch_pictures(request: Request, index: VideoIndex, names: PictureNames) -> Fetched:
    """Read the wanted pictures, and no others."""
    wanted = np.unique(np.concatenate([cut.frames for cut in request.cuts])).tolist()
    files = read_whole_files(
        index.path,
        index.fingerprint,
        [names.name(n) for n in wanted],
        usual_bytes=int(index.sizes[0]),
        is_harmless=partial(_still_holds, index.path, names),
    )
    packets = dict(zip(wanted, files, strict=True))
    tasks = {}
    for cut in request.cuts:
        frames = cut.frames.tolist()
        run = PacketRun([packets[n] for n in frames], frames, frames, set(frames), [], names=names)
        tasks[cut] = DecodeTask(cut, [run])
    return Fetched(tasks, sum(map(len, files)))


@lru_cache(maxsize=4096)
def _still_holds(folder: Location, names: PictureNames, _: Fingerprint) -> bool:
    """List a folder once for each new fingerprint. A gap in its numbers raises."""
    return picture_names(folder) == names
