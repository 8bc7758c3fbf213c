"""What the processes of test_starting.py do."""

import os
import signal
import time

from gpuload import VideoLoader
from gpuload.index import making


def index_with_others(paths, folder, processes):
    """Return the files that this process built. None goes on before all have begun on some."""
    built, build_index = [], making.build_index

    def build(path, *arguments):
        (folder / f"{os.getpid()}.began").touch()
        while len(list(folder.glob("*.began"))) < processes:
            time.sleep(0.01)
        built.append(path)
        return build_index(path, *arguments)

    making.build_index = build
    assert len(VideoLoader(paths, index_dir=folder, backend="pyav", num_workers=1)) == len(paths)
    return built


def die_while_indexing(paths, folder, after):
    """A child of this process indexes so many files, and is killed."""
    built, build_index = [], making.build_index

    def build(path, *arguments):
        if len(built) == after:
            while not list(folder.glob("packs/*.pack")):
                time.sleep(0.01)
            os.kill(os.getpid(), signal.SIGKILL)
        built.append(path)
        return build_index(path, *arguments)

    if not (child := os.fork()):
        making.build_index = build
        len(VideoLoader(paths, index_dir=folder, backend="pyav", num_workers=1))
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
