"""What the ranks in `proxy/test_sharing.py` run."""

import errno
import os
import signal
import time
import warnings
from pathlib import Path

from gpuload import ClipError
from gpuload.proxy import building


def wait_for(folder, pattern, count=1):
    while len(list(Path(folder).glob(pattern))) < count:
        time.sleep(0.01)


def as_rank(rank, ranks, clips, cache, fate=None, **options):
    """Return the set or the error, the names of the sources that it made, and the warnings.

    No rank finishes a proxy before each has begun one, unless it has another `fate`.
    """
    os.environ |= {"RANK": str(rank), "WORLD_SIZE": str(ranks)}
    os.environ["GPULOAD_INDEX_DIR"] = str(cache.parent / "indexes")
    made, transcode = [], building.transcode

    def noted(source, *arguments):
        if fate is None:
            (cache.parent / f"{rank}.begun").touch()
            wait_for(cache.parent, "*.begun", ranks)
        if fate == "forbidden" and source.path.name == "1.mp4":
            raise ClipError(source, f"cannot be read: {os.strerror(errno.EACCES)}.")
        transcode(source, *arguments)
        if fate in (signal.SIGKILL, signal.SIGINT) and len(made) == 2:
            os.kill(os.getpid(), fate)
            time.sleep(60)
        made.append(source.path.name)

    building.transcode = noted
    if fate == "late":
        wait_for(cache.parent, "*.left")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            outcome = clips.cache(cache, short_side=72, fps=2, num_workers=1, **options)
        except (ClipError, KeyboardInterrupt) as error:
            outcome = repr(error)
    (cache.parent / f"{rank}.left").touch()
    return outcome, made, [str(each.message) for each in caught]


def skipping(*arguments):
    return as_rank(*arguments, on_error="skip")


def interrupted(*arguments):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    return as_rank(*arguments, signal.SIGINT)
